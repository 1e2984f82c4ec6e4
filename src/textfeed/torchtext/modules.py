"""The base class of the transforms. Importing it imports PyTorch."""

from typing import Any, NoReturn

from textfeed._base.extras import require
from textfeed.errors import UsageError
from textfeed.torchtext.checks import is_batch

torch = require("torch", "torchtext.transforms")


class Transform(torch.nn.Module):  # type: ignore[misc,name-defined]
    def __prepare_scriptable__(self) -> NoReturn:
        raise UsageError(
            f"{type(self).__name__} cannot be compiled to TorchScript; script the model without it"
        )


class TextTransform(Transform):
    """Takes one string, or a list of them."""

    def _of_text(self, text: str) -> Any:
        raise NotImplementedError

    def forward(self, input: Any) -> Any:
        return list(map(self._of_text, input)) if is_batch(input, 0, str) else self._of_text(input)

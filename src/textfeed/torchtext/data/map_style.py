"""The result of `to_map_style_dataset`. It has a module of its own, because importing it imports PyTorch."""

from collections.abc import Iterable
from typing import Any

from textfeed._base.extras import require

torch = require("torch", "to_map_style_dataset")


class MapStyleDataset(torch.utils.data.Dataset):  # type: ignore[misc,name-defined]
    def __init__(self, examples: Iterable[Any]) -> None:
        self._data = list(examples)  # Programs reach for it by this name.

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> Any:
        return self._data[index]

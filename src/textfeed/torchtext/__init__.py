"""torchtext's classic interface on textfeed's core. docs/torchtext.md lists the differences."""

import importlib
from typing import TYPE_CHECKING, Any

from textfeed.torchtext import data, vocab

if TYPE_CHECKING:
    from textfeed.torchtext import datasets, legacy

__all__ = ["data", "datasets", "legacy", "vocab"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")

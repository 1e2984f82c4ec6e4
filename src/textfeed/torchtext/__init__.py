"""torchtext's classic interface on textfeed's core. docs/torchtext.md lists the differences.

May import `vectors`, `catalog` and the core below them.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from textfeed._base import ragged
from textfeed.torchtext import data, vocab

if TYPE_CHECKING:
    from textfeed.torchtext import datasets, legacy

__all__ = ["data", "datasets", "legacy", "vocab"]

# Users keep pickles of fields and datasets, and the oldest of those have this name for the module.
sys.modules["textfeed.ragged"] = ragged


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")

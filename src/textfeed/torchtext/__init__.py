"""torchtext's classic interface on textfeed's core. docs/torchtext.md lists the differences.

Users import `data`, `datasets`, `vocab` and `legacy`. Examples are held as `columns` of word indices, which
`counts` and `ranking` turn into vocabularies. Users' pickles name these modules, their classes and their
attributes, so renaming one breaks saved files; tests/torchtext/test_pickles.py guards that.

May import `vectors`, `catalog` and the core below them.
"""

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

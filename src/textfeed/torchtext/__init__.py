"""torchtext's interfaces on textfeed's core. docs/torchtext.md lists the differences.

Users import the modules in `__all__`. Classic examples are held as `columns` of word indices, which
`counts` and `ranking` turn into vocabularies. Users' pickles name these modules, their classes and their
attributes, so renaming one breaks saved files; tests/torchtext/test_pickles.py guards that.

May import `vectors`, `catalog` and the core below them.
"""

import importlib
from typing import TYPE_CHECKING, Any

from textfeed.torchtext import data, vocab

if TYPE_CHECKING:
    from textfeed.torchtext import datasets, functional, legacy, models, transforms, utils

__all__ = [
    "data",
    "datasets",
    "disable_torchtext_deprecation_warning",
    "functional",
    "legacy",
    "models",
    "transforms",
    "utils",
    "vocab",
]

# torchtext's last version, by which programs choose among its interfaces. Ours is textfeed.__version__.
__version__ = "0.18.0"


def disable_torchtext_deprecation_warning() -> None:
    """Does nothing, since textfeed gives no such warning."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")

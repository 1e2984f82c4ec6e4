"""Where torchtext 0.9 to 0.11 kept the classic interface."""

import sys

from textfeed.torchtext import data, datasets, vocab

__all__ = ["data", "datasets", "vocab"]

# Lets `from textfeed.torchtext.legacy.data import Field` find the very same modules.
__path__: list[str] = []
sys.modules.update(
    (name.replace(".torchtext.", ".torchtext.legacy.", 1), module)
    for name, module in list(sys.modules.items())
    if name.startswith((data.__name__, datasets.__name__, vocab.__name__))
)

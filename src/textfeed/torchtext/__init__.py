"""torchtext's classic interface on textfeed's core. docs/torchtext.md lists the differences."""

from textfeed.torchtext import data, datasets, legacy, vocab

__all__ = ["data", "datasets", "legacy", "vocab"]

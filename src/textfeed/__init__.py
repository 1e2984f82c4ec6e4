"""Text files in, training batches out: tokenize once, keep the ids, and resume exactly."""

from typing import TYPE_CHECKING

from textfeed import tasks
from textfeed.batching.batch import Batch
from textfeed.dataset import Dataset, open, read
from textfeed.encoding import Label, Number, Text, Vocab
from textfeed.errors import DamagedError, DataError, TextfeedError, UsageError
from textfeed.loading import Loader, mix
from textfeed.storage.options import Build
from textfeed.tfrecord import write_tfrecord

if TYPE_CHECKING:
    from textfeed.vectors import Vectors
else:

    def __getattr__(name: str) -> object:
        if name != "Vectors":
            raise AttributeError(f"module 'textfeed' has no attribute {name!r}")
        from textfeed.vectors import Vectors

        return Vectors


__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Build",
    "DamagedError",
    "DataError",
    "Dataset",
    "Label",
    "Loader",
    "Number",
    "Text",
    "TextfeedError",
    "UsageError",
    "Vectors",
    "Vocab",
    "mix",
    "open",
    "read",
    "tasks",
    "write_tfrecord",
]

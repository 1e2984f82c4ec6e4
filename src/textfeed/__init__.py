"""Text files in, training batches out: tokenize once, keep the ids, and resume exactly."""

from typing import TYPE_CHECKING, Any

from textfeed import tasks
from textfeed.batching.batch import Batch
from textfeed.dataset import Dataset, open, read
from textfeed.encoding import Label, Number, Text, Vocab
from textfeed.errors import DamagedError, DataError, TextfeedError, UsageError
from textfeed.loading import Loader, mix
from textfeed.storage.options import Build
from textfeed.tfrecord import write_tfrecord

if TYPE_CHECKING:
    from textfeed.tfds.loading import load_merging as load
    from textfeed.vectors import Vectors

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
    "load",
    "mix",
    "open",
    "read",
    "tasks",
    "write_tfrecord",
]


def __getattr__(name: str) -> Any:
    """`load` and `Vectors` bring much along, so they are imported when they are first used."""
    if name == "Vectors":
        from textfeed.vectors import Vectors

        return Vectors
    if name != "load":
        raise AttributeError(f"module 'textfeed' has no attribute {name!r}")
    from textfeed.tfds.loading import load_merging

    return load_merging

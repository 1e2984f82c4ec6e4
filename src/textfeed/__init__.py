"""Text files in, training batches out: tokenize once, keep the ids, and resume exactly."""

from textfeed import tasks
from textfeed.batching.batch import Batch
from textfeed.dataset import Dataset, open, read
from textfeed.encoding import Label, Number, Text, Vocab
from textfeed.errors import DamagedError, DataError, TextfeedError, UsageError
from textfeed.loading import Loader, mix
from textfeed.storage.options import Build
from textfeed.tfrecord import write_tfrecord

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
    "Vocab",
    "mix",
    "open",
    "read",
    "tasks",
    "write_tfrecord",
]

"""Text files in, training batches out: tokenize once, keep the ids, and resume exactly."""

from textfeed._base import startup  # noqa: F401 - before the imports that take time

# isort: split
import pkgutil
import sys
from typing import TYPE_CHECKING, Any

from textfeed._base import ragged as _ragged
from textfeed._base.identity.user_code import NotCachedWarning
from textfeed.dataset import Dataset, concat
from textfeed.encoding import Ids, Label, Number, Text, Vocab
from textfeed.errors import ClusterError, DamagedError, DataError, TextfeedError, TransferError, UsageError
from textfeed.opening import open, read
from textfeed.operations import habits as _habits
from textfeed.reading.titles import TitleWarning
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed import tasks
    from textfeed.batching.batch import Batch
    from textfeed.catalog import load
    from textfeed.exporting import export
    from textfeed.exporting.tfrecord import write_tfrecord
    from textfeed.inspection import inspect
    from textfeed.loading import Loader, mix
    from textfeed.tokenizer_training import train_tokenizer
    from textfeed.vectors import Vectors

__version__ = "0.2.0"
__all__ = [
    "Batch",
    "Build",
    "ClusterError",
    "DamagedError",
    "DataError",
    "Dataset",
    "Ids",
    "Label",
    "Loader",
    "NotCachedWarning",
    "Number",
    "Text",
    "TextfeedError",
    "TitleWarning",
    "TransferError",
    "UsageError",
    "Vectors",
    "Vocab",
    "concat",
    "export",
    "inspect",
    "load",
    "mix",
    "open",
    "read",
    "tasks",
    "train_tokenizer",
    "write_tfrecord",
]

# Old pickles of a Vocab and of torchtext objects name this module.
sys.modules["textfeed.ragged"] = _ragged

# Imported on first use, to keep `import textfeed` fast. A name that ends in a colon is a module.
_LAZY = {
    "Batch": "batching.batch:Batch",
    "Loader": "loading:Loader",
    "Vectors": "vectors:Vectors",
    "catalog": "catalog:",
    "export": "exporting:export",
    "inspect": "inspection:inspect",
    "load": "catalog:load",
    "mix": "loading:mix",
    "tasks": "tasks:",
    "tensorflow_datasets": "tensorflow_datasets:",
    "tfds": "tfds:",
    "train_tokenizer": "tokenizer_training:train_tokenizer",
    "write_tfrecord": "exporting.tfrecord:write_tfrecord",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise _habits.missing_function(name)
    return pkgutil.resolve_name(f"textfeed.{_LAZY[name]}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


def _notebook_html(dataset: Dataset) -> str | None:
    from textfeed.inspection.notebook import dataset_html

    return dataset_html(dataset)


# Attached here because `dataset` may not import `inspection`, which lies above it.
Dataset._repr_html_ = _notebook_html  # type: ignore[attr-defined]

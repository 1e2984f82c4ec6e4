"""Opens files for `InputReader`, as its `dataset_fn` says."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from textfeed.dataset import Dataset
from textfeed.errors import UsageError, show
from textfeed.tfds.chains import Chain
from textfeed.tfnlp.config_definitions import Paths
from textfeed.tfnlp.sources import RECORD_TYPES, matching_patterns, read_files, read_serialised

# The file type that each reader of `tf.data` stands for, by its name and `compression_type`.
_TF_READERS = {
    ("TFRecordDataset", ""): "tfrecord",
    ("TFRecordDataset", "GZIP"): "tfrecord_compressed",
    ("TextLineDataset", ""): "text",
}


@dataclass(frozen=True)
class FileType:
    """A `dataset_fn` that only names the format, which textfeed then reads itself."""

    name: str


def pick_dataset_fn(file_type: str) -> FileType:
    """The `dataset_fn` of an `InputReader` for a type of file.

    Args:
        file_type: One of the values of `DataConfig.file_type`, such as `"tfrecord"`.
    """
    return FileType(file_type)


def open_files(dataset_fn: Any, serialised: bool, paths: Paths) -> Chain:
    """A chain of the files' records: as bytes if `serialised`, which TensorFlow expects, else as dicts."""
    if (file_type := _file_type_of(dataset_fn)) is None:
        if not isinstance(dataset := dataset_fn(matching_patterns(paths)), Dataset):
            raise UsageError(
                "dataset_fn is tf.data's TFRecordDataset or TextLineDataset, or a function that gives a "
                f"textfeed Dataset; this one gave {show(dataset)}"
            )
        return dataset if isinstance(dataset, Chain) else Chain.of(dataset)
    if serialised and file_type in RECORD_TYPES:
        return Chain.of(read_serialised(paths, file_type), "record")
    return Chain.of(read_files(paths, file_type), "text" if file_type == "text" else None)


def _file_type_of(dataset_fn: Any) -> str | None:
    if isinstance(dataset_fn, FileType):
        return dataset_fn.name
    bound = dataset_fn if isinstance(dataset_fn, partial) else partial(dataset_fn)
    if not getattr(bound.func, "__module__", "").startswith("tensorflow."):
        return None
    return _TF_READERS.get((bound.func.__name__.rstrip("V12"), bound.keywords.get("compression_type") or ""))

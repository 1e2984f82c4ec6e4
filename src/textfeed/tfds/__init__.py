"""The interface of TensorFlow Datasets, for text, without TensorFlow. docs/tfds.md lists the differences.

May import `catalog` and the core below it.
"""

from typing import Any

from textfeed.catalog import even_splits
from textfeed.dataset import read
from textfeed.errors import UsageError
from textfeed.reading.files.entries import compression_of
from textfeed.tfds import core, decode, deprecated, download, features
from textfeed.tfds.chains import AUTOTUNE, Chain
from textfeed.tfds.download import GenerateMode, disable_progress_bar, enable_progress_bar
from textfeed.tfds.loading import builder, builder_from_directory, data_source, list_builders, load
from textfeed.tfds.read_config import ReadConfig

__all__ = [
    "AUTOTUNE",
    "GenerateMode",
    "ReadConfig",
    "Split",
    "TextLineDataset",
    "as_numpy",
    "builder",
    "builder_from_directory",
    "core",
    "data_source",
    "decode",
    "deprecated",
    "disable_progress_bar",
    "download",
    "enable_progress_bar",
    "even_splits",
    "features",
    "list_builders",
    "load",
]


class Split(str):
    TRAIN, VALIDATION, TEST, ALL = "train", "validation", "test", "all"


def as_numpy(dataset: Any) -> Any:
    """Elements are NumPy values and strings already, so this gives what it gets."""
    if hasattr(dataset, "element_spec"):
        raise UsageError(
            "as_numpy takes what textfeed loads; for a tf.data.Dataset, use its as_numpy_iterator()"
        )
    return dataset


def TextLineDataset(filenames: Any, compression_type: str | None = None) -> Chain:
    """The lines of one file or several, as strings. A name such as `x.txt.gz` tells the compression."""
    for name in filenames if isinstance(filenames, list | tuple) else [filenames]:
        if compression_type and (compression_type, compression_of(str(name))) != ("GZIP", "gzip"):
            raise UsageError(
                f"compression_type= can only be 'GZIP', with names that end in .gz, unlike {name}"
            )
    return Chain.of(read(filenames, format="text"), "text")

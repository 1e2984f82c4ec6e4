"""The interface of TensorFlow Datasets, for text, without TensorFlow. docs/tfds.md lists the differences.

`load` finds a builder: a user's class (`generated`), a folder that TFDS prepared (`folders`) or an entry of
the catalog (`builders`). Its rows come as `chains`, which have the methods of `tf.data`.

May import `catalog`, `loading` and the core below them.
"""

from typing import Any

from textfeed.catalog import even_splits
from textfeed.dataset import read
from textfeed.errors import UsageError
from textfeed.reading.files.paths import compression_of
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
    """The usual split names."""

    TRAIN, VALIDATION, TEST, ALL = "train", "validation", "test", "all"


def as_numpy(dataset: Any) -> Any:
    """Return `dataset` unchanged, because a chain's elements are already NumPy values and strings.

    Args:
        dataset: What `load` returned.
    """
    if hasattr(dataset, "element_spec"):
        raise UsageError(
            "as_numpy takes what textfeed loads; for a tf.data.Dataset, use its as_numpy_iterator()"
        )
    return dataset


def TextLineDataset(filenames: Any, compression_type: str | None = None) -> Chain:
    """The lines of text files, as a chain of strings. It replaces `tf.data.TextLineDataset`.

    Args:
        filenames: A path or a list of paths. Compressed files are recognised by their names.
        compression_type: None, or `"GZIP"` if all the names end in `.gz`.

    Example:
        ```python
        lines = textfeed.tfds.TextLineDataset("examples/data/dev.jsonl")
        print(next(iter(lines.map(str.lower).batch(2))))
        ```
    """
    for name in filenames if isinstance(filenames, list | tuple) else [filenames]:
        if compression_type and (compression_type, compression_of(str(name))) != ("GZIP", "gzip"):
            raise UsageError(
                f"compression_type= can only be 'GZIP', with names that end in .gz, unlike {name}"
            )
    return Chain.of(read(filenames, format="text"), "text")

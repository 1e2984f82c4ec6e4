"""The interface of TensorFlow Datasets, for text, without TensorFlow. docs/tfds.md lists the differences.

`load` finds a builder: a user's class (`generated`), a folder that TFDS prepared (`folders`) or an entry of
the catalog (`builders`). Its rows come as `chains`, which have the methods of `tf.data`, or for
`textfeed.tensorflow_datasets` as `tensors` in a real `tf.data.Dataset`.

May import `catalog`, `loading` and the core below them.
"""

from typing import Any

from textfeed._base.extras import require
from textfeed.catalog import SplitSpec, even_splits
from textfeed.errors import UsageError, check_count
from textfeed.opening import read
from textfeed.reading.files.paths import compression_of
from textfeed.tfds import core, decode, deprecated, download, features
from textfeed.tfds.chains import AUTOTUNE, Chain
from textfeed.tfds.converting import as_dataframe, as_numpy, benchmark
from textfeed.tfds.download import GenerateMode, disable_progress_bar, enable_progress_bar
from textfeed.tfds.loading import builder, builder_from_directory, data_source, list_builders, load
from textfeed.tfds.read_config import ReadConfig

__all__ = [
    "AUTOTUNE",
    "GenerateMode",
    "ReadConfig",
    "Split",
    "TextLineDataset",
    "__version__",
    "as_dataframe",
    "as_numpy",
    "benchmark",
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
    "split_for_jax_process",
]
__version__ = "4.9.10"  # The release of TFDS whose behaviour this follows.


class Split(str):
    """The usual split names."""

    TRAIN, VALIDATION, TEST, ALL = "train", "validation", "test", "all"


def split_for_jax_process(
    split: SplitSpec,
    *,
    process_index: int | None = None,
    process_count: int | None = None,
    drop_remainder: bool = False,
) -> SplitSpec:
    """This JAX process's part of a split, from `even_splits`. Pass it to `load` as its `split`.

    Args:
        split: A split string.
        process_index: Which part, by default `jax.process_index()`.
        process_count: The number of parts, by default `jax.process_count()`.
        drop_remainder: Leave out the rows that do not divide evenly. By default the first parts get them.

    Example:
        ```python
        # not run
        from textfeed import tfds

        train = tfds.load("glue/cola", split=tfds.split_for_jax_process("train", drop_remainder=True))
        ```
    """
    if process_index is None:
        process_index = require("jax", "split_for_jax_process").process_index()
    if process_count is None:
        process_count = require("jax", "split_for_jax_process").process_count()
    parts = even_splits(split, process_count, drop_remainder=drop_remainder)
    if check_count("process_index", process_index, least=0) >= process_count:
        raise UsageError(f"process_index={process_index} is not among {process_count}, which count from 0")
    return parts[process_index]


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

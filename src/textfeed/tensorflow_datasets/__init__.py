"""`textfeed.tfds` for TensorFlow programs: its splits are real `tf.data.Dataset`s. See docs/tfds.md.

May import `tfds`.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec

from textfeed import tfds as _tfds
from textfeed.tensorflow_datasets import core
from textfeed.tfds import (
    GenerateMode,
    ReadConfig,
    Split,
    __version__,
    as_dataframe,
    as_numpy,
    benchmark,
    decode,
    deprecated,
    disable_progress_bar,
    download,
    enable_progress_bar,
    even_splits,
    features,
    list_builders,
    split_for_jax_process,
)

__all__ = [
    "GenerateMode", "ReadConfig", "Split", "__version__", "as_dataframe", "as_numpy", "benchmark", "builder",
    "builder_from_directory", "core", "data_source", "decode", "deprecated", "disable_progress_bar",
    "download", "enable_progress_bar", "even_splits", "features", "list_builders", "load",
    "split_for_jax_process",
]  # fmt: skip

_Arguments = ParamSpec("_Arguments")


def _for_tensorflow(
    find: Callable[_Arguments, core.DatasetBuilder],
) -> Callable[_Arguments, core.DatasetBuilder]:
    @functools.wraps(find)
    def found(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> core.DatasetBuilder:
        return find(*arguments, **keywords)._giving("tensorflow")

    return found


builder = _for_tensorflow(_tfds.builder)
builder_from_directory = _for_tensorflow(_tfds.builder_from_directory)
load = functools.wraps(_tfds.load)(functools.partial(_tfds.load, to="tensorflow"))
data_source = functools.wraps(_tfds.data_source)(functools.partial(_tfds.data_source, to="tensorflow"))

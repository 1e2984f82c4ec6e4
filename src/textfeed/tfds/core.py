"""The names of `tfds.core`."""

from typing import Any

from textfeed.catalog import Term
from textfeed.catalog.version import Version
from textfeed.tfds.builders import DatasetBuilder
from textfeed.tfds.generated import GeneratorBasedBuilder, SplitGenerator
from textfeed.tfds.info import BuilderConfig, DatasetInfo, SplitDict, SplitInfo

__all__ = [
    "BuilderConfig",
    "DatasetBuilder",
    "DatasetInfo",
    "GeneratorBasedBuilder",
    "ReadInstruction",
    "SplitDict",
    "SplitGenerator",
    "SplitInfo",
    "Version",
]


def ReadInstruction(
    split_name: str,
    from_: float | None = None,
    to: float | None = None,
    unit: Any = "abs",
    rounding: Any = "closest",
) -> Term:
    """The slice `split_name[from_:to]`, to pass as `split`. `catalog.Term` explains the arguments."""
    return Term(split_name, from_, to, unit, rounding)

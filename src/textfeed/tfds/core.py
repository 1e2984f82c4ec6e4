"""The names of `tfds.core`."""

from dataclasses import astuple
from operator import attrgetter
from pathlib import Path
from typing import Any

from textfeed.catalog import UnknownDatasetError as DatasetNotFoundError
from textfeed.catalog.split_grammar import Selection, SplitSpec, Term, parse
from textfeed.catalog.version import Version
from textfeed.tfds.builders import DatasetBuilder
from textfeed.tfds.generated import GeneratorBasedBuilder, SplitGenerator
from textfeed.tfds.info import BuilderConfig, DatasetInfo, SplitDict, SplitInfo

__all__ = [
    "BuilderConfig",
    "DatasetBuilder",
    "DatasetInfo",
    "DatasetNotFoundError",
    "GeneratorBasedBuilder",
    "Path",
    "ReadInstruction",
    "SplitDict",
    "SplitGenerator",
    "SplitInfo",
    "Version",
]


class ReadInstruction(Term):
    """The slice `split_name[from_:to]`, to pass as `split`. `+` joins it with another, or with a string.

    Args:
        split_name: The split's name.
        from_: Where the slice begins, by default at the first row. A negative bound counts from the end.
        to: Where the slice ends, by default after the last row.
        unit: What the bounds count: rows (`"abs"`), percent (`"%"`) or shards (`"shard"`).
        rounding: How a percentage becomes a row, as in `catalog.Term`.

    Example:
        ```python
        ReadInstruction = textfeed.tfds.core.ReadInstruction
        split = ReadInstruction("train", to=50, unit="%") + ReadInstruction.from_spec("test[:10]")
        assert str(split) == "train[:50%]+test[:10]"
        ```
    """

    def __init__(
        self,
        split_name: str,
        from_: float | None = None,
        to: float | None = None,
        unit: Any = "abs",
        rounding: Any = "closest",
    ) -> None:
        super().__init__(split_name, from_, to, unit, rounding)

    split_name = property(attrgetter("split"))
    from_ = property(attrgetter("start"))
    to = property(attrgetter("stop"))

    @classmethod
    def from_spec(cls, spec: SplitSpec) -> Selection:
        """Parse a split string.

        Args:
            spec: A split string such as `"train[:50%]+test"`.
        """
        parsed = parse(spec)
        return cls(*astuple(parsed)) if isinstance(parsed, Term) else parsed

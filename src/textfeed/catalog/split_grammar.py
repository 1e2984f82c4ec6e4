"""Split strings, such as `train[:50%]+test[-10:]`, and the rows that they select."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

from textfeed.errors import UsageError, check_choice, check_count, show, show_all

MAX_CHARACTERS = 10_000
_TERM = re.compile(r"([\w-]+)(?:\[([^\[\]]+)\])?")
_BOUND = re.compile(r"(?:(-?[0-9_.]{1,40})(%|shard)?)?")

# For each split, the number of rows in each of its shards.
Shards: TypeAlias = Mapping[str, Sequence[int]]
SplitSpec: TypeAlias = "str | Selection"
"""A split string, or a parsed one such as a `Term` or a part from `even_splits`."""


class Span(NamedTuple):
    """A range of rows in one split.

    Attributes:
        split: The split's name.
        start: The first row.
        stop: The row after the last.
    """

    split: str
    start: int
    stop: int


class Selection(ABC):
    """A parsed split string. `+` joins it with another, or with a string."""

    @abstractmethod
    def spans(self, shards: Shards) -> list[Span]: ...

    def __add__(self, other: SplitSpec) -> Selection:
        return Sum(_parts(self) + _parts(other))

    def __radd__(self, other: SplitSpec) -> Selection:
        return Sum(_parts(other) + _parts(self))


@dataclass(frozen=True)
class Sum(Selection):
    parts: tuple[Selection, ...]

    def __str__(self) -> str:
        return "+".join(map(str, self.parts))

    def spans(self, shards: Shards) -> list[Span]:
        return [span for part in self.parts for span in part.spans(shards)]


@dataclass(frozen=True)
class Term(Selection):
    """A slice of one split: `split[start:stop]`, parsed.

    Args:
        split: The split's name, or `"all"`.
        start: Where the slice begins, by default at the first row. A negative bound counts from the end.
        stop: Where the slice ends, by default after the last row.
        unit: What the bounds count: rows (`"abs"`), percent (`"%"`) or shards (`"shard"`).
        rounding: How a percentage becomes a row. `"closest"` rounds half to even. `"pct1_dropremainder"`
            gives every percent the same number of rows, and leaves the remainder out.
    """

    split: str
    start: float | None = None
    stop: float | None = None
    unit: Literal["abs", "%", "shard"] = "abs"
    rounding: Literal["closest", "pct1_dropremainder"] = "closest"

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, ("abs", "%", "shard"))
        check_choice("rounding", self.rounding, ("closest", "pct1_dropremainder"))
        bounds = [bound for bound in (self.start, self.stop) if bound is not None]
        if not all(isinstance(bound, Real) and abs(bound) < math.inf for bound in bounds):
            raise UsageError(f"the bounds of a slice are numbers, not {show_all(bounds)}")
        if self.split == "all" and bounds:
            raise UsageError("'all' cannot be sliced; slice each split, as in 'train[:10%]+test[:10%]'")
        if self.unit == "%" and not all(abs(bound) <= 100 for bound in bounds):
            raise UsageError(f"{self} goes beyond 100%")
        if self.unit != "%" and any(bound != int(bound) for bound in bounds):
            raise UsageError(f"in {self}, only a percentage can have a fraction")

    def __str__(self) -> str:
        if self.start is None and self.stop is None:
            return self.split
        unit = "" if self.unit == "abs" else self.unit
        start, stop = (
            "" if bound is None else f"{bound}".removesuffix(".0") + unit for bound in (self.start, self.stop)
        )
        return f"{self.split}[{start}:{stop}]"

    def spans(self, shards: Shards) -> list[Span]:
        if self.split == "all":
            return [Span(name, 0, sum(shards[name])) for name in shards]
        if self.split not in shards:
            raise UsageError(f"Unknown split {show(self.split)}; the splits are {show_all(list(shards))}")
        lengths = shards[self.split]
        start = 0 if self.start is None else self._row(self.start, lengths)
        stop = sum(lengths) if self.stop is None else self._row(self.stop, lengths)
        if start > stop:
            raise UsageError(f"{self} ends at row {stop:,}, before it begins at row {start:,}")
        return [Span(self.split, start, stop)]

    def _row(self, bound: float, lengths: Sequence[int]) -> int:
        rows = sum(lengths)
        if self.unit == "%":
            distance = self._rows_in_percent(abs(bound), rows)
            return rows - distance if bound < 0 else distance
        count, things = (len(lengths), "shards") if self.unit == "shard" else (rows, "rows")
        if abs(bound) > count:
            raise UsageError(f"{self} goes beyond the {things} of {self.split!r}, which has {count:,}")
        index = int(bound) + (count if bound < 0 else 0)
        return sum(lengths[:index]) if self.unit == "shard" else index

    def _rows_in_percent(self, percent: float, rows: int) -> int:
        if self.rounding == "closest":
            return round(percent * rows / 100)  # Half goes to even.
        if rows < 100:
            raise UsageError(f"pct1_dropremainder needs 100 rows, and {self.split!r} has {rows}")
        return int(percent * (rows // 100))


@dataclass(frozen=True)
class EvenPart(Selection):
    whole: Selection
    index: int
    count: int
    drop_remainder: bool

    def __str__(self) -> str:
        return f"part {self.index} of {self.count} of {self.whole}"

    def spans(self, shards: Shards) -> list[Span]:
        return [
            Span(span.split, self._boundary(span, self.index), self._boundary(span, self.index + 1))
            for span in self.whole.spans(shards)
        ]

    def _boundary(self, span: Span, index: int) -> int:
        each, remainder = divmod(span.stop - span.start, self.count)
        return span.start + index * each + (0 if self.drop_remainder else min(index, remainder))


def even_splits(split: SplitSpec, n: int, *, drop_remainder: bool = False) -> list[Selection]:
    """Divide a split into parts of nearly equal size that do not overlap. Pass each to `load` as its `split`.

    Args:
        split: A split string. If it joins several slices with `+`, each is divided separately.
        n: The number of parts.
        drop_remainder: Leave out the rows that do not divide evenly. By default the first parts get them.

    Example:
        ```python
        first, second = textfeed.catalog.even_splits("train[:50%]", 2)
        ```
    """
    whole, count = parse(split), check_count("n", n, least=1)
    return [EvenPart(whole, index, count, drop_remainder) for index in range(count)]


def spans_of(spec: SplitSpec, shards: Shards) -> list[Span]:
    """The ranges of rows that a split string selects, in order, without empty ones.

    Args:
        spec: A split string, or a parsed one.
        shards: For each split, the number of rows in each of its shards.

    Raises:
        UsageError: If it selects no rows, or names a split or row that does not exist.
    """
    selection = parse(spec)
    if not (spans := [span for span in selection.spans(shards) if span.stop > span.start]):
        raise UsageError(f"the split {show(str(selection))} has no rows")
    return spans


def parse(spec: SplitSpec) -> Selection:
    if isinstance(spec, Selection):
        return spec
    if not isinstance(spec, str):
        raise UsageError(f"a split is a string such as 'train[:50%]', not {show(spec)}")
    if len(spec) > MAX_CHARACTERS:
        raise UsageError(f"a split string has at most {MAX_CHARACTERS:,} characters, not {len(spec):,}")
    terms = tuple(_term(text.strip()) for text in spec.split("+"))
    return terms[0] if len(terms) == 1 else Sum(terms)


def _parts(spec: SplitSpec) -> tuple[Selection, ...]:
    selection = parse(spec)
    return selection.parts if isinstance(selection, Sum) else (selection,)


def _term(text: str) -> Term:
    malformed = UsageError(
        f"Unrecognized split format: {show(text)}. A split is written like 'train', 'train[:100]', "
        "'train[-10%:]' or 'train[2shard]', with no spaces inside, and several are joined by '+'"
    )
    if not (found := _TERM.fullmatch(text)):
        raise malformed
    name, selector = found.groups()
    if selector is None:
        return Term(name)
    pieces = selector.split(":")
    bounds = [bound for piece in pieces if (bound := _BOUND.fullmatch(piece))]
    units = {bound[2] for bound in bounds if bound[2]}
    if len(bounds) < len(pieces) or len(pieces) > 2 or not any(pieces) or len(units) > 1:
        raise malformed
    unit: Any = units.pop() if units else "abs"
    number = float if unit == "%" else int
    try:
        start, *stop = (number(bound[1]) if bound[1] else None for bound in bounds)
    except ValueError:
        raise malformed from None
    if stop:
        return Term(name, start, stop[0], unit)
    if unit != "shard" or start is None:
        raise malformed
    return Term(name, start, start + 1 or None, "shard")

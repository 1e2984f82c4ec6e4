"""An epoch's examples in order, from one dataset or from several in set proportions."""

from __future__ import annotations

import copy
import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from
from textfeed.errors import UsageError
from textfeed.planning import pieces
from textfeed.planning.order import Order

Unit = Literal["examples", "tokens"]
Exhausted = Literal["repeat", "stop", "continue"]
_HALF = Fraction(1, 2)
_LEAST_READ = 256


@dataclass(frozen=True)
class Proportions:
    weights: tuple[float, ...] = (1,)
    unit: Unit = "examples"
    exhausted: Exhausted = "repeat"
    length: int | None = None


@dataclass(frozen=True)
class Cursor:
    """A position in an epoch: the rows and units taken from each source, and an offset into the next row."""

    rows: tuple[int, ...]
    units: tuple[int, ...]
    offset: int = 0


@dataclass(eq=False, repr=False)
class Examples:
    """Rows of the sources, with their lengths."""

    sources: I64
    rows: I64
    lengths: I64  # (columns, examples)
    pieces: I64 | None = None  # Only around a change of the run; see `pieces`.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: I64 | slice) -> Examples:
        lengths = self.lengths[:, chosen] if isinstance(chosen, slice) else self.lengths.take(chosen, axis=1)
        return self.resized(chosen, lengths)

    def resized(self, chosen: I64 | slice, lengths: I64) -> Examples:
        """Spans of the chosen examples."""
        own = self.pieces
        if own is not None:
            own = own[chosen] if isinstance(chosen, slice) else own.take(chosen, axis=0)
        return Examples(self.sources[chosen], self.rows[chosen], lengths, own)

    @classmethod
    def concat(cls, parts: Sequence[Examples]) -> Examples:
        sources = np.concatenate([part.sources for part in parts])
        rows = np.concatenate([part.rows for part in parts])
        lengths, own = (
            [part.lengths for part in parts],
            [part.pieces for part in parts if part.pieces is not None],
        )
        return cls(sources, rows, np.concatenate(lengths, axis=1), np.concatenate(own) if own else None)


def by_source(sources: I64) -> list[tuple[int, I64]]:
    """Each number that occurs in `sources`, with its indices there in rising order."""
    # NumPy sorts keys of 8 and 16 bits by radix.
    order = np.argsort(sources.astype(np.min_scalar_type(sources.max(initial=0))), kind="stable")
    counts = np.bincount(sources)
    borders = offsets_from(counts).tolist()
    return [(each, order[borders[each] : borders[each + 1]]) for each in np.flatnonzero(counts).tolist()]


class Stream:
    """Interleaves the sources by weighted round robin, without random numbers.

    A row is due at the number of units that its source has given so far, divided by the source's weight.
    The row that is due first comes next, so the proportions hold to within a row or two at every point. An
    epoch takes a quota from each source, and the next epoch continues where it stopped.
    """

    is_continued = False
    first_epoch = 0
    piece_columns = 0  # Unless this is 0, examples have pieces.

    def __init__(self, orders: Sequence[Order], proportions: Proportions) -> None:
        self.orders = orders
        self.proportions = proportions
        self._by_tokens = proportions.unit == "tokens"
        total = sum(map(Fraction, proportions.weights))
        self._shares = [Fraction(weight) / total for weight in proportions.weights]
        self.known_ranges: tuple[int, list[range]] | None = None
        self._ahead: dict[int, tuple[int, range, Examples]] = {}  # Each source's last read, with its epoch.
        self.start = Cursor((0,) * len(orders), (0,) * len(orders))

    def with_pieces(self, columns: int) -> Stream:
        other = copy.copy(self)
        other.piece_columns, other._ahead = columns, {}
        return other

    def most_window_rows(self, epoch: int, cursor: Cursor) -> int | None:
        return None

    @cached_property
    def mean_length(self) -> float:
        sources = zip(self.orders, self._shares, strict=True)
        rows = [share / (order.mean_length + 1 if self._by_tokens else 1) for order, share in sources]
        return float(np.average([order.mean_length for order in self.orders], weights=np.array(rows, float)))

    @cached_property
    def _sizes(self) -> list[int]:
        sizes = [order.cycle_tokens.total if self._by_tokens else order.size for order in self.orders]
        if self._by_tokens and not all(sizes):
            raise UsageError(f"source {sizes.index(0)} of the mix has no tokens")
        return sizes

    def _taken_before(self, epoch: int) -> list[int]:
        """The units that earlier epochs took from each source. Rounding does not add up over epochs."""
        exhausted, sizes = self.proportions.exhausted, self._sizes
        if exhausted == "continue":
            return [epoch * size for size in sizes]
        if exhausted == "stop":
            length = min(size / share for size, share in zip(sizes, self._shares, strict=True))
            return [round(epoch * length * share) for share in self._shares]
        return self._divided(epoch * (self.proportions.length or sum(sizes)))

    def _divided(self, total: int) -> list[int]:
        taken = [int(total * share + _HALF) for share in self._shares]
        # Where rounding misses the total, add the units that are due next, or take back the latest.
        missing = total - sum(taken)
        step = 1 if missing > 0 else -1

        def turn(source: int) -> tuple[Fraction, int]:
            return (step * taken[source] + _HALF) / self._shares[source], step * source

        heapq.heapify(turns := [turn(source) for source in range(len(taken)) if missing])
        for _ in range(abs(missing)):
            taken[source := abs(turns[0][1])] += step
            heapq.heapreplace(turns, turn(source))
        return taken

    def _rows_before(self, epoch: int) -> list[int]:
        taken = zip(self.orders, self._taken_before(epoch), strict=True)
        return [order.cycle_tokens.position_at(units) if self._by_tokens else units for order, units in taken]

    def epoch_ranges(self, epoch: int) -> list[range]:
        """The range of each source's cyclic order that an epoch takes."""
        known = self.known_ranges
        if known is None or known[0] != epoch:
            ranges = list(map(range, self._rows_before(epoch), self._rows_before(epoch + 1)))
            known = self.known_ranges = epoch, ranges
        return known[1]

    def _left(self, epoch: int, cursor: Cursor) -> list[range]:
        """For each source, the positions in the epoch that the cursor has not passed."""
        ranges = self.epoch_ranges(epoch)
        left = [range(taken, len(whole)) for taken, whole in zip(cursor.rows, ranges, strict=True)]
        if any(positions.start > positions.stop for positions in left):
            raise UsageError("the state is damaged: it lies beyond its epoch")
        return left

    def remaining(self, epoch: int, cursor: Cursor) -> int:
        return sum(map(len, self._left(epoch, cursor)))

    def read(self, epoch: int, cursor: Cursor, count: int) -> Examples:
        """The next `count` examples, which must remain."""
        left = self._left(epoch, cursor)
        if len(left) == 1 or not count:
            return self.read_source(epoch, 0, left[0][:count])
        # Read each source's expected share and an eighth more. Of those that run short, read twice as much.
        total = sum(map(len, left))
        wanted = {
            source: len(rest) * count * 9 // (8 * total) + 8 for source, rest in enumerate(left) if rest
        }
        parts, due = {}, {}
        while wanted:
            for source, rows in wanted.items():
                parts[source] = self._read_ahead(epoch, source, left[source], rows)
                due[source] = self._due(source, parts[source], cursor)
            times = np.concatenate(list(due.values()))
            chosen = np.argsort(times, kind="stable")[:count]
            # The merge is final only up to the last row that was read from an unfinished source.
            last = times[chosen[-1]]
            wanted = {
                source: 2 * len(read)
                for source, read in due.items()
                if read[-1] <= last and len(read) < len(left[source])
            }
        return Examples.concat(list(parts.values())).take(chosen)

    def _read_ahead(self, epoch: int, source: int, left: range, count: int) -> Examples:
        """The first `count` of `left`. Where a window takes few rows of a source, one read serves several."""
        wanted, ahead = left[:count], self._ahead.get(source)
        if ahead is None or ahead[0] != epoch or wanted[0] not in ahead[1] or wanted[-1] not in ahead[1]:
            positions = left[: max(count, _LEAST_READ)]
            ahead = self._ahead[source] = epoch, positions, self.read_source(epoch, source, positions)
        return ahead[2].take(slice(wanted.start - ahead[1].start, wanted.stop - ahead[1].start))

    def read_source(self, epoch: int, source: int, positions: range) -> Examples:
        order, taken = self.orders[source], self.epoch_ranges(epoch)[source]
        rows = order.rows(epoch, taken, positions.start, positions.stop)
        examples = Examples(np.full(len(rows), source), rows, order.measure(rows))
        if self.piece_columns:
            examples.pieces = pieces.whole(rows, self.piece_columns)
            examples.pieces[:, pieces.PLACE] = np.arange(positions.start, positions.stop)
        return examples

    def _units(self, examples: Examples) -> I64:
        return examples.lengths.sum(axis=0) if self._by_tokens else np.ones(len(examples), np.int64)

    def _due(self, source: int, examples: Examples, cursor: Cursor) -> NDArray[np.float64]:
        units = self._units(examples)
        return (cursor.units[source] + np.cumsum(units) - units / 2) / float(self._shares[source])

    def after(self, cursor: Cursor, used: Examples, offset: int = 0) -> Cursor:
        rows = np.bincount(used.sources, minlength=len(self.orders))
        units = np.bincount(used.sources, self._units(used), len(self.orders)) if self._by_tokens else rows
        sums = (np.add(cursor.rows, rows), np.add(cursor.units, units.astype(np.int64)))
        return Cursor(tuple(sums[0].tolist()), tuple(sums[1].tolist()), offset)

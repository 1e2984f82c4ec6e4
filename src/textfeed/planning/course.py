"""All that a source has still to give after a change: some stretches of pieces, and then pass after pass.

A `Course` is a few numbers, which a state can hold. A `Reader` turns it into pieces, at any position.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from textfeed._base.kernels import I64
from textfeed.planning import pieces
from textfeed.planning.order import Measure, Order, TokenIndex

_SCANNED = 1 << 18


class Unused(NamedTuple):
    """Some of the source's pieces that a partly used window had left."""

    start: int
    stop: int
    window: int


class Lap(NamedTuple):
    """Entries of the order that `epoch` gives to the range from `first` to `end` of an edition's cycle.

    An edition is the set of rows that a source had at some time. The rows of those in `without` are left out.
    """

    start: int
    stop: int
    edition: int
    epoch: int
    first: int
    end: int
    without: tuple[int, ...] = ()


class Merged(NamedTuple):
    """Entries of `stretches` with those of `added` spread evenly among them."""

    start: int
    stop: int
    stretches: tuple[Stretch, ...]
    added: Lap


class Passed(NamedTuple):
    """The entries of `stretches` that an edition dropped. They still come in this pass if they fit again."""

    start: int
    stop: int
    stretches: tuple[Stretch, ...]
    edition: int


Stretch = Unused | Lap | Merged | Passed


def size_of(stretches: Sequence[Stretch]) -> int:
    return sum(each.stop - each.start for each in stretches)


def between(stretches: Sequence[Stretch], start: int, stop: int) -> Iterator[Stretch]:
    for each in stretches:
        size = each.stop - each.start
        if max(start, 0) < min(stop, size):
            yield each._replace(start=each.start + max(start, 0), stop=each.start + min(stop, size))
        start, stop = start - size, stop - size


def _before(merged: Merged, position: Any) -> Any:
    """How many of the entries before a position are added ones."""
    added = size_of([merged.added])
    share = added / (added + size_of(merged.stretches))
    return np.floor(np.multiply(position, share) + 0.5).astype(np.int64)


def _sides(merged: Merged) -> tuple[list[Stretch], list[Stretch]]:
    first, last = int(_before(merged, merged.start)), int(_before(merged, merged.stop))
    others = between(merged.stretches, merged.start - first, merged.stop - last)
    return list(others), list(between([merged.added], first, last))


def unused_in(stretches: Sequence[Stretch]) -> Iterator[Unused]:
    """Those that reading the stretches needs."""
    for each in stretches:
        if isinstance(each, Merged):
            yield from unused_in(_sides(each)[0])
        elif isinstance(each, Passed):
            yield from unused_in(each.stretches)
        elif isinstance(each, Unused):
            yield each


class Course(NamedTuple):
    """The stretches complete pass number `passes`. Whole passes follow, shuffled as `epoch` and later ones.

    `editions` has those that the stretches come from, and last the one of the whole passes.
    """

    stretches: tuple[Stretch, ...]
    editions: tuple[int, ...]
    passes: int = 0
    epoch: int = 0

    @classmethod
    def within(cls, epoch: int, taken: range, done: int, size: int) -> Course:
        """For a run without changes, which has done so many rows of an epoch's range of the cycle."""
        end = min(-(-done // size) * size, len(taken))
        laps = [Lap(done, end, 0, epoch, taken.start, taken.stop)]
        epoch, reached = epoch + (done > 0), taken.start + end
        if rest := -reached % size:
            laps.append(Lap(0, rest, 0, epoch, reached, reached + rest))
        kept = tuple(lap for lap in laps if lap.start < lap.stop)
        return cls(kept, (0,), (reached + rest) // size, epoch + (rest > 0))

    @classmethod
    def parse(cls, stored: Sequence[Any]) -> Course:
        stretches, editions, passes, epoch = stored
        return cls(tuple(map(_parse, stretches)), tuple(map(int, editions)), int(passes), int(epoch))


def _parse(stored: Sequence[Any]) -> Any:
    start, stop, *rest = stored
    stretch: Stretch
    if len(rest) == 1:
        stretch, limit = Unused(*map(int, stored)), stop
    elif len(rest) == 2 and isinstance(rest[1], int):
        stretch = Passed(int(start), int(stop), tuple(map(_parse, rest[0])), rest[1])
        limit = size_of(stretch.stretches)
    elif len(rest) == 2:
        stretch = Merged(int(start), int(stop), tuple(map(_parse, rest[0])), _parse(rest[1]))
        limit = size_of([*stretch.stretches, stretch.added])
    else:
        stretch = Lap._make([*map(int, stored[:-1]), tuple(stored[-1])])
        limit = stretch.end - stretch.first
    if not 0 <= start <= stop <= limit < 2**62:
        raise ValueError(f"a stretch from {start} to {stop}")
    return stretch


class Past(Protocol):
    """What a source's course refers to."""

    def order(self, edition: int, without: tuple[int, ...] = ()) -> Order: ...

    def unused(self, window: int) -> I64: ...


class Reader:
    """Nothing is computed for a stretch that is not read. Rows that no longer fit the task leave holes."""

    def __init__(self, course: Course, past: Past, measure: Measure, width: int) -> None:
        self.course, self.past, self.measure, self.width = course, past, measure, width
        self.order = past.order(course.editions[-1])
        self._stored = size_of(course.stretches)
        self._passed: dict[tuple[tuple[Stretch, ...], int], I64] = {}
        self._indices: dict[int, TokenIndex] = {}
        self._counted: tuple[int, tuple[int, int]] | None = None

    def _among(self, stretches: Sequence[Stretch], rows: I64) -> tuple[I64, I64]:
        """The positions and the pieces of these rows."""
        positions, chosen = [np.empty(0, np.int64)], [self._pieces([])]
        for start in range(0, size_of(stretches) if len(rows) else 0, _SCANNED):
            found = self._pieces(between(stretches, start, start + _SCANNED))
            places = np.flatnonzero(np.isin(found[:, pieces.ROW], rows))
            positions.append(start + places)
            chosen.append(found[places])
        return np.concatenate(positions), np.concatenate(chosen)

    @cached_property
    def _kept_before_holes(self) -> I64:
        holes, _ = self._among(self.course.stretches if self.course.editions[1:] else (), self.order.dropped)
        return holes - np.arange(len(holes))

    def _with_holes(self, positions: Any) -> Any:
        return positions + np.searchsorted(self._kept_before_holes, positions, "right")

    @property
    def rest_of_pass(self) -> int:
        return self._stored - len(self._kept_before_holes)

    def _whole_pass(self, number: int, start: int, stop: int) -> Lap:
        return Lap(start, stop, self.course.editions[-1], self.course.epoch + number, 0, self.order.size)

    def after(self, position: int) -> Course:
        course, start = self.course, int(self._with_holes(position))
        if start <= self._stored:
            passed = Passed(
                0, start - position, tuple(between(course.stretches, 0, start)), course.editions[-1]
            )
            kept = (*between(course.stretches, start, self._stored), *between([passed], 0, passed.stop))
            return course._replace(stretches=kept)
        passes, done = divmod(start - self._stored, self.order.size)
        rest = (self._whole_pass(passes, done, self.order.size),) if done else ()
        passes += len(rest)
        return Course(rest, course.editions[-1:], course.passes + passes, course.epoch + passes)

    def read(self, start: int, stop: int) -> I64:
        if start >= stop:
            return self._pieces([])
        first, end = int(self._with_holes(start)), int(self._with_holes(stop - 1)) + 1
        stretches, size = list(between(self.course.stretches, first, end)), self.order.size
        low, high = max(first - self._stored, 0), end - self._stored
        for number in range(low // size, -(-high // size)):
            begin = number * size
            stretches.append(self._whole_pass(number, max(low - begin, 0), min(high - begin, size)))
        found = self._pieces(stretches)
        return (
            found if len(found) == stop - start else found[self._with_holes(np.arange(start, stop)) - first]
        )

    def _pieces(self, stretches: Iterator[Stretch] | list[Stretch]) -> I64:
        return np.concatenate([np.empty((0, self.width), np.int64), *map(self._stretch, stretches)])

    def _stretch(self, stretch: Stretch) -> I64:
        if isinstance(stretch, Unused):
            return self.past.unused(stretch.window)[stretch.start : stretch.stop]
        if isinstance(stretch, Lap):
            order, taken = (
                self.past.order(stretch.edition, stretch.without),
                range(stretch.first, stretch.end),
            )
            return pieces.whole(order.rows(stretch.epoch, taken, stretch.start, stretch.stop), self.width)
        if isinstance(stretch, Passed):
            if (key := (stretch.stretches, stretch.edition)) not in self._passed:
                self._passed[key] = self._among(stretch.stretches, self.past.order(stretch.edition).dropped)[
                    1
                ]
            return self._passed[key][stretch.start : stretch.stop]
        is_added = np.diff(_before(stretch, np.arange(stretch.start, stretch.stop + 1))) > 0
        found = np.empty((len(is_added), self.width), np.int64)
        found[~is_added], found[is_added] = map(self._pieces, _sides(stretch))
        return found

    def unfinished(self, position: int) -> int:
        """How many pieces from a position on are not the last of their rows."""
        count = 0
        stretches = list(between(self.course.stretches, int(self._with_holes(position)), self._stored))
        while stretches:
            if isinstance(each := stretches.pop(), Merged):
                stretches += _sides(each)[0]
            elif not isinstance(each, Lap):
                found = self._stretch(each)
                rows = found[found[:, pieces.ENDS] == 0, pieces.ROW]
                count += int(np.count_nonzero(~np.isin(rows, self.order.dropped)))
        return count

    def lengths(self, found: I64) -> I64:
        return pieces.lengths_of(found, self.measure(np.ascontiguousarray(found[:, pieces.ROW])))

    # Counting tokens reads the lengths of a pass once.

    def _index(self, number: int) -> TokenIndex:
        """Of a whole pass, or for -1 of the stretches."""
        if number not in self._indices:
            size = self.rest_of_pass if number < 0 else self.order.size
            first = 0 if number < 0 else self.rest_of_pass + number * size
            self._indices[number] = TokenIndex(
                size, lambda start, stop: self.lengths(self.read(first + start, first + stop))
            )
        return self._indices[number]

    @property
    def tokens_in_pass(self) -> int:
        return self._index(0).total

    def tokens_before(self, position: int) -> int:
        """Counted from the end of the stretches, so it is negative within them."""
        if position < self.rest_of_pass:
            return self._index(-1).tokens_before(position) - self._index(-1).total
        passes, done = divmod(position - self.rest_of_pass, self.order.size)
        return (passes and passes * self.tokens_in_pass) + (done and self._index(passes).tokens_before(done))

    def counts_before(self, position: int) -> tuple[int, int]:
        """The rows and tokens before a position, if all passes were like the present ones."""
        if self._counted is None or self._counted[0] != position:  # A window's steps all ask for one.
            rows, passes = position - self.rest_of_pass + self.unfinished(position), self.course.passes
            tokens = (passes and passes * self.tokens_in_pass) + self.tokens_before(position)
            self._counted = position, (passes * self.order.size + rows, tokens)
        return self._counted[1]

    def position_at(self, tokens: int) -> int:
        """The inverse of `tokens_before`."""
        if tokens < 0:
            return self._index(-1).position_at(tokens + self._index(-1).total)
        passes, tokens = divmod(tokens, self.tokens_in_pass)
        return self.rest_of_pass + passes * self.order.size + self._index(passes).position_at(tokens)

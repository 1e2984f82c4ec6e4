"""The steps of a chain.

Each step yields blocks of elements. As long as the elements are stored rows, the step has a `view`, a block
is an array of positions in that view, and no row is read. After a step that computes new values, such as
`Map`, a block is a list of elements. Steps that only select or reorder elements work on both kinds.
"""

from __future__ import annotations

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from textfeed._base.threads import Threads
from textfeed._base.trees import children_of, map_leaves, zipped
from textfeed.errors import UsageError, show
from textfeed.planning.permutation import key_for, permutation
from textfeed.tfds.chains.functions import ElementFunction
from textfeed.tfds.chains.stacking import Padding, stack
from textfeed.tfds.chains.view import View

Block = Any
# A number of elements: an integer, `math.inf` if endless, or None if unknown.
Count = int | float | None
_BLOCK_ROWS = 1 << 16
_FIRST_ROWS = 32


class Pass(NamedTuple):
    """Identifies one run of a step, and so seeds a shuffle.

    `rounds` has the number of the chain's pass, then the round of each `repeat` that comes after the step.
    `since_cut` has only the rounds of the repeats between the step and the next `take` or `skip`. A shuffle
    that is seeded by those gives the cut the same order each time.
    """

    rounds: tuple[int, ...] = ()
    since_cut: tuple[int, ...] = ()

    def round(self, number: int) -> Pass:
        return Pass((*self.rounds, number), (*self.since_cut, number))


class Step(ABC):
    """One stage of a chain. By default it has the view and the count of `parent`, the stage before it."""

    def __init__(self, parent: Step) -> None:
        self.parent = parent

    @property
    def view(self) -> View | None:
        return self.parent.view

    @property
    def count(self) -> Count:
        return self.parent.count

    def lineage(self) -> list[Step]:
        """All the steps up to this one, the source first."""
        return [*self.parent.lineage(), self]

    @abstractmethod
    def blocks(self, now: Pass) -> Iterator[Block]: ...

    def lists(self, now: Pass) -> Iterator[list[Any]]:
        """The blocks as lists of elements, which reads the stored rows."""
        if (view := self.view) is None:
            return self.blocks(now)
        return map(view.elements, regrouped(self.blocks(now), _block_sizes(view.rows_at_a_time)))

    def elements(self, now: Pass) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.lists(now))


def _block_sizes(largest: int, unit: int = 1) -> Iterator[int]:
    """Multiples of `unit` that grow to `largest`. They start small, so that the first element comes fast."""
    size = _FIRST_ROWS
    while True:
        yield max(min(size, largest) // unit, 1) * unit
        size = min(4 * size, largest)


def regrouped(blocks: Iterable[Block], sizes: Iterator[int]) -> Iterator[Block]:
    """The same elements in blocks of these sizes. The last may be shorter."""
    held: list[Block] = []
    missing = next(sizes)
    for block in blocks:
        start = 0
        while len(block) - start >= missing:
            yield _joined([*held, block[start : start + missing]])
            held, start, missing = [], start + missing, next(sizes)
        if start < len(block):
            held.append(block[start:] if start else block)
            missing -= len(block) - start
    if held:
        yield _joined(held)


def _joined(blocks: list[Block]) -> Block:
    if isinstance(blocks[0], list):
        return list(itertools.chain.from_iterable(blocks))
    return np.concatenate(blocks)


class Stored(Step):
    """The source of every chain: the rows of a view, in order."""

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def view(self) -> View:
        return self._view

    @property
    def count(self) -> int:
        return len(self._view)

    def lineage(self) -> list[Step]:
        return [self]

    def blocks(self, now: Pass) -> Iterator[Block]:
        for start in range(0, self.count, _BLOCK_ROWS):
            yield np.arange(start, min(start + _BLOCK_ROWS, self.count))


class Cut(Step):
    """`take` and `skip`: the elements from `start` to `stop`."""

    def __init__(self, parent: Step, start: float, stop: float) -> None:
        super().__init__(parent)
        self._start, self._stop = start, stop

    @property
    def count(self) -> Count:
        if self._start >= self._stop:
            return 0
        return None if (count := self.parent.count) is None else max(min(count, self._stop) - self._start, 0)

    def blocks(self, now: Pass) -> Iterator[Block]:
        seen = 0
        # Cutting an endless chain sets an epoch's length rather than making a split, so its order may change.
        before = now if may_be_endless(self.parent) else Pass(now.rounds)
        for block in self.parent.blocks(before) if self._start < self._stop else ():
            if seen + len(block) > self._start:
                yield block[int(max(self._start - seen, 0)) : int(min(self._stop - seen, len(block)))]
            if (seen := seen + len(block)) >= self._stop:
                return


class Repeat(Step):
    def __init__(self, parent: Step, times: float) -> None:
        super().__init__(parent)
        self._times, self.is_endless = times, times == math.inf

    @property
    def count(self) -> Count:
        if (count := self.parent.count) == 0 or not self._times:
            return 0
        return None if count is None else count * self._times

    def blocks(self, now: Pass) -> Iterator[Block]:
        for number in itertools.takewhile(lambda number: number < self._times, itertools.count()):
            is_empty = True
            for block in self.parent.blocks(now.round(number)):
                is_empty = is_empty and not len(block)
                yield block
            if is_empty and self.is_endless:
                return


def may_be_endless(step: Step) -> bool:
    if step.count is not None or (isinstance(step, Cut) and step._stop < math.inf):
        return step.count == math.inf
    parents = [step.parent, step.other] if isinstance(step, Concatenate) else [step.parent]
    return (isinstance(step, Repeat) and step.is_endless) or any(map(may_be_endless, parents))


class Shuffle(Step):
    """Shuffles each `window` of elements. For stored rows, which are only numbers, it covers all of them.

    If `reshuffles` is None, the order changes from pass to pass unless a `Cut` follows. `keeps_first` leaves
    the first pass unshuffled, for elements that an earlier shuffle has ordered already.
    """

    def __init__(
        self, parent: Step, window: int | None, seed: int, reshuffles: bool | None, keeps_first: bool = False
    ) -> None:
        super().__init__(parent)
        self.window, self.seed, self.reshuffles, self._keeps_first = window, seed, reshuffles, keeps_first

    def blocks(self, now: Pass) -> Iterator[Block]:
        rounds = list({True: now.rounds, None: now.since_cut, False: ()}[self.reshuffles])
        while rounds and not rounds[-1]:  # Adding a `repeat` must not change the first round's order.
            rounds.pop()
        if self.window == 1 or (self._keeps_first and not rounds):
            yield from self.parent.blocks(now)
            return
        rows = 0 if self.view is None else len(self.view)
        if self.window is None and not rows and may_be_endless(self.parent):
            raise UsageError("to shuffle an endless chain, pass buffer_size=")
        size = max(self.window or (0 if may_be_endless(self.parent) else 1 << 62), rows)
        for number, window in enumerate(regrouped(self.parent.blocks(now), itertools.repeat(size))):
            order = permutation(len(window), key_for(self.seed, "chain", number, *rounds))
            yield [window[index] for index in order.tolist()] if isinstance(window, list) else window[order]


class Concatenate(Step):
    def __init__(self, parent: Step, other: Step) -> None:
        super().__init__(parent)
        self.other = other

    @cached_property
    def view(self) -> View | None:
        first, second = self.parent.view, self.other.view
        return None if first is None or second is None else first.followed_by(second)

    @property
    def count(self) -> Count:
        first, second = self.parent.count, self.other.count
        return None if first is None or second is None else first + second

    def lineage(self) -> list[Step]:
        return [*self.parent.lineage(), *self.other.lineage(), self]

    def blocks(self, now: Pass) -> Iterator[Block]:
        if self.view is None or (first := self.parent.view) is None:
            return itertools.chain(self.parent.lists(now), self.other.lists(now))
        shifted = (len(first) + positions for positions in self.other.blocks(now))
        return itertools.chain(self.parent.blocks(now), shifted)


class Filter(Step):
    count = None

    def __init__(self, parent: Step, keep: ElementFunction) -> None:
        super().__init__(parent)
        self._keep = keep

    def blocks(self, now: Pass) -> Iterator[Block]:
        if (view := self.view) is None:
            yield from ([element] for element in self.parent.elements(now) if self._keep(element))
            return
        for positions in regrouped(self.parent.blocks(now), _block_sizes(view.rows_at_a_time)):
            yield positions[np.array([bool(self._keep(each)) for each in view.elements(positions)])]


class Map(Step):
    view = None

    def __init__(self, parent: Step, change: ElementFunction) -> None:
        super().__init__(parent)
        self._change = change

    def blocks(self, now: Pass) -> Iterator[Block]:
        for element in self.parent.elements(now):
            result = self._change(element)
            if result is None:
                raise UsageError(f"map's function returned nothing for {show(element)}")
            yield [result]


class Batch(Step):
    view = None

    def __init__(self, parent: Step, size: int, drops_remainder: bool, padding: Padding) -> None:
        super().__init__(parent)
        self._size, self._drops_remainder, self._padding = size, drops_remainder, padding

    @property
    def count(self) -> Count:
        if (count := self.parent.count) is None or count == math.inf:
            return count
        return count // self._size if self._drops_remainder else -(-count // self._size)

    def blocks(self, now: Pass) -> Iterator[Block]:
        view, size, padding = self.parent.view, self._size, self._padding
        sizes = itertools.repeat(size) if view is None else _block_sizes(view.rows_at_a_time, size)
        for block in regrouped(self.parent.blocks(now), sizes):
            if self._drops_remainder:
                block = block[: len(block) // size * size]
            if len(block):
                yield [stack(block, padding)] if view is None else view.batches(block, size, padding)


class Unbatch(Step):
    view = count = None

    def blocks(self, now: Pass) -> Iterator[Block]:
        return map(_unstacked, self.parent.elements(now))


def _unstacked(batch: Any) -> list[Any]:
    if isinstance(batch, dict | tuple):
        children = list(map(_unstacked, children_of(batch)))
        if len(set(map(len, children))) == 1:
            return zipped(batch, children)
    elif isinstance(batch, list) or np.ndim(batch):
        return batch.tolist() if getattr(batch, "dtype", None) == np.dtype(object) else list(batch)
    raise UsageError(f"unbatch needs values that are equally long on their first axis, not {show(batch)}")


class Cache(Step):
    """Replays the first complete pass."""

    def __init__(self, parent: Step) -> None:
        super().__init__(parent)
        self._kept: list[Block] | None = None

    def blocks(self, now: Pass) -> Iterator[Block]:
        kept = []
        for block in self.parent.blocks(Pass()) if self._kept is None else self._kept:
            kept.append(block)
            # Copies, since the consumer may change an element in place.
            yield block if self.view is not None else [map_leaves(copy.copy, each) for each in block]
        self._kept = kept


class Prefetch(Step):
    """A thread computes the next blocks while the consumer uses the current ones."""

    def __init__(self, parent: Step, size: int) -> None:
        super().__init__(parent)
        self._size = size

    def blocks(self, now: Pass) -> Iterator[Block]:
        blocks = self.parent.blocks(now)
        yield from itertools.islice(blocks, 1)  # Peeking at one element starts no thread.
        # Passing a small block between threads costs more than computing it, so several are passed at once.
        bundles = iter(lambda: list(itertools.islice(blocks, self._size)), [])
        with Threads(1) as thread:
            yield from itertools.chain.from_iterable(thread.prefetch(bundles, 1))

"""Turns a position into the batches that follow it, a group at a time. It keeps no position itself."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.threads import Threads, read_ahead
from textfeed.batching.batch import Batch, Describer, batches_of
from textfeed.batching.columns import Values, kept_columns
from textfeed.batching.fields import Field, mean_length
from textfeed.batching.frameworks import converted
from textfeed.batching.screening import dropped_rows, enforce, scan
from textfeed.batching.share import Share
from textfeed.batching.task import VectorizedTask
from textfeed.batching.user_code import Transform, UserSteps, UserTask, refuse_differences, with_kept
from textfeed.errors import UsageError
from textfeed.loading.mix import Mix
from textfeed.loading.position import Position
from textfeed.loading.remote_rows import fetch_rows, fetched_ahead
from textfeed.planning.layout import RowFault
from textfeed.planning.order import Order, Shuffle
from textfeed.planning.padded import Padded
from textfeed.planning.permutation import key_for
from textfeed.planning.stream import Cursor, Examples, Stream
from textfeed.planning.window import Batching, Division, Window
from textfeed.storage.rows import Rows

if TYPE_CHECKING:
    from textfeed.planning.course import Reader
    from textfeed.planning.unused import Mask, SourceSpans

# Batches are gathered in groups of about this many tokens: enough to amortize the Python code that runs
# for each group, which holds the GIL.
GROUP_TOKENS = 1 << 20
_MAX_GROUP_STEPS = 1024
_THREADS = 2


class Group(NamedTuple):
    """Some steps of the window that begins at `start`, which has `size` steps."""

    batches: Iterable[Batch]
    steps: I64
    start: Position
    size: int
    following: Cursor | None

    def position_after(self, taken: int) -> Position:
        within = int(self.steps[taken - 1]) + 1
        swap = self.start.swap if self.start.swap and within <= self.start.swap[1] else None
        position = dataclasses.replace(self.start, step=self.start.step + within, within=within, swap=swap)
        if within < self.size:
            return position
        return dataclasses.replace(
            position, cursor=self.following, within=0, division=Division(position.division.ranks)
        )


class Feed:
    """`absent` has the rows that each dataset has gained since the time whose batches this is to make."""

    parts = 1  # The steps that each batch of the plan is cut into.
    first_step = 0  # In the epoch in which the run was last changed.
    _known_window: tuple[Position, int, dict[int, SourceSpans], list[int]] | None = None

    def __init__(
        self,
        data: Mix,
        task: VectorizedTask,
        batching: Batching,
        shuffle: Shuffle,
        seed: int,
        pad_left: bool,
        keep: tuple[str, ...] = (),
        transform: Transform | None = None,
        absent: Sequence[I64] = (),
    ) -> None:
        self.keep, self.transform, self.seed = keep, transform, seed
        self.is_custom = transform is not None or isinstance(task, UserTask)
        self.shuffle, self._is_checked = shuffle, False
        self.known_readers: dict[int, Reader] = {}
        self.data, self.batching, self._pad_left = data, batching, pad_left
        self.schema = data.schema()._replace(version=batching.version)
        self._sources = [dataset.rows for dataset in data.datasets]
        self.task = task = task.bound_to(self.schema, self._sources)
        self.fields = task.fields(self.schema)
        for name in keep:
            self.schema.require_column(name, "keep= names")
        if not self.fields and (batching.shapes_lengths or pad_left or data.proportions.unit == "tokens"):
            raise UsageError("bucketing, padding and counting tokens need a column that is encoded with Text")
        if pad_left and not task.can_pad_left:
            raise UsageError(f'this {task.name} cannot be padded with pad_side="left"')
        self._unchecked = rules = task.rules(self.fields)
        self.dropped = [dropped_rows(rows, rules) for rows in self._sources]
        self.num_dropped = sum(map(len, self.dropped))
        absent = absent or [np.empty(0, np.int64)] * len(self._sources)
        orders = [
            Order(
                len(rows),
                _mean_length(rows, self.fields, absent[number]),
                partial(task.measure, rows, self.fields),
                shuffle,
                key_for(seed, "source", number),
                np.union1d(self.dropped[number], absent[number])
                if len(absent[number])
                else self.dropped[number],
                absent[number],
            )
            for number, rows in enumerate(self._sources)
        ]
        proportions = data.proportions
        sizes = tuple(len(rows) - len(gained) for rows, gained in zip(self._sources, absent, strict=True))
        if proportions.weights == sizes and proportions.unit == "examples":
            # The default weights are there to give each row once.
            proportions = dataclasses.replace(proportions, weights=tuple(order.size for order in orders))
        self.layout = task.layout(Stream(orders, proportions), batching, seed)

    def on(self, stream: Stream, first_step: int = 0, *, is_past: bool = False) -> Feed:
        other = copy.copy(self)
        other.layout, other.first_step, other._known_window = self.layout.on(stream), first_step, None
        other._unchecked = [] if is_past else self._unchecked
        return other

    def _check_rows(self) -> None:
        """Once, before the first plan."""
        if rules := self._unchecked:
            orders = self.layout.stream.orders
            for rule, (rows, order) in itertools.product(rules, zip(self._sources, orders, strict=True)):
                if not rule.drops:
                    enforce(rule, rows, map(order.kept, scan(order.size)))
            self.layout.refuse_unfit(_all_examples(orders))
            self._unchecked = []

    def start_of(self, epoch: int, ranks: int) -> Position:
        return Position(
            epoch, self.layout.stream.start, division=Division(ranks), version=self.batching.version
        )

    def beginning(self, run: Position, epoch: int) -> Position:
        stream = self.layout.stream
        if epoch < stream.first_epoch:
            raise UsageError(
                f"this run was changed in epoch {stream.first_epoch}, so it has no epoch {epoch}"
            )
        step = self.first_step if epoch == stream.first_epoch else 0
        return dataclasses.replace(self.suited(run.at(epoch, stream.start)), step=step)

    def suited(self, position: Position) -> Position:
        """The same position, with batches that the running ranks can share."""
        if self.layout.suits(position.division):
            return position
        if position.step and position.cursor and not self.layout.can_divide_anew:
            raise UsageError(
                f"each line goes on in the next batch, and the lines of {position.division.ranks} rank(s) do "
                f"not fit max_tokens= on {self.batching.ranks}. Resume on those ranks, or between epochs"
            )
        return position.among(self.batching.ranks)

    def at_step(self, start: Position, step: int) -> Position:
        """Where `step` batches of the epoch of `start` are done. It may lie in a later epoch."""
        while step > start.step:
            steps = start.step
            for position, window, _ in self.windows(start):
                if step < (steps := position.step + len(window)):
                    within = step - position.step
                    swap = position.swap if position.swap and within <= position.swap[1] else None
                    return dataclasses.replace(position, step=step, within=within, swap=swap)
            if steps in (0, step):
                return dataclasses.replace(start.at_end(), step=steps)
            start, step = self.beginning(start, start.epoch + start.skipped + 1), step - steps
        return start

    @property
    def _looks_vary(self) -> bool:
        return self.batching.shuffle and self.batching.version > 1

    def turned(self, start: Position, turn: int) -> Position:
        """Swaps the window's batch number `turn` to the front. A pass still gives each batch once."""
        if turn and self._looks_vary and start.swap is None:
            for _, window, first in itertools.islice(self.windows(start), 1):
                if first < len(window):
                    return dataclasses.replace(start, swap=(first, first + turn % (len(window) - first)))
        return start

    def after_look(self, start: Position) -> Position:
        """Where the next look begins: the following batch is swapped to the front of the window.

        So a real loop from there still gives each batch once. Batches count as taken only when looks have
        shown a whole window.
        """
        if not self._looks_vary:
            return start
        position, window, first = next(each for each in self.windows(start) if len(each[1]))
        following = (start.swap[1] if start.swap and start.is_among_looks else first) + 1
        if following < len(window):
            return dataclasses.replace(
                position, step=position.step + first, within=first, swap=(first, following)
            )
        if window.following is None:
            after = self.beginning(start, start.epoch + start.skipped + 1)
        else:
            after = start.at(start.epoch, window.following)
            after = dataclasses.replace(after, step=position.step + len(window), skipped=start.skipped)
        return dataclasses.replace(after, swap=(0, 0))

    def windows(self, start: Position) -> Iterator[tuple[Position, Window, int]]:
        """Each window from `start` on, with the position at its beginning and its first step to be done."""
        position, first = dataclasses.replace(start, step=start.step - start.within, within=0), start.within
        try:
            self._check_rows()
            for cursor, planned in self.layout.windows(start.epoch, start.cursor, start.division):
                position = dataclasses.replace(position, cursor=cursor)
                window = planned.in_parts(self.parts, (self.batching.rows or 0) // self.parts)
                if (last := max((first, *(position.swap or ())))) and last >= len(window):
                    raise UsageError("the state is damaged: it lies beyond its window")
                yield position, window, first
                step, division, first = position.step + len(window), Division(position.division.ranks), 0
                position = dataclasses.replace(position, step=step, division=division, swap=None)
        except RowFault as error:
            raise UsageError(f"{self._sources[error.source].name}, row {error.row}: {error.cause}") from None

    def unused(self, position: Position) -> tuple[list[I64], list[int]]:
        """For each source: the pieces that the position's window has left, and how many were read."""
        spans, is_left, read = self.spans_at(position)
        none = np.empty((0, self.layout.piece_columns), np.int64)
        return [spans[each].unused(is_left) if each in spans else none for each in range(len(read))], read

    def spans_at(self, position: Position) -> tuple[dict[int, SourceSpans], Mask, list[int]]:
        """The sources' spans in a window that was begun, its steps to come, and the pieces that were read."""
        from textfeed.planning.unused import spans_by_source

        stream, cursor = self.layout.stream, position.cursor
        is_begun = position.within or position.division.earlier or self.layout.carries_rows
        if cursor is None or not (is_begun or cursor.offset):
            read = list(cursor.rows if cursor else map(len, stream.epoch_ranges(position.epoch)))
            stream.remaining(position.epoch, cursor or stream.start)  # Refuses one beyond the epoch.
            return {}, np.empty(0, bool), read
        start = dataclasses.replace(position, step=0, within=0, swap=None, skipped=0)
        if self._known_window is None or self._known_window[0] != start:
            feed = self.on(stream.with_pieces(self.layout.piece_columns), is_past=True)
            window = next(feed.windows(start))[1]
            spans, read = spans_by_source(feed.layout, start.epoch, cursor, window)
            self._known_window = start, len(window), spans, read
        _, size, spans, read = self._known_window
        if max(position.within, *position.swap or (0,)) > max(size - 1, 0):
            raise UsageError("the state is damaged: it lies beyond its window")
        is_left = np.zeros(size + 2, bool)
        is_left[_swapped(np.arange(position.within, size + 1), position.swap) + 1] = True
        return spans, is_left, list(read)

    @property
    def may_be_recut(self) -> bool:
        """Whether the steps that are done may have been cut for other ranks, or to other sizes."""
        return self.layout.depends_on_ranks or not self.layout.can_divide_anew or self.parts > 1

    def known_steps(self, epoch: int) -> int | None:
        return self.layout.known_steps(epoch) if self.parts == 1 else None

    def steps(self, start: Position) -> int:
        known = self.known_steps(start.epoch)
        return sum(len(window) for _, window, _ in self.windows(start)) if known is None else known

    def share(self, window: Window, steps: I64, rank: int, ranks: int) -> Share:
        return Share(self._sources, window, steps, rank, ranks, self._pad_left)

    def groups(
        self,
        start: Position,
        rank: int,
        ranks: int,
        worker: int,
        workers: int,
        to: str,
        *,
        ahead: bool = False,
    ) -> Iterator[Callable[[], Group]]:
        """Yields a function for each group, which any thread may call. `ahead` prefetches remote blocks.

        A DataLoader asks its workers in turn, so each makes every `workers`th step.
        """

        def make(position: Position, window: Window, steps: I64) -> Group:
            share = self.share(window, _swapped(steps, position.swap), rank, ranks)
            batches: Iterable[Batch]
            if self.is_custom:
                batches = self._custom_batches(position, share, to)
            else:
                batches = batches_of(converted(self._values(share), to), self._describer(share))
            return Group(batches, steps, position, len(window), window.following)

        plans = self._plans(start, ranks, worker, workers)
        if ahead and self._is_remote:
            plans = fetched_ahead(
                plans, lambda plan: fetch_rows(self.share(*plan[1:], rank, ranks), self.fields)
            )
        for plan in plans:
            yield partial(make, *plan)

    def _values(self, share: Share) -> Values:
        values = self.task.values(share, self.fields, self.schema)
        return with_kept(values, kept_columns(share, self.keep, self.schema)) if self.keep else values

    def _describer(self, share: Share) -> Describer:
        return Describer(share, self.task, self.fields)

    def _custom_batches(self, start: Position, share: Share, to: str) -> Iterator[Batch]:
        """Gathers the share now. The user's code runs when a batch is taken."""

        def gathered(part: Share) -> UserSteps:
            seeds = [(self.seed, start.epoch, start.step + step) for step in part.steps.tolist()]
            return UserSteps(
                self.task, self.transform, part, self._values(part), self._describer(part), seeds
            )

        def gathered_anew(rank: int, first: int, count: int) -> UserSteps:
            return gathered(self.share(share.window, share.steps[first : first + count], rank, share.ranks))

        own = gathered(share)
        # The other ranks are gathered a few steps at a time, so that together they take one group's memory.
        block, of_others = len(share.steps) // share.ranks + 1, lru_cache(share.ranks)(gathered_anew)

        def terms_of(step: int, rank: int) -> int:
            steps = of_others(rank, step - step % block, block)
            return steps.loss_terms(steps.arrays(step % block), step % block) or 0

        def batch(step: int) -> Batch:
            arrays = own.arrays(step)
            if not self._is_checked:
                refuse_differences(arrays, gathered_anew(share.rank, step, 1).arrays(0))
                self._is_checked = True
            return own.batch(step, arrays, to, partial(terms_of, step))

        # Not `map`, which would take a StopIteration in the user's code for the end of the group.
        return (batch(step) for step in range(len(share.steps)))

    @property
    def _is_remote(self) -> bool:
        return any(rows.store.is_remote for rows in self._sources)

    def _plans(
        self, start: Position, ranks: int, worker: int, workers: int
    ) -> Iterator[tuple[Position, Window, I64]]:
        own_step = (start.step if start.first_step is None else start.first_step) + worker
        size = 1  # The first batch should not wait for others.
        for position, window, first in self.windows(start):
            steps = np.arange(first + (own_step - position.step - first) % workers, len(window), workers)
            tokens = np.diff(window.batches) @ np.maximum(window.widths.sum(axis=0), 8) / ranks
            full_size = min(int(GROUP_TOKENS * len(window) / max(tokens, 1)) + 1, _MAX_GROUP_STEPS)
            while len(steps):
                chosen, steps = steps[:size], steps[size:]
                # A large group would wait for most of the blocks that a shuffle draws from.
                size = min(4 * size, full_size) if self._is_remote else full_size
                yield position, window, chosen

    def rows_by_line(self, start: Position, ranks: int) -> I64:
        """The row in each line, step by step and rank by rank; -1 for filler."""
        lines = [np.empty(0, np.int64)]
        for position, window, _ in self.windows(start):
            if self.layout.stream.is_continued and start.epoch == self.layout.stream.first_epoch:
                raise UsageError("lines have no order to restore in an epoch in which the run was changed")
            if len(self._sources) > 1 or not isinstance(self.layout, Padded) or window.starts.any():
                raise UsageError("lines have no order to restore where rows are mixed, packed or split")
            order = _swapped(np.arange(len(window)), position.swap)
            shares = [self.share(window, order, rank, ranks) for rank in range(ranks)]
            steps = zip(*(share.by_line(share.spans.rows, filler=-1) for share in shares), strict=True)
            lines.extend(itertools.chain.from_iterable(steps))
        rows = np.concatenate(lines)
        if not self.batching.drop_last and np.count_nonzero(rows >= 0) != self.layout.stream.orders[0].size:
            raise UsageError("some rows have no line, such as empty ones; `batch.rows` tells which have")
        return rows

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What a saved state must agree on."""
        described = {f"column {field.column!r}": field.settings() for field in self.fields}
        described |= {"task": self.task.settings()}
        return self.data.settings() | described | {"pad left": self._pad_left} | self.layout.settings()


def _mean_length(rows: Rows, fields: Sequence[Field], absent: I64) -> float:
    if not len(absent):
        return mean_length(rows, fields)
    # To the last bit what it was before those rows came, since it sizes windows and blocks.
    numbers, size = rows.store.manifest.numbers, len(rows.store) - len(absent)
    gained = (int(rows.locate(field.column, absent, values=False).lengths.sum()) for field in fields)
    return sum(
        (numbers[field.column].values - values) / size + len(field.template)
        for field, values in zip(fields, gained, strict=True)
    )


def _all_examples(orders: Iterable[Order]) -> Iterator[Examples]:
    for source, order in enumerate(orders):
        for rows in map(order.kept, scan(order.size)):
            yield Examples(np.full(len(rows), source), rows, order.measure(rows))


def _swapped(steps: I64, swap: tuple[int, int] | None) -> I64:
    return steps if swap is None else np.where(np.isin(steps, swap), sum(swap) - steps, steps)


def prefetched(makers: Iterator[Callable[[], Group]]) -> Iterator[Group]:
    """Threads plan and make the next groups while this one is used. A look at one batch starts no thread."""
    yield from (make() for make in itertools.islice(makers, 2))

    def made(planned: Future[Callable[[], Group] | None]) -> Group | None:
        make = planned.result()
        return make() if make else None

    with Threads(1) as planner, Threads(_THREADS) as threads:
        futures = (threads.submit(made, planner.submit(next, makers, None)) for _ in itertools.count())
        for future in read_ahead(futures, _THREADS):
            if (group := future.result()) is None:
                return
            yield group

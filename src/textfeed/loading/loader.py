"""`Loader`: its options, and which epoch comes next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from textfeed.batching.batch import Batch
from textfeed.batching.frameworks import Framework, check_framework
from textfeed.batching.task import Columns, Task
from textfeed.dataset import Dataset
from textfeed.encoding.feature import quoted
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.loading.feed import Feed, Group, prefetched
from textfeed.loading.mix import Mix
from textfeed.loading.position import Position
from textfeed.loading.ranks import running_ranks
from textfeed.planning.order import Shuffle
from textfeed.planning.stream import Proportions
from textfeed.planning.window import Batching


class _Pass:
    """How far one iterator has come."""

    __slots__ = ("group", "is_open", "start", "taken")

    def __init__(self, start: Position) -> None:
        self.start = start
        self.group: Group | None = None
        self.taken = 0
        self.is_open = True

    @property
    def position(self) -> Position:
        return self.start if self.group is None else self.group.position_after(self.taken)


class Loader:
    """Batches of a dataset or a mix. Each `for` over it is one epoch. docs/loader.md has the options."""

    def __init__(
        self,
        data: Dataset | Mix,
        batch_size: int | None = None,
        *,
        global_batch_size: int | None = None,
        max_tokens: int | None = None,
        shuffle: Shuffle = False,
        seed: int = 0,
        bucket: bool | Sequence[int] = False,
        pad_to_multiple: int = 1,
        pad_side: Literal["left", "right"] = "right",
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        task: Task | None = None,
        to: Framework = "numpy",
        prefetch: bool = True,
    ) -> None:
        if not isinstance(data, Dataset | Mix):
            raise UsageError(f"a Loader takes a Dataset or a mix, not {quoted(data)}")
        if not isinstance(task, Task | None):
            raise UsageError(f"task= takes one of textfeed.tasks, such as CausalLM(), not {quoted(task)}")
        sizes = {"batch_size": batch_size, "global_batch_size": global_batch_size, "max_tokens": max_tokens}
        given = [
            (option, check_count(option, size, least=1)) for option, size in sizes.items() if size is not None
        ]
        if len(given) != 1:
            raise UsageError("a Loader needs exactly one of batch_size=, global_batch_size= and max_tokens=")
        check_framework(to)
        self._data = data if isinstance(data, Mix) else Mix(("data",), (data,), Proportions())
        self._task = task or Columns()
        (self._size,) = given
        self._shuffle = check_choice("shuffle", shuffle, (False, True, "full"))
        self._seed = check_count("seed", seed, least=0)
        self._pad_left = check_choice("pad_side", pad_side, ("left", "right")) == "left"
        self._shape = Batching.checked(bool(shuffle), bucket, pad_to_multiple, drop_last)
        self._given_ranks = _checked_ranks(rank, world_size)
        self._last_ranks = (0, 1)
        self._to = to
        self._prefetch = prefetch
        self._feeds: dict[int, Feed] = {}
        self._lengths: dict[tuple[int, int, int], int] = {}
        self._move_to(self._feed.start_of(0, 1), restored=False)

    # Ranks

    @property
    def _ranks(self) -> tuple[int, int]:
        # Looked up anew, as the group may start after the loader is made; a spawned worker has none.
        self._last_ranks = self._given_ranks or running_ranks() or self._last_ranks
        return self._last_ranks

    @property
    def rank(self) -> int:
        return self._ranks[0]

    @property
    def world_size(self) -> int:
        return self._ranks[1]

    @property
    def _feed(self) -> Feed:
        (option, size), ranks = self._size, self.world_size
        if ranks not in self._feeds:
            if option == "global_batch_size" and size % ranks:
                raise UsageError(f"global_batch_size={size} does not divide among {ranks} ranks")
            batching = self._shape.sized(
                option == "max_tokens", size if option == "global_batch_size" else size * ranks, ranks
            )
            self._feeds[ranks] = Feed(
                self._data, self._task, batching, self._shuffle, self._seed, self._pad_left
            )
        return self._feeds[ranks]

    # Epochs

    def _move_to(self, position: Position, *, restored: bool) -> None:
        self._next = position
        self._is_restored = restored
        # A finished epoch is normally passed over; a loop that asks for it by number gets its empty rest.
        self._is_pinned = False
        self._latest = _Pass(position)
        self._latest.is_open = False

    def _start(self) -> Position:
        position = self._next
        if position.cursor is None and not self._is_pinned:
            position = self._feed.start_of(position.epoch + 1, position.division.ranks)
        return position.among(self.world_size) if self._feed.layout.depends_on_ranks else position

    @property
    def epoch(self) -> int:
        """The epoch that is running, or else the one that the next `for` runs."""
        return (self._latest.start if self._latest.is_open else self._start()).epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next `for` run this epoch. After `load_state_dict`, the saved epoch goes on where it was."""
        epoch = check_count("epoch", epoch, least=0)
        if self._is_restored and epoch == self._next.epoch:
            self._is_pinned = True
        else:
            self._move_to(self._feed.start_of(epoch, self._next.division.ranks), restored=False)

    def __len__(self) -> int:
        """The steps in the whole of `epoch`. With a token budget or packing, this plans all of it."""
        ranks = self._start().division.ranks
        key = (self.epoch, ranks, self.world_size)
        if key not in self._lengths:
            self._lengths[key] = self._feed.steps(self._feed.start_of(self.epoch, ranks))
        return self._lengths[key]

    def __iter__(self) -> Iterator[Batch]:
        return self._run(self._start(), self._next, 0, 1)

    def _run(self, start: Position, pending: Position, worker: int, workers: int) -> Iterator[Batch]:
        groups = self._feed.groups(start, *self._ranks, worker, workers, self._to)
        this, before = _Pass(start), self._latest
        is_a_look = True
        try:
            for group in prefetched(groups) if self._prefetch else groups:
                this.group = group
                for this.taken, batch in enumerate(group.batches, 1):
                    self._latest = this
                    yield batch
                if is_a_look:  # The first group is one batch, and now a second is wanted.
                    is_a_look = False
                    self._use_up(start, pending)
            self._use_up(start, pending)
        finally:
            this.is_open = False
            if is_a_look and before.is_open and self._latest is this:
                self._latest = before

    def _use_up(self, start: Position, pending: Position) -> None:
        if self._next is pending:  # Else `set_epoch` or `load_state_dict` has spoken since.
            self._next = self._feed.start_of(start.epoch + 1, start.division.ranks)
            self._is_restored = self._is_pinned = False

    # State

    @cached_property
    def _data_settings(self) -> dict[str, Any]:
        return self._feed.settings()

    def _settings(self) -> dict[str, Any]:
        return self._data_settings | self._feed.layout.settings() | {"shuffle": self._shuffle}

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was taken. It is small, JSON-safe and the same on all ranks."""
        return self._latest.position.to_state(self._settings())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `for` go on from a saved place, on any number of ranks."""
        self._move_to(Position.from_state(state, self._settings(), len(self._data.datasets)), restored=True)

    def restore_order(self, outputs: Any) -> Any:
        """One output for each line of the latest epoch, in the dataset's order and without filler.

        `outputs` is a list, array or tensor with the steps one after another, and in each step the ranks.
        """
        feed, ranks, latest = self._feed, self.world_size, self._latest.start
        start = feed.start_of(latest.epoch, latest.division.ranks)
        rows = feed.rows_by_line(start.among(ranks) if feed.layout.depends_on_ranks else start, ranks)
        if len(outputs) != len(rows):
            raise UsageError(
                f"the epoch has {len(rows):,} lines on its {ranks} rank(s), not {len(outputs):,}"
            )
        order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
        return [outputs[line] for line in order] if isinstance(outputs, list | tuple) else outputs[order]

    def __getstate__(self) -> dict[str, Any]:
        latest = _Pass(self._latest.position)
        latest.is_open = False
        return vars(self) | {"_last_ranks": self._ranks, "_latest": latest, "_feeds": {}}


def _checked_ranks(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if world_size is None or (rank is None and world_size != 1):
        raise UsageError("rank= and world_size= go together; without both, the running process group decides")
    ranks = check_count("rank", rank or 0, least=0), check_count("world_size", world_size, least=1)
    if ranks[0] >= ranks[1]:
        raise UsageError(f"rank={rank} is not among the {world_size} ranks, which count from 0")
    return ranks

"""`Loader`: its options, and which epoch comes next."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from textfeed.batching.batch import Batch
from textfeed.batching.frameworks import Framework, check_framework
from textfeed.batching.pytree import register_with_jax
from textfeed.batching.task import Columns, Task
from textfeed.dataset import Dataset
from textfeed.encoding.feature import quoted
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.loading.feed import Feed, prefetched
from textfeed.loading.mix import Mix
from textfeed.loading.passes import NextPass, Pass
from textfeed.loading.position import Position
from textfeed.loading.ranks import Ranks, checked_ranks, group_ranks, launcher_ranks
from textfeed.loading.tf_data import Keys, tf_dataset
from textfeed.loading.torch_data import WorkerLink, refuse_accelerate, register_with_torch
from textfeed.planning.order import Shuffle
from textfeed.planning.stream import Proportions
from textfeed.planning.window import PLAN_VERSION, Batching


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
        self.task = task or Columns()
        (self._size,) = given
        self._shuffle = check_choice("shuffle", shuffle, (False, True, "full"))
        self._seed = check_count("seed", seed, least=0)
        self._pad_left = check_choice("pad_side", pad_side, ("left", "right")) == "left"
        self._shape = Batching.checked(bool(shuffle), bucket, pad_to_multiple, drop_last)
        self._given_ranks = checked_ranks(rank, world_size)
        self._last_ranks = (0, 1)
        self.framework = to
        self._prefetch = prefetch
        self._feeds: dict[tuple[int, int], Feed] = {}
        self._lengths: dict[tuple[Position, int], int] = {}
        self._link: WorkerLink[NextPass] = WorkerLink(4096 + 32 * len(self._data.datasets))
        self._move_to(NextPass(self._feed_of(PLAN_VERSION).start_of(0, 1)))

    @property
    def num_rows(self) -> int:
        """The rows of all its datasets."""
        return sum(map(len, self._data.datasets))

    # Ranks

    @property
    def _ranks(self) -> Ranks:
        # Looked up anew, as the group may start after the loader is made; a spawned worker has none.
        known = self._given_ranks or group_ranks()
        self._last_ranks = known or (self._last_ranks if self._link.worker else launcher_ranks())
        return self._last_ranks

    @property
    def rank(self) -> int:
        return self._ranks[0]

    @property
    def world_size(self) -> int:
        return self._ranks[1]

    @property
    def _feed(self) -> Feed:
        return self._feed_of(self._next.position.version)

    def _feed_of(self, version: int) -> Feed:
        (option, size), ranks = self._size, self.world_size
        if (ranks, version) not in self._feeds:
            if option == "global_batch_size" and size % ranks:
                raise UsageError(f"global_batch_size={size} does not divide among {ranks} ranks")
            batching = self._shape.sized(
                option == "max_tokens", size if option == "global_batch_size" else size * ranks, ranks
            )
            batching = dataclasses.replace(batching, version=version)
            self._feeds[ranks, version] = Feed(
                self._data, self.task, batching, self._shuffle, self._seed, self._pad_left
            )
        return self._feeds[ranks, version]

    # Epochs

    def _move_to(self, place: NextPass) -> None:
        self._latest = Pass(place.position, is_open=False)
        self._used: Position | None = None  # Where the latest pass began that was more than a look.
        self._set_next(place)

    def _set_next(self, place: NextPass) -> None:
        self._next = place
        self._link.tell(place)

    def _beginning(self, epoch: int) -> Position:
        return self._feed.start_of(epoch, self._next.position.division.ranks)

    def _start(self) -> Position:
        position = self._next.position
        if position.cursor is None and not self._next.is_asked_for:
            position = self._beginning(position.epoch + 1)
        return position.among(self.world_size) if self._feed.layout.depends_on_ranks else position

    @property
    def _current(self) -> Position:
        return self._latest.start if self._latest.is_open else self._start()

    @property
    def epoch(self) -> int:
        """The epoch that is running, or else the one that the next `for` runs."""
        return self._current.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next `for` run this epoch. An epoch that was just restored goes on where it was."""
        epoch = check_count("epoch", epoch, least=0)
        if self._next.is_restored and epoch == self._next.position.epoch:
            self._set_next(dataclasses.replace(self._next, is_asked_for=True))
        else:
            self._move_to(NextPass(self._beginning(epoch), is_asked_for=True))

    def at_epoch(self, epoch: int) -> Loader:
        """Another loader like this one, at the beginning of `epoch`."""
        other = copy.copy(self)
        other._move_to(NextPass(self._beginning(check_count("epoch", epoch, least=0))))
        return other

    def __len__(self) -> int:
        """The steps in the whole of `epoch`. With a token budget or packing, this plans all of it."""
        start, feed = self._current, self._feed
        # Under a token budget, the steps that are done may have been cut for other ranks.
        if not feed.layout.depends_on_ranks:
            start = feed.start_of(start.epoch, 1)
        if (key := (start, self.world_size)) not in self._lengths:
            self._lengths[key] = start.step - start.within + feed.steps(start)
        return self._lengths[key]

    def __iter__(self) -> Iterator[Batch]:
        return self._iterate(self.framework)

    def _iterate(self, to: str) -> Iterator[Batch]:
        register_with_torch(Loader)
        register_with_jax()
        if worker := self._link.worker:
            return self._iterate_in_worker(*worker, to)
        self._link.tell(self._next)  # From here on it is this loader that counts, not its workers.
        return self._run(self._start(), self._next, 0, 1, to)

    def _iterate_in_worker(self, worker: int, workers: int, to: str) -> Iterator[Batch]:
        if to not in ("numpy", "torch"):
            raise UsageError(f'a DataLoader\'s workers need a Loader with to="torch" or "numpy", not {to!r}')
        self._next = self._link.hear()
        start = self._start()
        may_repeat = start.first_step is not None or not (self._shuffle or start.step)
        if start.first_step is None:
            start = dataclasses.replace(start, first_step=start.step)
        self._latest = Pass(start, is_open=False)
        batches = self._run(start, None, worker, workers, to)
        return batches if worker else self._link.reported(batches, may_repeat)

    def _run(
        self, start: Position, pending: NextPass | None, worker: int, workers: int, to: str
    ) -> Iterator[Batch]:
        makers = self._feed.groups(start, *self._ranks, worker, workers, to, ahead=self._prefetch)
        this, before = Pass(start, is_open=True), self._latest
        is_a_look = True
        try:
            for group in prefetched(makers) if self._prefetch else (make() for make in makers):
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

    def _use_up(self, start: Position, pending: NextPass | None) -> None:
        self._used = start
        if self._next is pending:  # Else `set_epoch` or `load_state_dict` has spoken since.
            self._set_next(NextPass(self._feed.start_of(start.epoch + 1, start.division.ranks)))

    # State

    def _settings(self, version: int) -> dict[str, Any]:
        return self._feed_of(version).settings | {"shuffle": self._shuffle}

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was taken. It is small, JSON-safe and the same on all ranks."""
        if self._link.is_with_workers:
            raise UsageError(
                "a DataLoader's workers make the batches, so this Loader cannot know how many were taken. "
                "Save the state of torchdata's StatefulDataLoader instead, or iterate without workers"
            )
        position = self._latest.position
        return position.to_state(self._settings(position.version))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `for` go on from a saved place, on any number of ranks."""
        position = Position.from_state(state, self._settings, len(self._data.datasets))
        # A StatefulDataLoader loads its state only when the loop begins, after the loop's `set_epoch`.
        is_asked_for = self._next.is_asked_for and self._next.position.epoch == position.epoch
        self._move_to(NextPass(position, True, is_asked_for or self._link.worker is not None))

    def restore_order(self, outputs: Any) -> Any:
        """One output for each line of the latest epoch, in the dataset's order and without filler.

        `outputs` is a list, array or tensor with the steps one after another, and in each step the ranks.
        """
        feed, ranks, latest = self._feed, self.world_size, self._used or self._latest.start
        start = feed.start_of(latest.epoch, latest.division.ranks)
        rows = feed.rows_by_line(start.among(ranks) if feed.layout.depends_on_ranks else start, ranks)
        if len(outputs) != len(rows):
            raise UsageError(
                f"the epoch has {len(rows):,} lines on its {ranks} rank(s), not {len(outputs):,}"
            )
        order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
        return [outputs[line] for line in order] if isinstance(outputs, list | tuple) else outputs[order]

    def __getstate__(self) -> dict[str, Any]:
        latest, link = Pass(self._latest.position, is_open=False), self._link.for_copy()
        return vars(self) | {"_last_ranks": self._ranks, "_latest": latest, "_feeds": {}, "_link": link}

    # Frameworks

    @property  # type: ignore[misc]
    def __class__(self) -> type[Loader]:
        # `isinstance` reads this, so a DataLoader finds an IterableDataset whenever torch was imported.
        refuse_accelerate()
        register_with_torch(Loader)
        self._link.open()
        return type(self)

    def to_tf_dataset(
        self, inputs: Keys | None = None, targets: Keys | None = None, *, weights: bool = True
    ) -> Any:
        """A `tf.data.Dataset` of `(inputs, targets, weights)`. A pass over it runs the next epoch."""
        first = next(self.at_epoch(self.epoch)._iterate("numpy"), None)
        if first is None:
            raise UsageError("the loader has no batch to take a signature from")
        return tf_dataset(
            self._feed, partial(self._iterate, "numpy"), self._go_on_later, first=first, steps=len(self),
            inputs=inputs, targets=targets, weights=weights, pad_left=self._pad_left,
        )  # fmt: skip

    def _go_on_later(self) -> None:
        position = self._latest.position
        self._set_next(NextPass(position, is_restored=position.cursor is not None))

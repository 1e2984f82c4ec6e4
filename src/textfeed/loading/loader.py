"""`Loader`: its options, and which epoch comes next."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from textfeed.batching.batch import Batch
from textfeed.batching.frameworks import Framework, check_framework
from textfeed.batching.pytree import register_with_jax
from textfeed.batching.task import Columns, Task, VectorizedTask
from textfeed.batching.user_code import Transform, UserTask, check_transform
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, check_choice, check_count, show
from textfeed.loading.dates import dates_of, on_dates
from textfeed.loading.feed import Feed, Group, prefetched
from textfeed.loading.frameworks.lightning import Loop, calling_loop
from textfeed.loading.frameworks.torch_data import DataLoaderPass, WorkerLink
from textfeed.loading.frameworks.torch_hooks import install_torch_hooks
from textfeed.loading.mix import Mix
from textfeed.loading.passes import Passes
from textfeed.loading.position import NextPass, Position, reading_state
from textfeed.loading.ranks import Ranks, checked_ranks, group_ranks, join_tpu_pod, launcher_ranks
from textfeed.loading.ready_ids import with_ready_ids
from textfeed.planning.order import Shuffle
from textfeed.planning.stream import Proportions
from textfeed.planning.window import Batching

if TYPE_CHECKING:
    from textfeed.loading.consumed import Consumed
    from textfeed.loading.frameworks.tf_data import Keys
    from textfeed.loading.replay import UnusedByWindow


class Loader:
    """Batches of a dataset or a mix. Each `for` loop over it runs one epoch.

    Every batch follows from the data, these settings, the seed and the position. So a run resumes exactly
    from `state_dict()`, on any number of ranks. Give exactly one of `batch_size`, `global_batch_size` and
    `max_tokens`.

    Args:
        data: An encoded `Dataset`, or several of them from `mix`.
        batch_size: The number of rows in each rank's batch.
        global_batch_size: The number of rows in a step, over all ranks. It must divide among them.
        max_tokens: A token budget for each rank: the most that rows × padded length may be, summed over the
            text columns.
        shuffle: Whether each epoch has a new order. Very large datasets are shuffled block by block, to keep
            reads close together; `"full"` shuffles single rows whatever the size.
        seed: The seed of the order, of masks, and of the `rng` of a task or transform.
        bucket: `True` batches rows of similar length, to save padding. A list such as `[128, 256, 512]`
            also pads each batch to one of these lengths.
        pad_to_multiple: Rounds each batch's length up to a multiple of this.
        pad_side: The side on which rows are padded, `"right"` or `"left"`. By default that is the right,
            except with the task `Prompts`.
        drop_last: Whether to leave out an epoch's last batch if it is short.
        rank: This process's number, from 0. By default, that in the running process group.
        world_size: The number of processes that share each step. It goes together with `rank`.
        task: What a batch is made of: one of `textfeed.tasks`, or your own `Task`. Without one, a batch has
            every column under its own name.
        keep: Columns to add to the task's batches, such as ids or weights. Each has one value for each entry
            of `batch.rows`.
        transform: A function `(batch, rng)` that returns the changed batch. It gets NumPy arrays, whatever
            `to` is, and a `numpy.random.Generator` that follows from the seed, the epoch, the step and the
            rank. Its result must depend on nothing else.
        to: The kind of arrays: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`.
        prefetch: Whether two threads prepare the next batches while this one is used.
        allow_changes: Whether textfeed's `Trainer` and Lightning may resume this loader from a checkpoint
            with other settings, as `continue_from` does.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text(), label=textfeed.Label())
        loader = textfeed.Loader(train, batch_size=8, shuffle=True, bucket=True)
        for batch in loader:
            print(batch["text"].shape, batch["label"])
        ```
    """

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
        pad_side: Literal["left", "right"] | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        task: Task | None = None,
        keep: Sequence[str] = (),
        transform: Transform | None = None,
        to: Framework = "numpy",
        prefetch: bool = True,
        allow_changes: bool = False,
    ) -> None:
        if not isinstance(data, Dataset | Mix):
            raise UsageError(f"a Loader takes a Dataset or a mix, not {show(data)}")
        if not isinstance(task, Task | None):
            raise UsageError(
                f"task= takes an instance of textfeed.tasks.Task, such as CausalLM(), not {show(task)}"
            )
        check_transform(transform)
        self.keep = (keep,) if isinstance(keep, str) else tuple(keep or ())
        if self.keep and task is None:
            raise UsageError("without a task, a batch has every column, so keep= does nothing")
        sizes = {"batch_size": batch_size, "global_batch_size": global_batch_size, "max_tokens": max_tokens}
        given = [
            (option, check_count(option, size, least=1)) for option, size in sizes.items() if size is not None
        ]
        if len(given) != 1:
            raise UsageError("a Loader needs exactly one of batch_size=, global_batch_size= and max_tokens=")
        check_framework(to)
        self._data = data if isinstance(data, Mix) else Mix(("data",), (data,), Proportions())
        self.task = Columns() if task is None else task
        self._task = self.task if isinstance(self.task, VectorizedTask) else UserTask(self.task)
        self._data = with_ready_ids(self._data, self._task.text_columns, self.keep)
        self._transform = transform
        (self._size,) = given
        self._shuffle = check_choice("shuffle", shuffle, (False, True, "full"))
        self._seed = check_count("seed", seed, least=0)
        self._pad_left = check_choice("pad_side", pad_side, ("left", "right", None)) == "left"
        if self._task.must_pad_left:
            if pad_side == "right":
                raise UsageError(f'{self._task.name} cannot be padded with pad_side="right"')
            self._pad_left = True
        self._shape = Batching.checked(bool(shuffle), bucket, pad_to_multiple, drop_last)
        self._given_ranks = checked_ranks(rank, world_size)
        self._last_ranks = (0, 1)
        self.framework = to
        self._prefetch = prefetch
        self._feeds: dict[tuple[int, int, tuple[str, ...], str], Feed] = {}
        self.allow_changes = bool(allow_changes)
        self._accumulation = 1  # A trainer's batches in each update.
        self._removed: tuple[Dataset, ...] = ()
        self._lengths: dict[tuple[Position, int], int] = {}
        self._dated: dict[tuple[str, ...], Mix] = {}
        self._leads_lightning = False
        self._for_lightning: NextPass | None = None
        run = Position(0, None, dates=dates_of(self._data))
        self._after_look = run, run
        self._passes = Passes(NextPass(run), WorkerLink(len(self._data.datasets)))
        self._passes.move_to(NextPass(run.at(0, self._feed.layout.stream.start)))
        if self.num_dropped:
            counts = f"{self.num_dropped:,} of {self.num_rows + self.num_dropped:,} rows"
            warnings.warn(f"{counts} do not fit the task's seq_length, and are left out", stacklevel=2)

    @property
    def num_rows(self) -> int:
        """The rows of all its datasets, without the dropped ones."""
        return sum(map(len, self._data.datasets)) - self.num_dropped

    @property
    def num_dropped(self) -> int:
        """The rows that no batch has because they are too long, as with a task's `overflow="drop"`."""
        return self._feed.num_dropped

    # Ranks

    @property
    def _ranks(self) -> Ranks:
        # Looked up anew, as the group may start after the loader is made; a spawned worker has none.
        known = self._given_ranks or group_ranks()
        self._last_ranks = known or (self._last_ranks if self._passes.link.worker else launcher_ranks())
        return self._last_ranks

    def _settle_ranks(self) -> None:
        """Call this where a group that starts later would come too late."""
        if not (self._given_ranks or self._passes.link.worker):
            join_tpu_pod(self.framework)

    @property
    def rank(self) -> int:
        """This process's number among the ranks."""
        return self._ranks[0]

    @property
    def world_size(self) -> int:
        """The number of ranks."""
        return self._ranks[1]

    # Plans

    @property
    def _feed(self) -> Feed:
        return self._feed_of(self._passes.next.position)

    def _key_of(self, run: Position) -> tuple[int, int, tuple[str, ...], str]:
        return self.world_size, run.version, run.dates, run.history

    def _feed_of(self, run: Position) -> Feed:
        if (key := self._key_of(run)) not in self._feeds:
            self._feeds[key] = self._changed_feed(run, {}) if run.history else self._new_feed(run)
        return self._feeds[key]

    def _changed_feed(self, run: Position, unused: UnusedByWindow) -> Feed:
        from textfeed.loading.history import History
        from textfeed.loading.replay import Replay

        history = History.unpacked(run.history)
        feed = self._feed_of(run.unchanged) if history.parts == 1 else self._new_feed(run, history.parts)
        if not (stage := history.stage):
            return feed
        return Replay(history, feed, self._task, stage.numbers, self._removed, unused).continued(feed, stage)

    def _new_feed(self, run: Position, parts: int = 1) -> Feed:
        (option, size), ranks = self._size, self.world_size
        if option == "global_batch_size" and size % ranks:
            raise UsageError(f"global_batch_size={size} does not divide among {ranks} ranks")
        whole = size * parts * (1 if option == "global_batch_size" else ranks)
        batching = self._shape.sized(option == "max_tokens", whole, ranks)
        batching = dataclasses.replace(batching, version=run.version)
        if run.dates and run.dates not in self._dated:
            self._dated[run.dates] = on_dates(self._data, run.dates)
        data, order = self._dated.get(run.dates, self._data), (self._shuffle, self._seed)
        feed = Feed(data, self._task, batching, *order, self._pad_left, self.keep, self._transform)
        feed.parts = parts
        return feed

    def _resize(self, global_batch_size: int) -> None:
        self._size, self._feeds, self._lengths = ("global_batch_size", global_batch_size), {}, {}

    # Epochs

    def _beginning(self, epoch: int, run: Position | None = None) -> Position:
        run = run or self._passes.next.position
        return self._feed_of(run).beginning(run, epoch)

    def _start(self) -> Position:
        place = self._passes.next
        position, feed = place.position, self._feed_of(place.position)
        if look := self._passes.walked:
            if self._after_look[0] != look:
                self._after_look = look, feed.after_look(look)
            position = self._after_look[1]
        elif position.cursor is None and not place.is_asked_for:
            position = self._beginning(position.epoch + position.skipped + 1)
        position = feed.suited(position)
        return position if look else feed.turned(position, self._passes.turn)

    @property
    def epoch(self) -> int:
        """The epoch that is running, or else the one that the next `for` runs."""
        return (self._passes.running or self._start()).epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `for` loop run this epoch. An epoch that was just restored continues where it was.

        Args:
            epoch: The epoch's number, from 0.
        """
        epoch, place = check_count("epoch", epoch, least=0), self._passes.next
        if place.is_restored and epoch == place.position.epoch:
            self._passes.set_next(place._replace(is_asked_for=True))
        else:
            self._passes.move_to(NextPass(self._beginning(epoch), is_asked_for=True))

    def at_epoch(self, epoch: int) -> Loader:
        """Returns an independent copy of this loader, at the beginning of an epoch.

        Args:
            epoch: The epoch's number, from 0.
        """
        other = copy.copy(self)
        other._passes.move_to(NextPass(self._beginning(check_count("epoch", epoch, least=0))))
        return other

    def __len__(self) -> int:
        """The steps in the whole of `epoch`. With a token budget or packing, this plans all of it."""
        self._settle_ranks()
        loop, start = self._lightning_loop(), self._passes.running or self._start()
        if loop and loop.epoch < self._feed_of(start).layout.stream.first_epoch:
            return max(self._passes.next.position.step, 1)
        if loop and start.epoch != loop.epoch:
            start = self._beginning(loop.epoch)
        feed = self._feed_of(start)
        if start.epoch < feed.layout.stream.first_epoch:
            return start.step
        if not (feed.may_be_recut and start.step):
            start = feed.beginning(start, start.epoch)
        if (key := (start, self.world_size)) not in self._lengths:
            self._lengths[key] = start.step - start.within + feed.steps(start)
        return self._lengths[key]

    def __iter__(self) -> Iterator[Batch]:
        return self._iterate(self.framework)

    def _iterate(self, to: str) -> Iterator[Batch]:
        register_with_jax()
        self._settle_ranks()
        if not (worker := self._passes.link.worker):
            self._follow_lightning()
            return self._passes.run(self._start, partial(self._groups, 0, 1, to))
        if to not in ("numpy", "torch"):
            raise UsageError(f'a DataLoader\'s workers need a Loader with to="torch" or "numpy", not {to!r}')
        return self._passes.run_in_worker(self._start, partial(self._groups, *worker, to))

    def _groups(self, worker: int, workers: int, to: str, start: Position) -> Iterator[Group]:
        makers = self._feed_of(start).groups(start, *self._ranks, worker, workers, to, ahead=self._prefetch)
        return prefetched(makers) if self._prefetch else (make() for make in makers)

    # State

    def _settings(self, run: Position) -> dict[str, Any]:
        return self._feed_of(run.unchanged).settings | {"shuffle": self._shuffle}

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch taken. It is small, fits JSON, and is the same on all ranks."""
        position = self._passes.position(self._start)
        state = position.to_state(self._settings(position))
        if self._accumulation > 1:
            state["accumulation"] = self._accumulation
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `for` loop continue from a saved position, on any number of ranks.

        Args:
            state: What `state_dict` returned.

        Raises:
            UsageError: The state is from other data or other settings. The message names the difference.
        """
        with self._naming_chat_version():
            self._restore(Position.from_state(state, self._settings, len(self._data.datasets)))

    @contextlib.contextmanager
    def _naming_chat_version(self) -> Iterator[None]:
        try:
            yield
        except UsageError as refusal:
            kinds = {each.kind for data in self._data.datasets for each in data.features.values()}
            if "Conversations" in kinds and (
                "content changed" in str(refusal) or "other ids" in str(refusal)
            ):
                raise UsageError(
                    f"{refusal}. If the run began with textfeed 0.1.0, which masked conversations "
                    "differently, encode them with Text(chat_version=1)"
                ) from None
            raise

    def _restore(self, position: Position) -> None:
        place = self._passes.next
        self._feed_of(position)  # Refuses a damaged history now.
        # A StatefulDataLoader loads its state only when the loop begins, after the loop's `set_epoch`.
        is_asked_for = place.is_asked_for and place.position.epoch == position.epoch
        self._passes.move_to(NextPass(position, True, is_asked_for or self._passes.link.worker is not None))

    def continue_from(self, state: Mapping[str, Any], *, removed: Sequence[Dataset] = ()) -> list[str]:
        """Makes the next `for` loop go on from the state of a loader with other settings.

        The sources, weights, batch size, lengths, bucketing, packing and ranks may differ. Each source goes
        on in its pass, and no row or token is repeated or lost.

        Args:
            state: What `state_dict` returned, on a Loader or on a `StatefulDataLoader` around one.
            removed: Datasets that were in the run and are not in this loader. They are needed only if they
                are neither in the cache nor saved beside this loader's data, which the error then says.

        Returns:
            What changed, in words.

        Raises:
            UsageError: The run cannot go on exactly after this change. The message says why.

        Example:
            ```python
            train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
            loader = textfeed.Loader(train, 4, shuffle=True)
            loader.skip(2)
            larger = textfeed.Loader(train, 6, shuffle=True, bucket=True)
            print(larger.continue_from(loader.state_dict()))
            ```
        """
        from textfeed.loading.continuing import Change
        from textfeed.loading.frameworks.stateful_states import loader_state_in

        state = loader_state_in(state)
        if not isinstance(removed, list | tuple) or not all(isinstance(each, Dataset) for each in removed):
            raise UsageError(f"removed= is a list of datasets, not {show(removed)}")
        self._removed += tuple(removed)
        with self._naming_chat_version(), reading_state(state, "continue_from"):
            change = Change(state, self._data, self._task, self._feed_of, self._removed)
            position, changes = change.made()
        if position.history:
            self._feeds[self._key_of(position)] = self._changed_feed(position, change.unused)
        self._restore(position)
        return changes

    def skip(self, steps: int) -> None:
        """Passes over the next batches without gathering them, also inside a `for` loop and across epochs.

        Args:
            steps: How many. They count as done, in `state_dict` and in `consumed`.

        Example:
            ```python
            train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
            loader = textfeed.Loader(train, 4)
            loader.skip(2)
            assert next(iter(loader)).rows.tolist() == [8, 9, 10, 11]
            ```
        """
        if steps := check_count("steps", steps, least=0):
            self._passes.skip(self._start, lambda here: self._at_step(here, here.step + steps))

    def _at_step(self, here: Position, step: int) -> Position:
        feed = self._feed_of(here)
        return feed.at_step(feed.suited(here), step)

    def batch_at(self, state: Mapping[str, Any], step: int) -> Batch:
        """Returns this rank's batch at a step of a saved run. The loader stays where it is.

        Args:
            state: What `state_dict` returned, in a loader with the same settings.
            step: The step's number in the state's epoch, from 0. `state["step"]` is the first after the
                state, and numbers beyond the epoch go on into the next.

        Example:
            ```python
            train = textfeed.read("train.jsonl").encode(text=textfeed.Text())
            loader = textfeed.Loader(train, 4, shuffle=True)
            batch = loader.batch_at(loader.state_dict(), 2)
            print(loader.rows_of(batch))
            ```
        """
        here = Position.from_state(state, self._settings, len(self._data.datasets))
        here, feed = dataclasses.replace(here, first_step=None), self._feed_of(here)
        if check_count("step", step, least=0) < here.step:
            is_earlier = here.epoch < feed.layout.stream.first_epoch
            if feed.may_be_recut or is_earlier or step < feed.beginning(here, here.epoch).step:
                raise UsageError(
                    f"the state does not tell how step {step:,} was made; use one from before it"
                )
            here = feed.beginning(here, here.epoch)
        here = self._at_step(here, step)
        here = here if here.cursor else feed.beginning(here, here.epoch + here.skipped + 1)
        for make in feed.groups(feed.suited(here), *self._ranks, 0, 1, self.framework):
            return next(iter(make().batches))
        raise UsageError("the loader has no batches")

    def rows_of(self, batch: Batch) -> dict[str, Dataset]:
        """Returns a batch's rows, as a dataset for each source that has any.

        Args:
            batch: One of this loader's batches. A loader without a mix has one source, `"data"`.
        """
        found = {}
        for number, (name, dataset) in enumerate(
            zip(self._data.names, self._feed.data.datasets, strict=True)
        ):
            rows = batch.rows[(batch.rows >= 0) & (batch.sources == number)]
            if len(rows):
                found[name] = dataset[list(dict.fromkeys(rows.tolist()))]
        return found

    @property
    def consumed(self) -> dict[str, Consumed]:
        """Each source's rows, tokens and passes so far, by name. It is the same on all ranks."""
        from textfeed.loading.consumed import consumed_at
        from textfeed.loading.history import History

        position = self._passes.position(self._start)
        history = History.unpacked(position.history)
        credits = [(0, 0)] * len(self._data.names)
        if history.stage:
            credits = [history.sources[number].credit for number in history.stage.numbers]
        return dict(
            zip(self._data.names, consumed_at(self._feed_of(position), position, credits), strict=True)
        )

    def restore_order(self, outputs: Any) -> Any:
        """Puts the outputs of the latest epoch back into the dataset's order, and drops those of filler.

        Args:
            outputs: A list, array or tensor with one entry for each line of each batch. The steps come one
                after another, and within a step the ranks do.

        Returns:
            The same kind of sequence, with one entry for each row of the dataset that was not dropped.
        """
        ranks, latest = self.world_size, self._passes.last_begun
        start = latest if latest.cursor and not latest.step else self._beginning(latest.epoch, latest)
        feed = self._feed_of(start)
        rows = feed.rows_by_line(feed.suited(start), ranks)
        if len(outputs) != len(rows):
            raise UsageError(
                f"the epoch has {len(rows):,} lines on its {ranks} rank(s), not {len(outputs):,}"
            )
        order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
        return [outputs[line] for line in order] if isinstance(outputs, list | tuple) else outputs[order]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_ranks": self._ranks, "_feeds": {}, "_passes": self._passes.for_copy()}

    # Frameworks

    def _hand_over(self, workers_pass: DataLoaderPass) -> None:
        """Tells a `DataLoader`'s workers where to begin."""
        if not self._passes.link.worker:
            self._follow_lightning()
            self._passes.hand_over(self._start, workers_pass)

    def _lightning_loop(self) -> Loop | None:
        """The loop of Lightning that is calling, unless the user has restored this loader in its place."""
        if self._passes.link.worker or not (loop := calling_loop()):
            return None
        loop.mend_counts()
        loop.hand_state_to(self)
        self._accumulation = loop.trainer.accumulate_grad_batches if loop.is_training else self._accumulation
        if self._passes.next.position.history or self._feed.known_steps(0) is None:
            loop.ask_for_each_length()
        self._leads_lightning |= self._passes.next.is_restored and not loop.has_checkpoint
        return None if self._leads_lightning else loop

    def _follow_lightning(self) -> None:
        if loop := self._lightning_loop():
            (epoch, step), place = loop.progress, self._passes.next
            # Keep a restored state: after a change of ranks under a token budget, the step is not enough.
            if not (place.is_restored and (place.position.epoch, place.position.step) == (epoch, step)):
                position = self._feed.suited(place.position.at(epoch, None))
                if step is not None:
                    position = self._feed.at_step(self._beginning(epoch), step)
                self._for_lightning = NextPass(position, is_asked_for=True)
                self._passes.move_to(self._for_lightning)
        elif (place := self._passes.next) is self._for_lightning and place.position.cursor is None:
            # A hook's look at a finished epoch would raise StopIteration, which silently ends `fit`.
            self._passes.set_next(NextPass(place.position))

    def to_tf_dataset(
        self, inputs: Keys | None = None, targets: Keys | None = None, *, weights: bool = True
    ) -> Any:
        """Returns a `tf.data.Dataset` of `(x, y, weights)` for Keras. Each pass over it runs the next epoch.

        Args:
            inputs: The key that gives `x`, or a list of keys for a dict. By default, all but the targets.
            targets: The same for `y`. By default, the task's labels. Without any, an element is `x` alone.
            weights: Whether to add sample weights, which are 0 for filler, padding and unlabelled rows.
        """
        from textfeed.loading.frameworks.tf_data import tf_dataset

        first = next(self.at_epoch(self.epoch)._iterate("numpy"), None)
        if first is None:
            raise UsageError("the loader has no batch to take a signature from")
        return tf_dataset(
            self._feed, partial(self._iterate, "numpy"), self._passes.stop_pass_here, first=first,
            steps=len(self), inputs=inputs, targets=targets, weights=weights, pad_left=self._pad_left,
        )  # fmt: skip


install_torch_hooks(Loader, Loader._hand_over)

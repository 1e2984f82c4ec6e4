"""What a loader remembers of its iterators: where the latest is, and where the next begins.

A pass is one iterator over the loader. A look is a pass that is dropped after its first batch, as in
`next(iter(loader))`. A look does not use up an epoch. docs/loader.md has the rules.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from textfeed.batching.batch import Batch
from textfeed.errors import UsageError
from textfeed.loading.callers import Stack, is_in_loop, stack
from textfeed.loading.feed import Group
from textfeed.loading.frameworks.torch_data import DataLoaderPass, WorkerLink
from textfeed.loading.position import NextPass, Position

# After more consecutive looks than this, assume a training loop that calls `next(iter(loader))` at each step.
_FREE_LOOKS = 2


class Pass:
    """The progress of one iterator.

    `moves` counts the calls of `set_epoch` and `load_state_dict` before it began. After a further such call,
    this pass no longer decides which epoch comes next.
    """

    def __init__(self, start: Position, moves: int = -1, watch: DataLoaderPass | None = None) -> None:
        self.start = start
        self.moves = moves
        self.watch = watch  # Set if a DataLoader's workers make its batches.
        self.around: tuple[int, ...] = ()  # The loader's `_progress()` when it began.
        self.asked: Stack = {}  # The call stack that asked for its latest group.
        self.group: Group | None = None
        self.taken = 0
        self.looked = 0  # The number of its steps at which a look was taken.
        self.is_open = self.is_used = False
        self.jump: Position | None = None  # Where it is to go on, after `skip`.

    @property
    def position(self) -> Position:
        return self.jump or (self.start if self.group is None else self.group.position_after(self.taken))

    @property
    def given(self) -> int:
        return self.watch.wanted if self.watch else self.position.step - self.start.step

    def surrounds(self, inner: Pass) -> bool:
        """Whether `inner` begins inside this pass's loop. Taking one sample before each epoch is no loop."""
        epochs = inner.start.epoch - self.start.epoch
        return self.is_open and is_in_loop(self.asked, any_loop=self.given > epochs + 1)


class Passes:
    """A pass uses up its epoch. A look does not, but many looks in succession step through the batches."""

    def __init__(self, place: NextPass, link: WorkerLink) -> None:
        self.link = link
        self._moves = self._uses = 0
        self._look: Pass | None = None
        self._looks = 0
        self._watched: list[Pass] = []
        self.move_to(place)

    def move_to(self, place: NextPass) -> None:
        self._latest = Pass(place.position)
        self._used: Position | None = None
        self.set_next(place)

    def set_next(self, place: NextPass) -> None:
        self._moves += 1
        self._next = place
        self._watched.clear()
        self.link.tell(place)

    def stop_pass_here(self) -> None:
        """Make the next pass begin after the batch that was just given, even if that was this one's first."""
        self._use_up(self._latest)
        position = self._latest.position
        self.set_next(NextPass(position, is_restored=position.cursor is not None))

    def skip(self, start: Callable[[], Position], ahead: Callable[[Position], Position]) -> None:
        """Moves the pass that is under way, or else the next one."""
        here, latest = self.position(start), self._latest
        if latest.is_open and latest.moves == self._moves:
            self._use_up(latest)
            latest.jump = ahead(here)
            if latest.jump.epoch != here.epoch:
                self.set_next(NextPass(latest.jump, is_restored=True))
        else:
            self.move_to(NextPass(ahead(start()), is_restored=True))

    def for_copy(self) -> Passes:
        self._catch_up()
        other = object.__new__(Passes)
        vars(other).update(vars(self), _latest=Pass(self._latest.position), _watched=[], _look=None)
        other.link = self.link.for_copy(self._next)
        return other

    # Where things stand

    @property
    def next(self) -> NextPass:
        self._catch_up()
        return self._next

    @property
    def walked(self) -> Position | None:
        """Where the latest look began, if looks are stepping through the batches and it came last."""
        self._catch_up()
        look = self._look
        if look and (self._looks > _FREE_LOOKS or (look.start.is_among_looks and not self._latest.is_open)):
            return look.start if look.around == self._progress() else None
        return None

    @property
    def turn(self) -> int:
        """Which batch a look shows, if a loop takes one at every step. It varies, so that the rows do."""
        latest = self._latest
        return latest.position.step if latest.is_open and latest.looked > _FREE_LOOKS else 0

    @property
    def running(self) -> Position | None:
        """Where the pass began that is under way."""
        self._catch_up()
        if self._latest.is_open:
            return self._latest.start
        report = self.link.report()
        if report and not report.is_finished and not self.link.watch:
            return report.position
        if self._watched:
            return report.position if report and report.is_restored else self._watched[-1].start
        return None

    @property
    def last_begun(self) -> Position:
        """Where the latest pass began that was more than a look."""
        self._catch_up()
        return self._used or self._latest.start

    def position(self, next_start: Callable[[], Position]) -> Position:
        """The position after the last batch that was taken."""
        self._catch_up()
        latest, watch = self._latest, self.link.watch
        if watch and watch.is_exhausted and not self._watched:
            return next_start()
        if self.link.report() or (not latest.is_open and any(each.given for each in self._watched)):
            raise UsageError(
                "a DataLoader's workers make the batches, so this Loader cannot know how many were taken. "
                "Save the state of torchdata's StatefulDataLoader instead, or iterate without workers"
            )
        if not latest.is_open and self.walked:
            return next_start()
        if latest.moves != self._moves:
            return latest.position
        used_up = self._next.position
        skipped = max(used_up.epoch + used_up.skipped - latest.start.epoch, 0)
        return dataclasses.replace(latest.position, skipped=skipped)

    def _progress(self) -> tuple[int, ...]:
        latest, watched = self._latest, (each.given for each in self._watched)
        return self._moves, self._uses, latest.position.step, latest.is_open, *watched

    # Passes in this process

    def run(
        self, start: Callable[[], Position], groups: Callable[[Position], Iterator[Group]]
    ) -> Iterator[Batch]:
        first, moves, uses = start(), self._moves, self._uses
        self.link.tell(self._next)  # From here on this process counts the steps, not workers.

        def begin() -> Pass:
            # The previous look may have been dropped after this iterator was made, so ask again.
            return Pass(start() if (moves, uses) == (self._moves, self._uses) else first, moves)

        return self._batches(begin, groups)

    def _batches(
        self, begin: Callable[[], Pass], groups: Callable[[Position], Iterator[Group]]
    ) -> Iterator[Batch]:
        this, before = begin(), self._latest
        this.is_open, this.around, given_before = True, self._progress(), before.given
        is_inner = before.surrounds(this)
        try:
            coming = groups(this.start)
            while group := next(coming, None):
                this.asked = stack()
                for this.taken, batch in enumerate(group.batches, 1):
                    # Only now, as a user's transform may have raised.
                    this.group, this.jump, self._latest = group, None, this
                    yield batch
                    if jump := this.jump:
                        coming = groups(jump) if jump.epoch == this.start.epoch else iter(())
                        break
                self._use_up(this)  # The first group is one batch, and now a second is wanted.
            self._use_up(this)
        finally:
            this.is_open = False
            # An evaluation or a callback in mid-epoch does not displace the loop around it.
            is_nested = before.is_open and before.given == given_before >= (0 if is_inner else this.given)
            if self._latest is this and (is_nested or not this.is_used):
                self._latest = before
            if this.group and not this.is_used:
                self._note_look(this)

    def _use_up(self, this: Pass) -> None:
        if this.is_used:
            return
        this.is_used, self._used = True, this.start
        self._uses += 1
        if this.moves == self._moves and this.start.epoch >= self._next.position.epoch:
            self._next = NextPass(this.start.at_end())
            if not this.watch:
                self._watched.clear()
                self.link.tell(self._next)
            elif not self._latest.is_open:
                self._latest = Pass(self._next.position)

    def _note_look(self, this: Pass) -> None:
        is_another = self._look is not None and self._look.around == this.around
        self._look, self._looks = this, self._looks + 1 if is_another else 1
        self._latest.looked += not is_another

    # Passes of a DataLoader's workers

    def hand_over(self, start: Callable[[], Position], watch: DataLoaderPass) -> None:
        """In the parent, before the workers begin."""
        for each in self._watched:
            if each.watch:
                each.watch.end_for(watch)
        this = Pass(start(), self._moves, watch)
        this.around = self._progress()
        self._watched.append(this)
        self.link.tell(NextPass(this.start, is_asked_for=True), watch)

    def _catch_up(self) -> None:
        for each in list(self._watched):
            if each.given > 1:
                self._use_up(each)
            if each.watch and not each.watch.is_open:
                self._watched.remove(each)
                if each.given == 1:
                    self._note_look(each)
        # The workers' position counts if they restored a state, or if another dataset wraps the loader.
        report, watch = self.link.report(), self.link.watch
        if report and (report.is_restored or not watch):
            is_over = watch is not None and watch.was_restored_at_end
            is_asked_for = (
                is_over and self._next.is_asked_for and self._next.position.epoch == report.position.epoch
            )
            self._next, self._used = NextPass(report.position, is_over, is_asked_for), report.position
            if not self._latest.is_open:
                self._latest = Pass(report.position)

    def run_in_worker(
        self, start: Callable[[], Position], groups: Callable[[Position], Iterator[Group]]
    ) -> Iterator[Batch]:
        self._watched, self._look, self.link.watch = [], None, None  # These were the parent's.
        self._next = self.link.hear() or self._next
        first = start()
        if first.first_step is None:
            first = dataclasses.replace(first, first_step=first.step)
        self._latest, self._next = Pass(first), NextPass(first.at_end())
        return self.link.reported(first, self._batches(lambda: Pass(first), groups))

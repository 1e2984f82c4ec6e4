"""A loader inside a PyTorch `DataLoader`. Nothing here imports torch."""

from __future__ import annotations

import os
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any, NamedTuple

from textfeed.batching.batch import Batch
from textfeed.loading.position import NextPass, Position
from textfeed.planning.window import Division

# What the first worker writes into shared memory. There is a date for each source.
_NUMBER, _KEY, _AFTER, _EPOCH, _RANKS, _VERSION, _RESTORED, _FINISHED, _HISTORY, _DATES = range(10)
# Room for a state's history, which has about 200 bytes for each change whose window is still needed.
_HISTORY_BYTES = 1 << 17
_AS_TOLD = -1


def _torch_data() -> Any:
    return sys.modules.get("torch.utils.data")


class DataLoaderPass:
    """One pass of a DataLoader with workers, seen from the parent.

    Workers run ahead, so only the DataLoader's iterator knows how many batches the user has taken. A
    reference to it would keep its workers alive, so this holds only its attribute dict.
    """

    def __init__(self, iterator: Any, owner: Any) -> None:
        self._iterator: Callable[[], Any] = weakref.ref(iterator)
        self._owner = weakref.ref(owner)
        self._attributes, self._replaced = vars(iterator), id(owner._iterator)

    @property
    def wanted(self) -> int:
        """How many batches were asked for. It is exact for 0 and 1, which tells a look from a loop."""
        return int(max(self._attributes.get("_rcvd_idx", 0), self._attributes.get("_num_yielded", 0)))

    @property
    def is_exhausted(self) -> bool:
        attributes = self._attributes
        return bool(0 < attributes.get("_send_idx", 0) == attributes["_rcvd_idx"])

    @property
    def is_open(self) -> bool:
        return self._iterator() is not None and not self.is_exhausted and not self._is_dropped

    @property
    def _is_dropped(self) -> bool:
        """Only the DataLoader still has the iterator, as after a `break` out of persistent workers."""
        owner = self._owner()
        # torchdata may make the iterator for a state, and begin the pass with it later.
        if owner is None or getattr(owner, "_initial_iter_for_state_dict", False):
            return False
        return owner._iterator is self._iterator() and sys.getrefcount(self._iterator()) == 2

    @property
    def was_restored_at_end(self) -> bool:
        return bool(self._attributes.get("_finished")) and not self.is_exhausted

    def end_for(self, other: DataLoaderPass) -> None:
        """Some DataLoaders keep their iterator until the next pass, and may then use it again."""
        if id(self._iterator()) == other._replaced:
            self._iterator, self._attributes = lambda: None, dict(self._attributes)


class WorkerReport(NamedTuple):
    """The epoch that workers have begun, as the position at its end."""

    position: Position
    is_restored: bool
    is_finished: bool


class WorkerLink:
    """Tells the loader's copies in worker processes where to start, and learns which epoch they ran.

    Persistent workers are copied only once, so messages are numbered and go through shared memory. Inside
    another dataset, the loader does not see passes begin. Its workers then count them by themselves.
    """

    _message: NextPass

    def __init__(self, sources: int) -> None:
        self._sources = sources
        self._home = os.getpid()
        self._text: Any = None
        self._history: Any = None  # That of the first worker, which may have restored a state.
        self._marks: Any = [0] * (_DATES + sources)
        self._number = 0
        self._is_unread = self._is_own = False
        self._after = _AS_TOLD  # The last epoch that earlier workers ran since the message.
        self.watch: DataLoaderPass | None = None
        _links.add(self)

    @property
    def _is_home(self) -> bool:
        return self._home == os.getpid()

    @property
    def worker(self) -> tuple[int, int] | None:
        """In a DataLoader's worker: its number, and the number of workers."""
        if self._is_home or not (data := _torch_data()):
            return None
        info = data.get_worker_info()
        return info and (info.id, info.num_workers)

    def _reported_position(self, epoch: int) -> Position:
        marks = self._marks
        dates = tuple(date.fromordinal(day).isoformat() if day else "" for day in marks[_DATES:])
        division = Division(marks[_RANKS])
        history = (
            self._history[: marks[_HISTORY]].decode() if self._history else self._message.position.history
        )
        return Position(
            epoch,
            None,
            division=division,
            version=marks[_VERSION],
            dates=dates if any(dates) else (),
            history=history,
        )

    # In the parent

    def open(self) -> None:
        if not _torch_data() or (self._text is not None and self._is_home):
            return
        import multiprocessing

        if not multiprocessing.current_process().daemon:  # Workers are daemons, and can have no workers.
            self._home = os.getpid()
            self._text = multiprocessing.RawArray("c", 4096 + 64 * self._sources + _HISTORY_BYTES)
            self._history = multiprocessing.RawArray("c", _HISTORY_BYTES)
            self._marks = multiprocessing.RawArray("q", _DATES + self._sources)
            self._write()

    def tell(self, message: NextPass, watch: DataLoaderPass | None = None) -> None:
        self._message, self._is_unread, self._is_own, self.watch = message, True, bool(self.worker), watch
        if not self._is_own:
            self._number += 1
            self.open()
            self._write()

    def _write(self) -> None:
        if self._text is not None and self._is_home:
            self._text.raw = pickle.dumps((self._number, self._message))

    def report(self) -> WorkerReport | None:
        """What workers have done since the latest message."""
        marks = self._marks
        if not self._is_home or marks[_NUMBER] != self._number:
            return None
        return WorkerReport(
            self._reported_position(marks[_EPOCH]), bool(marks[_RESTORED]), bool(marks[_FINISHED])
        )

    # In a worker

    @property
    def _key(self) -> int:
        """The same in all workers that were started together."""
        info = _torch_data().get_worker_info()
        return hash((self._number, info.seed - info.id))

    def hear(self) -> NextPass | None:
        """The message that this copy has not read yet, or else a newer one from the parent, if any."""
        if not self._is_unread:
            if self._text is None or (latest := pickle.loads(self._text.raw))[0] == self._number:
                return None
            (self._number, self._message), self._is_own = latest, False
        self._is_unread = False
        # The first worker may be writing. It writes its key before these two, and `_AFTER` before that.
        epoch, number, key, after = (self._marks[mark] for mark in (_EPOCH, _NUMBER, _KEY, _AFTER))
        if self._is_own:
            self._after = _AS_TOLD
        else:
            self._after = after if key == self._key else epoch if number == self._number else _AS_TOLD
        return self._message if self._after == _AS_TOLD else NextPass(self._reported_position(self._after))

    def reported(self, start: Position, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The first worker reports the pass's start and end to the parent, unless a later pass has begun."""
        marks, number = self._marks, self._number
        if _torch_data().get_worker_info().id or marks[_NUMBER] > number:
            return batches
        marks[_RANKS], marks[_VERSION], marks[_RESTORED] = start.division.ranks, start.version, self._is_own
        for place, day in enumerate(start.dates, _DATES):
            marks[place] = date.fromisoformat(day).toordinal() if day else 0
        if self._history:
            self._history.raw, marks[_HISTORY] = start.history.encode(), len(start.history)
        marks[_FINISHED], marks[_AFTER], marks[_KEY] = False, self._after, self._key
        marks[_EPOCH], marks[_NUMBER] = start.epoch, number

        def to_the_end() -> Iterator[Batch]:
            yield from batches
            marks[_FINISHED] = marks[_NUMBER] == number

        return to_the_end()

    def for_copy(self, message: NextPass) -> WorkerLink:
        """A process that is being spawned shares this link. Any other copy of the loader is on its own."""
        from multiprocessing.context import get_spawning_popen

        if get_spawning_popen():
            self.open()
            return self
        link = WorkerLink(self._sources)
        link._message, link._number, link._is_unread = message, 1, True
        if self.worker:  # It still makes only this worker's steps.
            link._home = self._home
        return link

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"watch": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _links.add(self)


def _open_all() -> None:
    """torch may have been imported after a loader was made."""
    for link in list(_links):
        link.open()


_links: weakref.WeakSet[WorkerLink] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_open_all)

"""Lets functions run in any order and process, and stops them as soon as they turn out not to be pure."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from textfeed._base.identity.values import Digested
from textfeed._base.identity.walk import Walk
from textfeed._base.observing import NeedsOrder
from textfeed._base.observing.io_monitor import BlockedEffect, IOMonitor, io_hooks
from textfeed._base.observing.reads import Reads
from textfeed._base.observing.snapshot import Snapshot
from textfeed._base.observing.undoing import quick_check

_Result = TypeVar("_Result")

# Once the checks have taken this much longer than the work, unchecked calls in order are faster.
_FREE_SECONDS = 0.5


class Guard:
    """Runs tasks, and raises `NeedsOrder` if one attempts an effect or leaves the state changed.

    If every task starts and ends in the snapshot's state, the order of the tasks cannot matter.
    Without a snapshot (`assume_stateless=True`), the guard only records reads.
    With `may_give_up`, it also raises when the checks cost too much.
    """

    def __init__(self, snapshot: Snapshot | None, monitor: IOMonitor, *, may_give_up: bool = False) -> None:
        self._snapshot = snapshot
        self._monitor = monitor
        self._may_give_up = may_give_up
        self._lock = threading.Lock()
        self._failure: str | None = None
        self._working = self._checking = 0.0
        monitor.blocks_effects = snapshot is not None

    @property
    def seconds(self) -> float:
        """The CPU time of one check."""
        return self._snapshot.seconds if self._snapshot else 0

    @property
    def reads(self) -> Reads:
        return dict(self._monitor.reads)

    def add(self, reads: Reads) -> None:
        self._monitor.add(reads)

    def for_distinct(self, function: Callable[[Any], _Result]) -> Callable[[Any], _Result]:
        """Wrap a function that is called only once per distinct argument, to check it after every call.

        A check per task is not enough here: if one call sets a flag and a later one clears it, a repeated
        argument between them would have had another result.
        """
        if not (is_unchanged := self._snapshot and quick_check(self._snapshot.walks)):
            return function

        def checked(argument: Any) -> _Result:
            result = function(argument)
            try:
                if is_unchanged():
                    return result
            except (ValueError, TypeError, RuntimeError):  # Comparing fails if a value became an array.
                pass
            self._failure = "changes values that it holds"
            raise NeedsOrder(self._failure)

        return checked

    def run(self, work: Callable[[], _Result]) -> _Result:
        if self._snapshot is None:
            return self._monitor.run(work)
        with self._lock:
            self._raise_failure()
            began = time.perf_counter()
            try:
                return self._monitor.run(work)
            except BlockedEffect:
                raise NeedsOrder(self._monitor.effect) from None
            finally:  # Check after an error too, since the wrong order may have caused it.
                self._working += time.perf_counter() - began
                self._failure = self._failure or self._monitor.effect or self._snapshot.change()
                self._checking += self._snapshot.seconds
                self._raise_failure()

    def _raise_failure(self) -> None:
        if self._may_give_up and self._checking > _FREE_SECONDS + self._working:
            raise NeedsOrder("holds too much to check often")
        if self._failure:
            raise NeedsOrder(self._failure) from None


_never_closed = contextlib.ExitStack()


def guard_in_worker(functions: Sequence[Any], warm_up: Callable[[], object] | None) -> Guard:
    """A guard for a worker process, whose hooks stay until it ends. Without `warm_up`, it checks nothing."""
    _never_closed.enter_context(io_hooks())
    if warm_up is None:
        return Guard(None, IOMonitor())
    warm_up()  # What the functions load on first use must not count as a change.
    digested: Digested = {}
    walks = [Walk(each, digested) for each in functions]
    memos = [memo for walk in walks for memo in walk.memos]
    return Guard(Snapshot(functions, walks, digested, memos), IOMonitor())

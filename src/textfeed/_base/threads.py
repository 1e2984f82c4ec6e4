"""A thread pool that still works after a fork or after the main thread has returned, and reading ahead."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_NAME = "textfeed"
_END: Any = object()
# A task may submit further tasks, to this depth.
_DEPTH = 3
_unfinished: set[Future[Any]] = set()


def read_ahead(items: Iterable[_Item], count: int | Callable[[], int]) -> Iterator[_Item]:
    """Yields each item once `count` later ones have been taken from `items`.

    Where taking an item submits a task, this keeps that many tasks in flight.
    """
    waiting: deque[_Item] = deque()
    for item in items:
        waiting.append(item)
        while len(waiting) > (count() if callable(count) else count):
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


class Threads:
    """Leaving a `with` block cancels the tasks that have not begun, and waits for the others.

    With `outlives_fork`, a fork waits for the tasks, so that the child can go on using their results.
    """

    def __init__(self, count: int, *, outlives_fork: bool = True) -> None:
        self._count, self._outlives_fork = count, outlives_fork
        self._is_closed = False
        self._owner, self._pool = os.getpid(), ThreadPoolExecutor(count, _NAME)

    def submit(self, work: Callable[..., _Result], /, *arguments: Any) -> Future[_Result]:
        if self._owner != os.getpid():  # A fork copies no threads.
            self._owner, self._pool = os.getpid(), ThreadPoolExecutor(self._count, _NAME)
        try:
            future = self._pool.submit(work, *arguments)
        except RuntimeError:  # Once the main thread has returned, Python's pools take no more.
            if self._is_closed:
                raise
        else:
            if self._outlives_fork:
                _unfinished.add(future)
                future.add_done_callback(_unfinished.discard)
            return future
        self._pool.shutdown()  # Earlier work comes first.
        future = Future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """The results in order, with few items in flight. An error is raised at its item's turn."""
        items = iter(items)
        first = list(itertools.islice(items, 2))
        if len(first) == 1:  # A single item needs no thread.
            yield function(first[0])
            return
        tasks = (self.submit(function, item) for item in itertools.chain(first, items))
        yield from (task.result() for task in read_ahead(tasks, 2 * self._count))

    def prefetch(self, items: Iterator[_Item], count: int) -> Iterator[_Item]:
        """The same items, of which a pool of one thread takes up to `count` before they are wanted."""
        tasks = (self.submit(next, items, _END) for _ in itertools.count())
        results = (task.result() for task in read_ahead(tasks, count))
        return itertools.takewhile(lambda item: item is not _END, results)

    def close(self, *, wait: bool = True) -> None:
        self._is_closed = True
        if self._owner == os.getpid():
            self._pool.shutdown(wait, cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def side_by_side(
    function: Callable[[_Item], _Result], items: Sequence[_Item], at_once: int = 32
) -> list[_Result]:
    """`map` on threads, for work that waits on the network or otherwise releases the GIL."""
    if min(len(items), at_once) < 2:
        return list(map(function, items))
    with Threads(at_once) as threads:
        return [each.result() for each in [threads.submit(function, item) for item in items]]


def _finish_all() -> None:
    """Wait before a fork, so that the child inherits results, and no half-done work or held locks."""
    if threading.current_thread().name.startswith(_NAME):  # A task that forks would wait for itself.
        return
    for _ in range(_DEPTH):
        for future in _unfinished.copy():
            with contextlib.suppress(CancelledError):
                future.exception()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_all)

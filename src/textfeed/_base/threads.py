"""Threads that work ahead of a caller, who may go on after a fork or after the main thread has returned."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

_Result = TypeVar("_Result")
# Work may hand on further work, this many times.
_DEPTH = 3
_unfinished: set[Future[Any]] = set()


class Threads:
    def __init__(self, count: int) -> None:
        self._count = count
        self._is_closed = False
        self._owner, self._pool = os.getpid(), ThreadPoolExecutor(count, "textfeed")

    def submit(self, work: Callable[..., _Result], /, *arguments: Any) -> Future[_Result]:
        if self._owner != os.getpid():  # A fork copies no threads.
            self._owner, self._pool = os.getpid(), ThreadPoolExecutor(self._count, "textfeed")
        try:
            future = self._pool.submit(work, *arguments)
        except RuntimeError:  # Once the main thread has returned, Python's pools take no more.
            if self._is_closed:
                raise
        else:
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

    def close(self, *, wait: bool = True) -> None:
        self._is_closed = True
        if self._owner == os.getpid():
            self._pool.shutdown(wait, cancel_futures=not wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _finish_all() -> None:
    """So that a forked child inherits results, and no half-done work or lock that is held."""
    for _ in range(_DEPTH):
        for future in _unfinished.copy():
            with contextlib.suppress(CancelledError):
                future.exception()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_all)

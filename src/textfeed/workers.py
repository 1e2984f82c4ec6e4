"""Runs a Python function, which holds the GIL, on more than one core when that pays."""

import contextlib
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, Self, TypeVar

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

# Processes take about this long to start, so a job that is over sooner never gets any.
PATIENCE_SECONDS = 0.5

_function_in_worker: Any = None


class SpreadFunction:
    """Calls `function` here, one call at a time, and in up to `workers - 1` other processes.

    `pack` pickles the function, or returns None if another process might compute something else.
    """

    def __init__(self, function: Any, pack: Callable[[], bytes | None], workers: int) -> None:
        self._function = function
        self._pack = pack
        self._processes = workers - 1
        self._here = threading.Lock()
        self._seconds_here = 0.0
        self._pool: Any = None
        self._closed = False
        self._started: Future[int] = Future()
        self._places = threading.Semaphore(3 * self._processes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def map(self, job: Callable[[Any, _Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
        """`job(function, part)` for each part. Any number of threads may call this at once."""
        waiting = deque(enumerate(parts))
        done: dict[int, _Result] = {}
        sent: dict[int, Future[Any]] = {}
        while waiting:
            if self._closed:
                raise CancelledError
            if self._has_processes() and self._places.acquire(blocking=False):
                index, part = waiting.pop()
                sent[index] = self._pool.submit(_run, job, part)
                sent[index].add_done_callback(lambda _: self._places.release())
            elif self._here.acquire(timeout=0.005):
                try:
                    index, part = waiting.popleft()
                    done[index] = self._run_here(job, part)
                finally:
                    self._here.release()
        for index, future in sorted(sent.items()):
            if future.result() is None:  # It failed there. Doing it here gives the error as it is.
                with self._here:
                    done[index] = self._run_here(job, parts[index])
        return [done[index] if index in done else sent[index].result() for index in range(len(parts))]

    def _has_processes(self) -> bool:
        return self._started.done() and not self._started.exception()

    def _run_here(self, job: Callable[[Any, _Part], _Result], part: _Part) -> _Result:
        if self._processes and self._seconds_here >= PATIENCE_SECONDS:
            self._start_processes()
        began = time.perf_counter()
        result = job(self._call, part)
        self._seconds_here += time.perf_counter() - began
        return result

    def _call(self, *arguments: Any) -> Any:
        if self._closed:  # An interrupt must not wait for the rest of a part.
            raise CancelledError
        return self._function(*arguments)

    def _start_processes(self) -> None:
        import multiprocessing

        import loky

        count, self._processes = self._processes, 0
        packed = None
        with contextlib.suppress(pickle.PicklingError, TypeError):
            packed = self._pack()
        if packed and not multiprocessing.current_process().daemon:  # A daemon may have no children.
            self._pool = loky.ProcessPoolExecutor(count, initializer=_receive, initargs=(packed, os.getpid()))
            self._started = self._pool.submit(int)


def _receive(packed: bytes, parent: int) -> None:
    global _function_in_worker
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _function_in_worker = pickle.loads(packed)  # Pickled a moment ago by the parent process.


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers. On Windows, where ids stay, this never notices."""
    first = os.getppid()
    while os.getppid() == first and (first == parent or os.name == "nt"):
        time.sleep(0.5)
    os._exit(1)


def _run(job: Callable[[Any, _Part], _Result], part: _Part) -> _Result | None:
    with contextlib.suppress(Exception):
        return job(_function_in_worker, part)
    return None

"""Runs a Python function, which holds the GIL, on more than one core when that pays."""

import contextlib
import math
import os
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, Protocol, Self, TypeVar

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

# Processes take about this long to start, so a job that is over sooner never gets any.
PATIENCE_SECONDS = 0.5

# A guard checks after each task. So tasks are sized to take this many checks' time, and at least this long.
_WORK_PER_CHECK, _TASK_SECONDS = 10, 0.03

_in_worker: tuple[Any, "Guarding | None"] = None, None


class Guarding(Protocol):
    """What this module needs of `observing.guard.Guard`, which it may not import."""

    @property
    def seconds(self) -> float: ...

    @property
    def reads(self) -> dict[str, str]: ...

    def add(self, reads: dict[str, str]) -> None: ...

    def run(self, work: Callable[[], _Result]) -> _Result: ...


_MakeGuard = Callable[[Any], tuple[Any, Guarding]]


class SpreadFunction:
    """Calls `function` here, one call at a time, and in up to `workers - 1` other processes.

    `pack` pickles the function, or returns None if another process might compute something else.
    A user's function comes with a `guard`, and with `make_worker_guard`, which guards a worker's copy.
    """

    def __init__(
        self,
        function: Any,
        pack: Callable[[], bytes | None],
        workers: int,
        guard: Guarding | None = None,
        make_worker_guard: _MakeGuard | None = None,
    ) -> None:
        self._function = function
        self._pack = pack
        self._processes = workers - 1
        self._guard, self._make_worker_guard = guard, make_worker_guard
        self._local_lock = threading.Lock()
        self._seconds_here = 0.0
        self._parts_in_task = 1
        self._pool: Any = None
        self._closed = False
        self._started: Future[int] = Future()
        self._queue_slots = threading.Semaphore(3 * self._processes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def map(self, job: Callable[[Any, _Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
        """`job(function, part)` for each part. Any number of threads may call this at once."""
        start, stop = 0, len(parts)  # This process works from the front, and the others from the back.
        results: list[_Result] = []
        sent: list[tuple[Sequence[_Part], Future[Any]]] = []
        while start < stop:
            if self._closed:
                raise CancelledError
            count = min(self._parts_in_task, stop - start)
            has_spare = count < stop - start or self._local_lock.locked()
            if has_spare and self._has_processes() and self._queue_slots.acquire(blocking=False):
                task, stop = parts[stop - count : stop], stop - count
                sent.append((task, self._pool.submit(_run, job, task)))
                sent[-1][1].add_done_callback(lambda _: self._queue_slots.release())
            elif self._local_lock.acquire(timeout=0.005):
                try:
                    results += self._run_here(job, parts[start : start + count])
                    start = len(results)
                finally:
                    self._local_lock.release()
        for task, future in reversed(sent):
            if future.result() is None:  # It failed in a worker. Repeat it here, to raise the real error.
                with self._local_lock:
                    results += self._run_here(job, task)
                continue
            done, reads = future.result()
            results += done
            if self._guard:
                self._guard.add(reads)
        return results

    def _has_processes(self) -> bool:
        return self._started.done() and not self._started.exception()

    def _run_here(self, job: Callable[[Any, _Part], _Result], task: Sequence[_Part]) -> list[_Result]:
        if self._processes and self._seconds_here >= PATIENCE_SECONDS:
            self._start_processes()
        began = time.perf_counter()
        results = _guarded(self._guard, job, self._call, task)
        self._seconds_here += (seconds := time.perf_counter() - began)
        if self._guard and (check := self._guard.seconds):
            wanted = max(_WORK_PER_CHECK * check, _TASK_SECONDS)
            self._parts_in_task = math.ceil(wanted * len(task) / max(seconds - check, 1e-6))
        return results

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
            arguments = packed, self._make_worker_guard, os.getpid()
            self._pool = loky.ProcessPoolExecutor(count, initializer=_receive, initargs=arguments)
            self._started = self._pool.submit(int)


def _guarded(
    guard: Guarding | None, job: Callable[[Any, _Part], _Result], function: Any, task: Sequence[_Part]
) -> list[_Result]:
    def work() -> list[_Result]:
        return [job(function, part) for part in task]

    return guard.run(work) if guard else work()


def _receive(packed: bytes, make_worker_guard: _MakeGuard | None, parent: int) -> None:
    global _in_worker
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    function = pickle.loads(packed)  # Pickled a moment ago by the parent process.
    _in_worker = make_worker_guard(function) if make_worker_guard else (function, None)


def _exit_with(parent: int) -> None:
    """Exit when the parent is killed. This does nothing on Windows, where the parent's id never changes."""
    first = os.getppid()
    while os.getppid() == first and (first == parent or os.name == "nt"):
        time.sleep(0.5)
    os._exit(1)


def _run(
    job: Callable[[Any, _Part], _Result], task: Sequence[_Part]
) -> tuple[list[_Result], dict[str, str]] | None:
    function, guard = _in_worker
    with contextlib.suppress(Exception):
        return _guarded(guard, job, function, task), guard.reads if guard else {}
    return None

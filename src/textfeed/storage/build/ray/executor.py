"""Runs a function over items as Ray tasks. Ray places them, and runs them again if a node is lost."""

from __future__ import annotations

import functools
import os
import pickle
import socket
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import cloudpickle
import numpy as np

from textfeed._base.kernels import U8
from textfeed._base.threads import read_ahead
from textfeed.errors import ClusterError, TextfeedError
from textfeed.storage.build.ray.connection import connect
from textfeed.storage.options import Build

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_RETRIES = 5
# Waiting tasks keep the workers busy behind a slow one, and tell Ray's autoscaler that there is more to do.
_TASKS_PER_CORE = 8
_SECONDS_TO_FINISH = 3

# In a worker: the unpickled function of its latest task, under the id that `map` gave it.
_functions: dict[str, Callable[[Any], Any]] = {}


class RayExecutor:
    """The counterpart of `Threads` on a cluster, which it joins only when there is work."""

    def __init__(self, options: Build) -> None:
        self._address, self._workers = options.address, options.workers
        self._running: set[Any] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """After a failure, tasks get a moment to finish: a killed worker takes longer to replace."""
        if running := list(self._running):
            _, late = self._ray.wait(running, num_returns=len(running), timeout=_SECONDS_TO_FINISH)
            for task in late:
                self._ray.cancel(task, force=True)
            self._ray.wait(running, num_returns=len(running), timeout=_SECONDS_TO_FINISH)

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """The results in order. The function, items and results are pickled, and an item may run twice.

        Each worker unpickles the function once, so what it caches on itself lasts from item to item.
        """
        packed = np.frombuffer(cloudpickle.dumps(function), np.uint8)  # Tasks see an array without a copy.
        self._ray = ray = connect(self._address, self._workers)
        name, shared = os.urandom(16).hex(), ray.put(packed)
        limit = 0

        def submitted() -> Iterator[Any]:
            nonlocal limit
            for number, item in enumerate(items):
                if not limit or number % limit == 0:  # Nodes come and go.
                    limit = self._task_limit()
                task = _as_task(ray).remote(name, shared, pickle.dumps(item))
                self._running.add(task)
                yield task

        yield from map(self._result, read_ahead(submitted(), lambda: limit - 1))

    def tasks_at_once(self) -> int:
        """How many tasks can run side by side on the cluster as it is now."""
        cores = max(int(connect(self._address, self._workers).cluster_resources().get("CPU", 0)), 1)
        return min(cores, self._workers or cores)

    def _task_limit(self) -> int:
        cores = int(self._ray.cluster_resources().get("CPU", 0))
        if self._workers and not 0 < cores <= self._workers:
            return self._workers
        return _TASKS_PER_CORE * max(cores, 1)

    def _result(self, task: Any) -> Any:
        try:
            result, error = pickle.loads(self._ray.get(task))  # Pickled by this build's own task.
        except self._ray.exceptions.RayTaskError:
            raise
        except self._ray.exceptions.RayError as failure:
            raise ClusterError(f"Ray gave up on a task: {failure}") from None
        self._running.remove(task)
        if error is not None:
            raise pickle.loads(error)
        return result


@functools.cache
def _as_task(ray: Any) -> Any:
    return ray.remote(num_cpus=1, max_retries=_RETRIES)(_run)


def _run(name: str, packed: U8, item: bytes) -> bytes:
    """Returns a pickle of (result, error). If we raised the error, Ray would change its class and message."""
    try:
        if name not in _functions:
            _functions.clear()
            _functions[name] = pickle.loads(packed.data)
        return pickle.dumps((_functions[name](pickle.loads(item)), None))
    except Exception as error:
        return pickle.dumps((None, pickled_error(error)))


def pickled_error(error: Exception) -> bytes:
    """On a node, for the driver to raise."""
    if not isinstance(error, TextfeedError):
        frames = "".join(traceback.format_tb(error.__traceback__))
        error.add_note(f"Raised on {this_node()}:\n{frames.rstrip()}")
    pickled: bytes = cloudpickle.dumps(error)
    try:
        pickle.loads(pickled)
    except Exception:  # It cannot be unpickled. Ray at least shows its text.
        raise error from None
    return pickled


def this_node() -> str:
    return f"the node {socket.gethostname()}"

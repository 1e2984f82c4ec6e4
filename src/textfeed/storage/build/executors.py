"""Where a function runs over many items: on this machine's threads, or on a Ray cluster."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, Self, TypeVar

from textfeed.reading import Source
from textfeed.reading.file_source import FileSource
from textfeed.reading.skipping import Skipping
from textfeed.storage.options import Build

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Executor(Protocol):
    """Use it in a `with` block. When that ends, no call is still running."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """The results in order, with few items in flight. An error is raised at its item's turn.

        On a cluster, the function, the items and the results are pickled, and an item may run twice. Each
        worker unpickles the function once, so what it caches on itself lasts from item to item.
        """


def executor_for(options: Build) -> Executor:
    if options.executor == "ray":
        from textfeed.storage.build.ray.executor import RayExecutor

        return RayExecutor(options.address, options.workers)
    return Threads(options.threads)


def hash_ahead(source: Source, options: Build) -> None:
    """Call this before asking for the source's recipe, which would read all input on this machine."""
    source = source.source if isinstance(source, Skipping) else source
    if options.executor == "ray" and isinstance(source, FileSource):
        from textfeed.storage.build.ray.hashing import hash_on_nodes

        hash_on_nodes(source, options)


class Threads:
    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count, "textfeed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        items = iter(items)
        first = list(itertools.islice(items, 2))
        if len(first) == 1:  # A single item needs no thread.
            yield function(first[0])
            return
        running: deque[Future[_Result]] = deque()
        for item in itertools.chain(first, items):
            running.append(self._pool.submit(function, item))
            if len(running) > 2 * self._count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

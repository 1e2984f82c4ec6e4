"""Where a function runs over many items: on this machine's threads, or on a Ray cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, Self, TypeVar

from textfeed._base.threads import Threads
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
    return Threads(options.threads, outlives_fork=False)


def hash_ahead(source: Source, options: Build) -> None:
    """Call this before asking for the source's recipe, which would read all input on this machine."""
    source = source.source if isinstance(source, Skipping) else source
    if options.executor == "ray" and isinstance(source, FileSource):
        from textfeed.storage.build.ray.hashing import hash_on_nodes

        hash_on_nodes(source, options)

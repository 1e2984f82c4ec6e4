"""Chooses where a function runs over many items: on this machine's threads, or on a Ray cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textfeed._base.threads import Threads
from textfeed.reading import Source
from textfeed.reading.file_source import FileSource
from textfeed.reading.skipping import Skipping
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed.storage.build.ray.executor import RayExecutor


def executor_for(options: Build) -> Threads | RayExecutor:
    """Use it in a `with` block. When that ends, no call is still running.

    Its `map(function, items)` yields the results in order, and raises an item's error at that item's turn.
    """
    if options.executor == "ray":
        from textfeed.storage.build.ray.executor import RayExecutor

        return RayExecutor(options)
    return Threads(options.threads, outlives_fork=False)


def hash_ahead(source: Source, options: Build) -> None:
    """Let a cluster hash the input. Call this before `source.recipe()`, which would read it all locally."""
    source = source.source if isinstance(source, Skipping) else source
    if options.executor == "ray" and isinstance(source, FileSource):
        from textfeed.storage.build.ray.hashing import hash_on_nodes

        hash_on_nodes(source, options)

"""Chooses where a function runs over many items: on this machine's threads, or on a Ray cluster."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from textfeed._base.threads import Threads, side_by_side
from textfeed.reading import Source
from textfeed.reading.file_source import FileSource, unwrapped
from textfeed.storage.build.spreading import Stream, file_part_of, in_turn, spread
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed.storage.build.chunk_work import ChunkWork, Outcome
    from textfeed.storage.build.ray.executor import RayExecutor

_WORTH_THREADS_BYTES = 256 << 10


# Gives each task's committed outcome with its stream's index, in order, and raises an error at its turn.
Run = Callable[[Sequence[Stream]], Iterator[tuple[int, "Outcome"]]]


def executor_for(options: Build) -> Threads | RayExecutor:
    """Use it in a `with` block. When that ends, no call is still running.

    Its `map(function, items)` yields the results in order, and raises an item's error at that item's turn.
    """
    if options.executor == "ray":
        from textfeed.storage.build.ray.executor import RayExecutor

        return RayExecutor(options)
    return Threads(options.threads, outlives_fork=False)


@contextlib.contextmanager
def runner(work: ChunkWork, source: Source, recipe: dict[str, Any], options: Build) -> Iterator[Run]:
    """Runs a build's tasks. Files are opened by the workers; any other source is cut on this thread."""
    job = work.job
    # Syncing a shard waits for the disk, so other threads do it while the workers go on.
    with Threads(options.threads, outlives_fork=False) as committers, executor_for(options) as executor:
        if not isinstance(executor, Threads):
            from textfeed.storage.build.ray.nodes import run_on_nodes

            yield functools.partial(run_on_nodes, executor, work, source, recipe)
            return
        threads, job.threads = executor, options.threads
        # The job ends before the threads are waited for, which is how an interrupt reaches slow work.
        with job.running(options.processes) as step:

            def run(streams: Sequence[Stream]) -> Iterator[tuple[int, Outcome]]:
                each, compute = [stream.tasks for stream in streams], functools.partial(work.run, step)
                if job.codes and job.watch and job.watch.needs_this_thread:
                    return in_turn(functools.partial(map, lambda task: work.commit(compute(task))), each)
                if not _are_for_workers(streams):
                    return in_turn(
                        functools.partial(threads.map, lambda task: work.commit(compute(task))), each
                    )
                return spread(
                    threads, options.threads, lambda task: committers.submit(work.commit, compute(task)), each
                )

            yield run


def _are_for_workers(streams: Sequence[Stream]) -> bool:
    parts = [part for part in map(file_part_of, streams) if part]
    return len(parts) == len(streams) and sum(part.size for part in parts) >= _WORTH_THREADS_BYTES


def hash_ahead(source: Source, options: Build) -> None:
    """Let a cluster hash the input, and the workers make a reader's first pass if it needs one.

    Call this before `source.recipe()`, which would read it all locally.
    """
    if not isinstance(files := unwrapped(source), FileSource):
        return
    files.map = functools.partial(side_by_side, at_once=options.threads)
    if options.executor == "ray":
        from textfeed.storage.build.ray.hashing import hash_on_nodes

        hash_on_nodes(files, options)

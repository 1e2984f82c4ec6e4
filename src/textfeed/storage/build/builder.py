"""Runs a job over a source's chunks into a folder. An interrupted build resumes from its receipts."""

from __future__ import annotations

import contextlib
import functools
import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.observing import NeedsOrder
from textfeed._base.progress import Progress
from textfeed._base.threads import Threads
from textfeed.errors import DataError, RowError
from textfeed.reading import Chunk, Source
from textfeed.reading.skipping import join_skipped
from textfeed.reading.titles import titles_of
from textfeed.storage.build.chunk_work import ChunkTask, ChunkWork, Outcome, file_name
from textfeed.storage.build.executors import executor_for
from textfeed.storage.build.jobs import Clues, Job
from textfeed.storage.build.watching import refusal
from textfeed.storage.format.checksums import FileRecord
from textfeed.storage.format.edges import join_edges
from textfeed.storage.format.manifest import RECEIPT, Manifest, NumberColumn, write_features, write_skipped
from textfeed.storage.leftovers import discard, tidy
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows

_Run = Callable[[Iterable[ChunkTask]], Iterator[Outcome]]


class Builder:
    """Call `write_shards`, then `write_manifest`. Only one builder at a time may work in a folder."""

    def __init__(self, source: Source, job: Job, folder: Place, options: Build) -> None:
        self._source = source
        self._job = job
        self._folder = folder
        self._options = options
        self._work = ChunkWork(job, folder, options.chunk_bytes_for(source.size))
        is_copy = isinstance(source, Rows) and not job.needs_stored_rows
        self._skipped = cast(Rows, source).store.skipped_lines() if is_copy else b""
        self._existing_files = {path.name for path in folder.iterdir()}
        self._outcomes: list[Outcome] = []
        self._features: list[dict[str, Any]] = []

    def write_shards(self, recipe: dict[str, Any]) -> None:
        watch = self._job.watch
        with Progress(self._source.name, self._source.size, self._options.progress) as progress:
            try:
                self._write(recipe, progress)
            except NeedsOrder as reason:  # A user's function has state, so the rest is done in order.
                if watch is None or self._options.executor == "ray":
                    raise refusal(watch, f"it {reason}") from None
                watch.fall_back(f"it {reason}", is_at_start=not self._outcomes)
            else:
                return
            self._write(recipe, progress)

    def _write(self, recipe: dict[str, Any], progress: Progress) -> None:
        """Process the chunks that have no outcome yet. If the job learns, then turn drafts into shards."""
        job, source, outcomes = self._job, self._source, self._outcomes
        with self._runner(recipe) as run:
            tasks = self._tasks(source.chunks(self._work.chunk_bytes), is_draft=job.learns)
            for outcome in _with_errors_in_order(run, itertools.islice(tasks, len(outcomes), None)):
                self._check_clues(outcome.notes.clues, len(outcomes))
                job.tally(outcome.counts)
                if job.watch:
                    job.watch.add(outcome.notes.evidence)
                outcomes.append(outcome._replace(counts=None))
                progress.advance(outcome.input_size)
            skipped = [each.notes.skipped for each in outcomes if each.notes.skipped]
            self._skipped += join_skipped(source.name, skipped)
            try:
                job.learn()
            except DataError as error:
                raise DataError(f"{source.name}, {error}") from None
            if job.learns:
                if job.watch:  # The drafts may differ from those that an earlier build made its shards of.
                    self._existing_files.clear()
                with Threads(1) as aside:  # Writing a large vocabulary overlaps with the second pass.
                    writing = aside.submit(write_features, job.features, self._folder)
                    outcomes[:] = run(self._tasks([each.record for each in outcomes], is_draft=False))
                    self._features = writing.result()

    def move_to(self, folder: Path) -> None:
        """Move the shards out of the cache, when the result turns out not to be cacheable."""
        for name in (outcome.record.name for outcome in self._outcomes):
            if isinstance(self._folder, Path):
                shutil.move(self._folder / name, folder / name)
            else:
                (folder / name).write_bytes((self._folder / name).read_bytes())
        discard(self._folder)
        self._folder, self._features = folder, []

    def _check_clues(self, clues: Clues, index: int) -> None:
        @functools.cache
        def chunk() -> Chunk:  # Loaded again only to report an error.
            return next(itertools.islice(self._source.chunks(self._work.chunk_bytes), index, None))

        try:
            self._job.check_clues(clues, lambda: chunk().load())
        except RowError as error:
            raise DataError(f"{chunk().locate(error.row)}, {error.cause}") from None

    def write_manifest(self, recipe: dict[str, Any]) -> None:
        outcomes = [outcome for outcome in self._outcomes if outcome.record.rows] or self._outcomes[:1]
        columns = list(dict.fromkeys(name for outcome in outcomes for name in outcome.columns))
        numbers = {
            name: NumberColumn.joined(
                [each.numbers[name] for each in outcomes], [each.record.rows for each in outcomes]
            )
            for name in outcomes[0].numbers
        }
        features = self._features or write_features(self._job.stored_features, self._folder)
        inputs = recipe["source"].get("inputs", recipe["source"]["content"])
        shards, skipped = [outcome.record for outcome in outcomes], write_skipped(self._skipped, self._folder)
        edges = join_edges([outcome.edges for outcome in outcomes])
        titles = tuple(titles_of(self._source).found)
        chosen = self._job.describe_choice([each.summary for each in self._outcomes])
        manifest = Manifest(
            columns, numbers, shards, features, inputs, recipe, skipped, edges, titles, chosen
        )
        manifest.write(self._folder)
        tidy(self._folder, manifest)
        if len(self._outcomes) > 1:  # Arrow would keep the workers' memory, which NumPy cannot use.
            pa.default_memory_pool().release_unused()

    def _tasks(self, inputs: Iterable[Chunk | FileRecord], *, is_draft: bool) -> Iterator[ChunkTask]:
        for index, each in enumerate(inputs):
            name = file_name(index, is_draft=is_draft)
            yield ChunkTask(name, each, index == 0, name + RECEIPT in self._existing_files)

    @contextlib.contextmanager
    def _runner(self, recipe: dict[str, Any]) -> Iterator[_Run]:
        work, options = self._work, self._options
        with executor_for(options) as executor:
            if not isinstance(executor, Threads):
                from textfeed.storage.build.ray.nodes import on_nodes

                yield functools.partial(on_nodes, executor, work, self._source, recipe)
                return
            # The job ends before the threads are waited for, which is how an interrupt reaches slow work.
            with self._job.running(options.processes) as step:
                on_this_thread = self._job.codes and self._job.watch and self._job.watch.needs_this_thread
                each: Callable[..., Iterator[Outcome]] = map if on_this_thread else executor.map
                if isinstance(self._folder, Path):  # This thread is idle, so it does the syncing.
                    yield lambda tasks: map(work.commit, each(functools.partial(work.run, step), tasks))
                else:
                    yield lambda tasks: each(lambda task: work.commit(work.run(step, task)), tasks)


def _with_errors_in_order(run: _Run, tasks: Iterator[ChunkTask]) -> Iterator[Outcome]:
    """Report the first error in the input's order.

    Chunks are cut ahead of the workers, so an error from cutting waits until the earlier chunks are done.
    """
    faults: list[Exception] = []

    def until_error() -> Iterator[ChunkTask]:
        try:
            yield from tasks
        except Exception as fault:
            faults.append(fault)

    yield from run(until_error())
    if faults:
        raise faults[0]

"""Runs a build's chunks on a cluster's nodes."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from textfeed.errors import ClusterError
from textfeed.reading import Source
from textfeed.reading.formats.text.extents import Extent
from textfeed.storage.build.chunk_work import ChunkTask, ChunkWork, Outcome
from textfeed.storage.build.jobs import Step
from textfeed.storage.build.ray.checks import NodeCheck, Stamps, input_mismatch, reopened, stamp_of
from textfeed.storage.build.ray.executor import RayExecutor
from textfeed.storage.build.ray.shipping import ship
from textfeed.storage.rows import Rows, RowsChunk


def on_nodes(
    executor: RayExecutor, work: ChunkWork, source: Source, recipe: dict[str, Any], tasks: Iterable[ChunkTask]
) -> Iterator[Outcome]:
    return executor.map(_Worker(work, source, recipe), map(_pickled, tasks))


class _StampingPickler(pickle.Pickler):
    """Finds the local files that a chunk has byte ranges of, however the chunk is wrapped."""

    def __init__(self, output: io.BytesIO) -> None:
        super().__init__(output)
        self.stamps: Stamps = {}

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, Extent) and isinstance(part.path, str):
            self.stamps[part.path] = stamp_of(part.path)
        return NotImplemented


def _pickled(task: ChunkTask) -> tuple[bytes, Stamps]:
    if isinstance(chunk := task.input, RowsChunk):
        # Send only the row numbers. Unpickling the dataset with each chunk would parse its manifest again.
        rows: Any = range(chunk.start, chunk.stop)
        task = task._replace(input=rows)
    pickler = _StampingPickler(output := io.BytesIO())
    pickler.dump(task)
    return output.getvalue(), pickler.stamps


def _libraries_in(recipe: dict[str, Any]) -> Iterator[str]:
    for key, value in recipe.items():
        if isinstance(value, dict):
            yield from _libraries_in(value)
        elif key.startswith("library "):
            yield key.removeprefix("library ")


class _Worker:
    """Made on the driver. Each Ray worker keeps its copy, and so its word cache, from chunk to chunk."""

    def __init__(self, work: ChunkWork, source: Source, recipe: dict[str, Any]) -> None:
        self._pickled_work = ship(work)
        self._pickled_rows = pickle.dumps(source) if isinstance(source, Rows) else b""
        self._source_name = source.name
        self._check = NodeCheck([work.folder], _libraries_in(recipe))

    def __call__(self, item: tuple[bytes, Stamps]) -> Outcome:
        pickled, stamps = item
        work, task = self._work, pickle.loads(pickled)
        if mismatch := input_mismatch(stamps):
            raise ClusterError(f"{mismatch}. Put the input on a disk that all nodes share, or behind a URL")
        if isinstance(rows := task.input, range):
            task = task._replace(input=RowsChunk(self._rows, rows.start, rows.stop))
        return work.commit(work.run(lambda table: self._step(table), task))

    @cached_property
    def _work(self) -> ChunkWork:
        self._check.verify()  # First, since unpickling may fail under other library versions.
        work: ChunkWork = pickle.loads(self._pickled_work)
        return work

    @cached_property
    def _step(self) -> Step:
        self._running = self._work.job.running(1)  # It starts no processes, so nothing has to end it.
        return self._running.__enter__()

    @cached_property
    def _rows(self) -> Rows:
        rows: Rows = reopened(self._pickled_rows, self._source_name)
        return rows

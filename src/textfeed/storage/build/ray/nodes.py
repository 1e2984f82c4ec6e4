"""Runs a build's chunks on a cluster's nodes.

A packed file can only be read from its start, so its node gets the whole stream of its chunks as one task.
If there are more cores than such files, several tasks each unpack the file, and work on every nth chunk.
Other chunks are cut on the driver, and are a task each.
"""

from __future__ import annotations

import io
import itertools
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from textfeed.reading import CHUNK_BYTES, Source
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.formats.text.extents import Extent
from textfeed.reading.titles import Title, titles_of
from textfeed.storage.build.chunk_work import ChunkTask, ChunkWork, Outcome
from textfeed.storage.build.ray.checks import NodeCheck, Stamps, check_inputs, reopened, stamp_of
from textfeed.storage.build.ray.executor import RayExecutor, pickled_error
from textfeed.storage.build.ray.shipping import Shipper, ship
from textfeed.storage.build.spreading import Stream, file_part_of, in_turn

if TYPE_CHECKING:
    from textfeed.storage.build.jobs import Step

_LEAST_STRIPE_BYTES = CHUNK_BYTES // 4  # Of a packed file. They unpack to about one chunk.


class _Stripe(NamedTuple):
    """Every `step`th task of a stream."""

    stream: Stream
    start: int
    step: int


class _Done(NamedTuple):
    """What a Ray task did. It ended early if there is a pickled `error`."""

    outcomes: deque[Outcome]
    error: bytes | None
    step: int
    titles: list[Title]


def run_on_nodes(
    executor: RayExecutor, work: ChunkWork, source: Source, recipe: dict[str, Any], streams: Sequence[Stream]
) -> Iterator[tuple[int, Outcome]]:
    if not streams:
        return
    worker, total = (
        _Worker(work, source, recipe),
        sum(part.size for part in map(file_part_of, streams) if part),
    )
    at_once = executor.tasks_at_once()

    def items_of(stream: Stream) -> Iterator[tuple[bytes, Stamps]]:
        count = _stripe_count(stream, total, at_once)
        return map(_pickled, [_Stripe(stream, at, count) for at in range(count)] or stream.tasks())

    items = [partial(items_of, stream) for stream in streams]
    results = in_turn(lambda pickled: executor.map(worker, pickled), items)
    for number, first in results:
        titles_of(streams[number].source).found += first.titles
        stripes = [first, *(done for _, done in itertools.islice(results, first.step - 1))]
        yield from zip(itertools.repeat(number), _interleaved(stripes))


def _stripe_count(stream: Stream, total_bytes: int, at_once: int) -> int:
    """How many tasks open the stream's files. 0 if the driver does."""
    part = file_part_of(stream)
    # The driver unpacks a file that is most of the input: a node would be no faster, and it is one core more.
    if not part or 3 * part.size > 2 * total_bytes or (part.has_ranges and part.size > CHUNK_BYTES):
        return 0
    return max(1, min(round(at_once * part.size / max(total_bytes, 1)), part.size // _LEAST_STRIPE_BYTES))


def _interleaved(stripes: list[_Done]) -> Iterator[Outcome]:
    for stripe in itertools.cycle(stripes):
        if not stripe.outcomes:
            if stripe.error:
                raise pickle.loads(stripe.error)  # Pickled by this build's own task.
            return
        yield stripe.outcomes.popleft()


class _StampingPickler(Shipper):
    """Finds the local files that a task reads, however they are wrapped."""

    def __init__(self, output: io.BytesIO) -> None:
        super().__init__(output)
        self.stamps: Stamps = {}

    def reducer_override(self, part: Any) -> Any:
        path = (
            part.path if isinstance(part, Extent) else part.location if isinstance(part, FoundFile) else None
        )
        if isinstance(path, str):
            self.stamps[path] = stamp_of(path)
        return super().reducer_override(part)


def _pickled(item: ChunkTask | _Stripe) -> tuple[bytes, Stamps]:
    pickler = _StampingPickler(output := io.BytesIO())
    pickler.dump(item)
    return output.getvalue(), pickler.stamps


def _libraries_in(recipe: dict[str, Any]) -> Iterator[str]:
    for key, value in recipe.items():
        if isinstance(value, dict):
            yield from _libraries_in(value)
        elif key.startswith("library "):
            yield key.removeprefix("library ")


class _Worker:
    """Made on the driver. Each Ray worker keeps its copy, and so its word cache, from task to task."""

    def __init__(self, work: ChunkWork, source: Source, recipe: dict[str, Any]) -> None:
        self._pickled_work = ship(work)
        self._source_name = source.name
        self._check = NodeCheck([work.folder], _libraries_in(recipe))

    def __call__(self, item: tuple[bytes, Stamps]) -> _Done:
        pickled, stamps = item
        work, given = self._work, reopened(pickled, self._source_name)
        check_inputs(stamps)
        is_stripe = isinstance(given, _Stripe)
        outcomes: deque[Outcome] = deque()
        error = None
        try:
            tasks = (
                itertools.islice(given.stream.tasks(), given.start, None, given.step)
                if is_stripe
                else [given]
            )
            for task in tasks:
                outcomes.append(work.commit(work.run(lambda table: self._step(table), task)))
        except Exception as fault:  # Another stripe may have met an earlier one.
            error = pickled_error(fault)
        if not is_stripe:
            return _Done(outcomes, error, 1, [])
        return _Done(outcomes, error, given.step, titles_of(given.stream.source).found)

    @cached_property
    def _work(self) -> ChunkWork:
        self._check.verify()  # First, since unpickling may fail under other library versions.
        work: ChunkWork = pickle.loads(self._pickled_work)
        return work

    @cached_property
    def _step(self) -> Step:
        self._running = self._work.job.running(1)  # It starts no processes, so nothing has to end it.
        return self._running.__enter__()

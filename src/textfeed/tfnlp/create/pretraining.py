"""Turns sentences into pretraining records. The work is split into independent parts that run in parallel."""

import contextlib
import dataclasses
import gzip
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from textfeed._base.files import Place, writing
from textfeed._base.progress import Progress
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.dataset import Dataset
from textfeed.errors import DataError
from textfeed.loading.feed import Feed
from textfeed.loading.mix import Mix
from textfeed.planning.joined import Joined
from textfeed.planning.stream import Cursor, Proportions
from textfeed.planning.window import Batching, Division
from textfeed.storage.build.executors import executor_for
from textfeed.storage.options import Build
from textfeed.tfnlp.create.outputs import framed, group_size
from textfeed.tfnlp.inputs import V1_NAMES
from textfeed.tfnlp.pretraining_task import Pretraining

# The most tokens in a window, padding included, if every sentence becomes a record. This bounds memory.
_WINDOW_TOKENS = 1 << 25
_GZIP_LEVEL = 4


class Part(NamedTuple):
    """One window of sentences, in one of the `dupe_factor` passes over the text."""

    dupe: int
    window: int


class Partitioned(NamedTuple):
    """A part's records, split round-robin into one partition for each output file.

    Record `i` is in partition `i % len(partitions)`. A partition is a list of chunks, ready to be written.
    """

    records: int
    partitions: list[list[bytes]]


class RecordMaker:
    """A function from a part to its records. It can be pickled, and is thread-safe."""

    def __init__(
        self, sentences: Dataset, task: Pretraining, seed: int, *, files: int, v2_names: bool, compress: bool
    ) -> None:
        self._files, self._compress, self._seq_length = files, compress, task.seq_length
        self.name = sentences.rows.name
        self._names = {} if v2_names else V1_NAMES
        # With a batch size of 1 no sequence carries over to the next window, so windows are independent.
        batching = Batching.checked(True, False, 1, False).sized(False, 1, 1)
        self._feed = Feed(Mix(("text",), (sentences,), Proportions()), task, batching, True, seed, False)
        layout = self._feed.layout
        assert isinstance(layout, Joined)
        layout.window_rows = min(layout.window_rows, _WINDOW_TOKENS // task.seq_length + 1)
        self._window_rows = layout.window_rows
        self.windows = max(len(sentences) // self._window_rows, 1)  # The last takes the remainder.
        self.window_bytes = sentences.rows.size // self.windows

    def __call__(self, part: Part) -> Partitioned:
        count, partitions = 0, [list[bytes]() for _ in range(self._files)]
        for records in self._groups(part):
            turns = np.arange(count, count + len(records)) % self._files
            sizes = np.bincount(turns, minlength=self._files)
            made = records.take(np.argsort(turns, kind="stable"), offsets_from(sizes))
            for partition, content in zip(partitions, np.split(made.values, made.offsets[1:-1]), strict=True):
                partition.append(content.tobytes())
            count += len(records)
        if self._compress:  # Concatenated gzip members are a valid gzip file.
            partitions = [[gzip.compress(b"".join(chunks), _GZIP_LEVEL, mtime=0)] for chunks in partitions]
        return Partitioned(count, partitions)

    def _groups(self, part: Part) -> Iterator[Ragged]:
        feed, first = self._feed, part.window * self._window_rows
        window = feed.layout.window(part.dupe, Cursor((first,), (first,)), Division())
        end = window.following.rows[0] if window.following else None
        if end != (None if part.window == self.windows - 1 else first + self._window_rows):
            return  # No document begins in this window, so the layout returned a later one.
        borders = np.append(np.arange(0, len(window), group_size(self._seq_length)), len(window))
        widths = np.full((1, len(borders) - 1), self._seq_length)
        window = dataclasses.replace(window, batches=borders, widths=widths)
        for step in range(len(window)):
            values = feed.task.values(feed.share(window, np.array([step]), 0, 1), feed.fields, feed.schema)
            frames = framed({self._names.get(key, key): array for key, (array,) in values.items()})
            yield Ragged(frames.borders, frames.data)


def make_parts(
    maker: RecordMaker,
    dupe_factor: int,
    make: Callable[[Part], Partitioned],
    take: Callable[[Partitioned, int], object],
    build: Build,
) -> int:
    """Run `make` on all parts in parallel, and return the number of records.

    `take` gets the results in order, each with the number of records before it.
    """
    parts = itertools.starmap(Part, itertools.product(range(dupe_factor), range(maker.windows)))
    count, total_bytes = 0, dupe_factor * maker.windows * maker.window_bytes
    with Progress("masking", total_bytes, build.progress) as progress, executor_for(build) as executor:
        for made in executor.map(make, parts):
            take(made, count)
            count += made.records
            progress.advance(maker.window_bytes)
    if not count:
        raise DataError("the input has no text, so there are no records to write")
    return count


def write_pretraining_data(
    maker: RecordMaker, dupe_factor: int, outputs: Sequence[Place], build: Build
) -> int:
    """Write the records to the files round-robin, and count them. After an error, no file appears."""

    def write(made: Partitioned, before: int) -> None:
        for number, partition in enumerate(made.partitions, before):
            files[number % len(files)].writelines(partition)

    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(writing(place)) for place in outputs]
        return make_parts(maker, dupe_factor, maker, write, build)

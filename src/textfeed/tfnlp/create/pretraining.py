"""Sentences to pretraining records, in parts that need nothing of each other."""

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

# Even if each sentence of a window becomes a record, they hold no more tokens than this, padding included.
_WINDOW_TOKENS = 1 << 25
_GZIP_LEVEL = 4


class Part(NamedTuple):
    dupe: int
    window: int


class Dealt(NamedTuple):
    """Record `i` of a part is in pile `i % len(piles)`. A pile's chunks go into a file as they are."""

    records: int
    piles: list[list[bytes]]


class RecordMaker:
    """A function from a part to its records. It can be pickled, and called on many threads."""

    def __init__(
        self, sentences: Dataset, task: Pretraining, seed: int, *, files: int, v2_names: bool, compress: bool
    ) -> None:
        self._files, self._compress, self._seq_length = files, compress, task.seq_length
        self.name = sentences.rows.name
        self._names = {} if v2_names else V1_NAMES
        # In batches of one, no sequence is left over for the next window, so a window can begin anywhere.
        batching = Batching.checked(True, False, 1, False).sized(False, 1, 1)
        self._feed = Feed(Mix(("text",), (sentences,), Proportions()), task, batching, True, seed, False)
        layout = self._feed.layout
        assert isinstance(layout, Joined)
        self._window_rows = layout.window_rows = min(
            layout.window_rows, _WINDOW_TOKENS // task.seq_length + 1
        )
        self.windows = max(len(sentences) // self._window_rows, 1)  # The last also has the remainder.
        self.window_bytes = sentences.rows.size // self.windows

    def __call__(self, part: Part) -> Dealt:
        count, piles = 0, [list[bytes]() for _ in range(self._files)]
        for records in self._groups(part):
            turns = np.arange(count, count + len(records)) % self._files
            sizes = np.bincount(turns, minlength=self._files)
            dealt = records.take(np.argsort(turns, kind="stable"), offsets_from(sizes))
            for pile, (start, stop) in zip(piles, itertools.pairwise(dealt.offsets.tolist()), strict=True):
                pile.append(dealt.values[start:stop].tobytes())
            count += len(records)
        if self._compress:  # A gzip file may be any number of them in a row.
            piles = [[gzip.compress(b"".join(pile), _GZIP_LEVEL, mtime=0)] for pile in piles]
        return Dealt(count, piles)

    def _groups(self, part: Part) -> Iterator[Ragged]:
        feed, first = self._feed, part.window * self._window_rows
        window = feed.layout.window(part.dupe, Cursor((first,), (first,)), Division())
        end = window.following.rows[0] if window.following else None
        if end != (None if part.window == self.windows - 1 else first + self._window_rows):
            return  # No document begins in this window, so the layout has gone on into later ones.
        borders = np.append(np.arange(0, len(window), group_size(self._seq_length)), len(window))
        widths = np.full((1, len(borders) - 1), self._seq_length)
        window = dataclasses.replace(window, batches=borders, widths=widths)
        for step in range(len(window)):
            values = feed.task.values(feed.share(window, np.array([step]), 0, 1), feed.fields, feed.schema)
            frames = framed({self._names.get(key, key): array for key, (array,) in values.items()})
            yield Ragged(frames.borders, frames.data)


def deal(
    maker: RecordMaker,
    dupe_factor: int,
    make: Callable[[Part], Dealt],
    take: Callable[[Dealt, int], object],
    build: Build,
) -> int:
    """Give each part to `take` in order, with the number of records before it. Returns the number of all."""
    parts = itertools.starmap(Part, itertools.product(range(dupe_factor), range(maker.windows)))
    count, total_bytes = 0, dupe_factor * maker.windows * maker.window_bytes
    with Progress("masking", total_bytes, build.progress) as progress, executor_for(build) as executor:
        for dealt in executor.map(make, parts):
            take(dealt, count)
            count += dealt.records
            progress.advance(maker.window_bytes)
    if not count:
        raise DataError("the input has no text, so there are no records to write")
    return count


def write_pretraining_data(
    maker: RecordMaker, dupe_factor: int, outputs: Sequence[Place], build: Build
) -> int:
    """Deal the records to the files in turn, and count them. If that fails, no file appears."""

    def write(dealt: Dealt, before: int) -> None:
        for number, pile in enumerate(dealt.piles, before):
            files[number % len(files)].writelines(pile)

    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(writing(place)) for place in outputs]
        return deal(maker, dupe_factor, maker, write, build)

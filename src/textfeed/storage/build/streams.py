"""A build's parts, each as the stream of its tasks, and the names of the files that they make."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from textfeed._base.identity.digests import digest_json
from textfeed.reading import Chunk, Source, parts_of
from textfeed.reading.file_source import FilePart, unwrapped
from textfeed.storage.build.chunk_work import DRAFT, SHARD, ChunkTask
from textfeed.storage.options import Build

# Raise this when a reader ends its chunks elsewhere, or a resumed build would lose or repeat rows.
BORDERS_VERSION = 3
_WAITING_COUNTS = 8  # A chunk's counts of words take about a megabyte.


class Part(NamedTuple):
    """One part of a build's source, as an `executors.Stream`."""

    source: Source
    number: int
    chunk_bytes: int
    is_alone: bool
    kind: str = SHARD  # What its tasks make.
    key: str = ""  # Equal for parts that have equal chunks.
    receipts: frozenset[str] = frozenset()  # Those of its files that an interrupted build has finished.
    may_wait: bool = False  # Whether its outcomes may pile up in memory until earlier parts are done.
    done: int = 0  # How many of its first chunks to leave out.

    def chunks(self) -> Iterator[Chunk]:
        return self.source.chunks(self.chunk_bytes)

    def tasks(self) -> Iterator[ChunkTask]:
        for index, chunk in itertools.islice(enumerate(self.chunks()), self.done, None):
            name = self.file_name(self.kind, index)
            is_first, counts_later = self.number == index == 0, self.may_wait and index >= _WAITING_COUNTS
            yield ChunkTask(name, chunk, self.key, is_first, name in self.receipts, counts_later)

    def file_name(self, kind: str, index: int) -> str:
        """The names sort in the order of the rows, although no part knows how many chunks the others have."""
        if self.is_alone:
            return f"{kind}-{index:05}.arrow"
        return f"{kind}-{self.number:05}_{index:05}.arrow" if index else f"{kind}-{self.number:05}.arrow"


class Tasks(NamedTuple):
    """A stream of tasks that read no source."""

    listed: list[ChunkTask]
    source: None = None

    def tasks(self) -> Iterator[ChunkTask]:
        return iter(self.listed)


def parts_for(source: Source, options: Build) -> Iterator[Part]:
    sources, total = parts_of(source), source.size
    first = list(itertools.islice(sources, 2))
    for number, each in enumerate(itertools.chain(first, sources)):
        if len(first) == 1:
            yield Part(each, number, options.chunk_bytes_for(total), True)
        else:
            yield Part(each, number, options.chunk_bytes_for_part(each.size, total), False)


def _is_packed(source: Source) -> bool:
    """Such parts are read side by side, since only one thread at a time can read each."""
    files = unwrapped(source)
    return isinstance(files, FilePart) and not files.has_ranges


def keyed_parts(source: Source, options: Build, receipts: set[str], *, learns: bool) -> list[Part]:
    """`receipts` names the files that have one."""
    by_part: dict[int, set[str]] = {}
    for name in receipts:
        if (number := name.partition("-")[2].partition(".")[0].partition("_")[0]).isdecimal():
            by_part.setdefault(int(number), set()).add(name)
    return [
        part._replace(
            kind=DRAFT if learns else SHARD,
            may_wait=learns and part.number > 0 and options.executor != "ray" and _is_packed(part.source),
            key=digest_json(
                [None if part.is_alone else part.source.recipe(), part.chunk_bytes, BORDERS_VERSION]
            ),
            receipts=frozenset(receipts if part.is_alone else by_part.get(part.number, ())),
        )
        for part in parts_for(source, options)
    ]

"""`skip_bad_rows`. A row is bad if it fails by itself, so no verdict depends on where chunks end.

Parsers and features stop at one fault. So a chunk that fails is tried again in ever smaller parts.
"""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import pyarrow as pa

from textfeed.errors import AmbiguityError, DataError, RowError
from textfeed.reading.changed import OverSource
from textfeed.reading.faults import PlacedFault
from textfeed.reading.source import Chunk
from textfeed.reading.tables import concat_tables

if TYPE_CHECKING:
    from textfeed.reading.parsing import TextChunk

_Step = Callable[[pa.Table], pa.Table]


class Records(Protocol):
    """A stretch of one file, whose records can be loaded apart."""

    def __len__(self) -> int: ...

    def part(self, start: int, stop: int) -> Chunk: ...

    def suspect(self, start: int, fault: PlacedFault | RowError) -> int:
        """About which record made the part from `start` on fail."""

    def describe(self, record: int) -> tuple[dict[str, Any], str]:
        """Its place and its text."""


class Skipping(OverSource):
    """A source whose chunks leave out bad rows. Its options are in the recipe already."""

    def recipe(self) -> dict[str, Any]:
        return self.source.recipe()

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return map(SkippingChunk, self.source.chunks(chunk_bytes))


class Skipped(NamedTuple):
    lines: str = ""  # A line of JSON for each bad row.
    good_rows: int = 0


class Sifted(NamedTuple):
    parts: list[tuple[Chunk, pa.Table]]
    lines: str

    @property
    def size(self) -> int:
        return 0

    @property
    def skipped(self) -> Skipped:
        return Skipped(self.lines, sum(len(table) for _, table in self.parts))

    def load(self) -> pa.Table:
        return concat_tables(table for _, table in self.parts)

    def locate(self, row: int) -> str:
        for part, table in self.parts[:-1]:
            if row < len(table):
                return part.locate(row)
            row -= len(table)
        return self.parts[-1][0].locate(row)


class SkippingChunk(NamedTuple):
    chunk: Chunk

    @property
    def size(self) -> int:
        return self.chunk.size

    def load(self) -> pa.Table:
        return self.sift().load()

    def locate(self, row: int) -> str:
        return self.sift().locate(row)

    def sift(self, step: _Step = lambda table: table) -> Sifted:
        """The rows that can be parsed, and that `step` takes."""
        try:
            step(table := self.chunk.load())
            return Sifted([(self.chunk, table)], "")
        except (PlacedFault, RowError):
            pass
        parts: list[tuple[Chunk, pa.Table]] = []
        stretches = cast("TextChunk", self.chunk).records()  # Or a `SliceChunk`.
        return Sifted(parts, "".join(line for records in stretches for line in _sift(records, step, parts)))


def _sift(records: Records, step: _Step, kept: list[tuple[Chunk, pa.Table]]) -> Iterator[str]:
    waiting = [(0, len(records))]
    while waiting:
        start, stop = waiting.pop()
        if start == stop:
            continue
        part = records.part(start, stop)
        try:
            step(table := part.load())
        except (PlacedFault, RowError) as fault:
            if stop - start > 1:
                suspect = min(records.suspect(start, fault), stop - 1)
                middle = (suspect + 1 + stop) // 2  # Else each fault would cost a pass over all the rest.
                waiting += [(middle, stop), (suspect + 1, middle), (suspect, suspect + 1), (start, suspect)]
                continue
            if not isinstance(fault, AmbiguityError):  # Other rows may settle that; else the build stops.
                place, text = records.describe(start)
                yield _line_of(place | {"cause": fault.cause, "text": text})
                continue
        kept.append((part, table))


def _line_of(entry: dict[str, Any]) -> str:
    line = json.dumps(entry, ensure_ascii=False)
    return (line if line.isprintable() else json.dumps(entry)) + "\n"


def join_skipped(name: str, of_chunks: list[Skipped]) -> bytes:
    lines = "".join(each.lines for each in of_chunks)
    if lines and not any(each.good_rows for each in of_chunks):
        (_, file), (unit, number), (_, cause), _ = json.loads(lines.partition("\n")[0]).items()
        raise DataError(f"every row of {name} is bad, so none is skipped. {file}, {unit} {number}: {cause}")
    return lines.encode()

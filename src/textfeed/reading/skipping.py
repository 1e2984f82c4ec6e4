"""`skip_bad_rows`. A row is bad if it fails on its own, so the result does not depend on chunk boundaries.

Parsers and features stop at their first error. A chunk that fails is therefore retried in smaller ranges
of records, until each bad one is isolated. This is called sifting here.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import pyarrow as pa

from textfeed.errors import AmbiguityError, DataError, RowError
from textfeed.reading.changed import Change, Changed, unchanged
from textfeed.reading.faults import LocatedFault
from textfeed.reading.source import Chunk, Source
from textfeed.reading.tables.joining import concat_tables

if TYPE_CHECKING:
    from textfeed.reading.formats.text.parsing import TextChunk

_GAPS_AT_A_TIME = 6  # An attempt covers this many times the mean distance between failures so far.


class Records(Protocol):
    """Consecutive records of one file, any range of which can be loaded on its own."""

    def __len__(self) -> int: ...

    def part(self, start: int, stop: int) -> Chunk: ...

    def suspect(self, start: int, fault: LocatedFault | RowError) -> int:
        """The record that probably caused `fault` in the part that begins at `start`."""

    def describe(self, record: int) -> tuple[dict[str, Any], str]:
        """The record's file and line, and its text, for the list of skipped rows."""


class Skipping(Changed):
    """A source whose chunks leave out bad rows. The option is in the recipe already."""

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return (SkippingChunk(chunk, self.change) for chunk in self.source.chunks(chunk_bytes))


class Skipped(NamedTuple):
    lines: str = ""  # A line of JSON for each bad row.
    good_rows: int = 0


class Sifted(NamedTuple):
    """A chunk without its bad rows: the parts that loaded, and a line of JSON for each row left out."""

    parts: list[tuple[Chunk, pa.Table]]
    lines: str
    size: int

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
    change: Change

    @property
    def size(self) -> int:
        return self.chunk.size

    def load(self) -> pa.Table:
        return self.sift().load()

    def locate(self, row: int) -> str:
        return self.sift().locate(row)

    def sift(self, step: Change = unchanged) -> Sifted:
        """The rows that can be parsed, and that `step` accepts."""
        try:
            step(table := self.change(self.chunk.load()))
            return Sifted([(self.chunk, table)], "", self.size)
        except (LocatedFault, RowError):
            pass
        parts: list[tuple[Chunk, pa.Table]] = []
        groups = cast("TextChunk", self.chunk).records()  # Or a `SliceChunk`.
        lines = "".join(line for records in groups for line in _sift(records, self.change, step, parts))
        return Sifted(parts, lines, self.size)


def glance(chunk: Chunk) -> pa.Table:
    """A chunk's rows for a preview before the build, when rows of a wrong type are not yet skipped.

    If a column has clashing types, values of the commonest type are kept and the others become null.
    """
    if not isinstance(chunk, SkippingChunk):
        return chunk.load()
    tables = [table for _, table in chunk.sift().parts]
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        columns = [table.select([name]) for table in tables if name in table.column_names]
        try:
            concat_tables(columns)
        except DataError:
            rows: Counter[pa.DataType] = Counter()
            for column in columns:
                rows[column[name].type] += len(column) - column[name].null_count
            usual = max(rows, key=lambda kind: (rows[kind], kind == pa.string()))
            tables = [_without_other_types(table, name, usual) for table in tables]
    return concat_tables(tables)


def first_rows(source: Source, chunk_bytes: int) -> pa.Table:
    """A `glance` at the first chunk that has rows. If none has, it may still show the columns."""
    tables = map(glance, source.chunks(chunk_bytes))
    first = next(tables)
    return first if len(first) else next(filter(len, tables), first)


def _without_other_types(table: pa.Table, name: str, kind: pa.DataType) -> pa.Table:
    if name not in table.column_names or table[name].type == kind:
        return table
    return table.set_column(table.column_names.index(name), name, pa.nulls(len(table)))


def _sift(
    records: Records, change: Change, step: Change, kept: list[tuple[Chunk, pa.Table]]
) -> Iterator[str]:
    """Appends the good parts to `kept`, and yields a line of JSON for each bad record.

    After a failure, the records before the suspect are tried, then the suspect alone, then the rest.
    """
    start, stops, failures = 0, [len(records)], 0
    while start < len(records):
        # Attempts are kept short, or each bad row would cost a pass over the rest of the chunk.
        reach = 1 + _GAPS_AT_A_TIME * start // failures if failures else len(records)
        stop = min(stops[-1], start + reach)
        part = records.part(start, stop)
        try:
            step(table := change(part.load()))
            kept.append((part, table))
        except (LocatedFault, RowError) as fault:
            failures += 1
            if stop - start > 1:
                suspect = min(records.suspect(start, fault), stop - 1)
                stops += [border for border in (suspect + 1, suspect) if start < border < stops[-1]]
                continue
            if isinstance(fault, AmbiguityError):  # Other rows may resolve it; if not, the build stops.
                kept.append((part, table))
            else:
                place, text = records.describe(start)
                yield _line_of(place | {"cause": fault.cause, "text": text})
        if (start := stop) == stops[-1]:
            stops.pop()


def _line_of(entry: dict[str, Any]) -> str:
    line = json.dumps(entry, ensure_ascii=False)
    return (line if line.isprintable() else json.dumps(entry)) + "\n"


def join_skipped(name: str, of_chunks: list[Skipped]) -> bytes:
    lines = "".join(each.lines for each in of_chunks)
    if lines and not any(each.good_rows for each in of_chunks):
        file, fault = first_skipped(lines)
        raise DataError(f"every row of {name} is bad, so none is skipped. {file}, {fault}")
    return lines.encode()


def first_skipped(lines: str) -> tuple[str, str]:
    """The first skipped row's file, and its line and cause, such as `line 3: the label is missing`."""
    (_, file), (unit, number), (_, cause), _ = json.loads(lines.partition("\n")[0]).items()
    return file, f"{unit} {number}: {cause}"

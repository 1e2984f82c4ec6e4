"""`skip_bad_rows`. A row is bad if it fails on its own, so the result does not depend on chunk boundaries.

Parsers and features stop at their first error. A chunk that fails is therefore retried in smaller ranges
of records, until each bad one is isolated. This is called sifting here. A retry costs as much as hundreds
of rows, so two kinds of bad record get none: those that the reader lists as malformed, and those that a
feature refuses together with another, or that have the same cell as that one.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed.errors import AmbiguityError, DataError, RowError
from textfeed.reading.changed import Change, Changed, unchanged
from textfeed.reading.faults import LocatedFault
from textfeed.reading.source import Chunk, Source
from textfeed.reading.tables.columns import fold
from textfeed.reading.tables.joining import concat_tables

if TYPE_CHECKING:
    from textfeed.reading.formats.text.parsing import TextChunk

_GAPS_AT_A_TIME = 6  # An attempt covers this many times the mean distance between failures so far.
_ATTEMPT_ROWS = 500  # An attempt's fixed cost is about that of this many rows.
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class Records(Protocol):
    """Consecutive records, any of which can be loaded without the others."""

    @property
    def faults(self) -> Mapping[int, str]:
        """Records that are known to be bad, with the cause that each gives when it is loaded alone."""

    def odd_groups(self) -> list[I64]:
        """Records whose values have other types than most, grouped so that each group may load as a whole."""

    def __len__(self) -> int: ...

    def part(self, chosen: I64) -> Chunk: ...

    def suspect(self, chosen: I64, fault: LocatedFault) -> int:
        """The index in `chosen` of the record that probably caused `fault` in that part."""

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

    def sift(self, step: Change = unchanged, columns: Collection[str] = ()) -> Sifted:
        """The rows that can be parsed, and that `step` accepts.

        `columns` allows shortcuts. `step` must then judge each of them by its own cells alone, name it as
        `naming_column` does, and take rows in any order. If `step` is left out but `columns` is not, a
        fault beside values of unusual types is raised, since only a step can judge those.
        """
        try:
            step(table := self.change(self.chunk.load()))
            return Sifted([(self.chunk, table)], "", self.size)
        except (LocatedFault, RowError) as error:
            fault = error
        parts: list[tuple[Chunk, pa.Table]] = []
        lines = []
        for records in cast("TextChunk", self.chunk).records():  # Or a `SliceChunk`.
            causes = dict(records.faults)
            for group in records.odd_groups() if columns else ():
                if step is unchanged:
                    raise fault
                causes |= _sift(records, group, self.change, step, columns, [])
            left = np.delete(np.arange(len(records)), list(causes))
            causes |= _sift(records, left, self.change, step, columns, parts)
            for record in sorted(causes):
                place, text = records.describe(record)
                lines.append(_line_of(place | {"cause": causes[record], "text": text}))
        return Sifted(parts, "".join(lines), self.size)


def first_rows(source: Source, chunk_bytes: int) -> pa.Table:
    """The first chunk that has rows. If none has, it may still show the columns."""
    tables = (chunk.load() for chunk in source.chunks(chunk_bytes))
    first = next(tables)
    return first if len(first) else next(filter(len, tables), first)


def _sift(
    records: Records,
    given: I64,
    change: Change,
    step: Change,
    columns: Collection[str],
    kept: list[tuple[Chunk, pa.Table]],
) -> dict[int, str]:
    """Appends the good parts to `kept`, and returns the cause for each of the `given` records that is bad.

    After a failure, the records before the suspect are tried, then the suspect alone, then the rest.
    """
    causes: dict[int, str] = {}
    is_left = np.ones(len(given), bool)
    # The records that are bad too, with their causes, if this suspect alone gives this cause.
    alike: dict[tuple[int, str], dict[int, str]] = {}
    start, stops, failures, saved = 0, [len(given)], 0, 0
    while start < len(given):
        # Attempts are kept short, or each bad row would cost a pass over the rest of the chunk.
        reach = 1 + _GAPS_AT_A_TIME * (start + saved) // failures if failures else len(given)
        stop = min(stops[-1], start + reach)
        chosen, loaded, table = start + is_left[start:stop].nonzero()[0], None, None
        try:
            if len(chosen):
                step(table := change(loaded := (part := records.part(given[chosen])).load()))
                kept.append((part, table))
        except (LocatedFault, RowError) as fault:
            failures += 1
            if len(chosen) > 1:
                row = fault.row if isinstance(fault, RowError) else records.suspect(given[chosen], fault)
                suspect = int(chosen[row := min(row, len(chosen) - 1)])
                if loaded is not None and len(loaded) == len(chosen) and (suspect, fault.cause) not in alike:
                    found = _bad_alike(table, row, columns, fault)
                    alike[suspect, fault.cause] = dict(
                        zip(chosen[list(found)].tolist(), found.values(), strict=True)
                    )
                stops += [border for border in (suspect + 1, suspect) if start < border < stops[-1]]
                continue
            if isinstance(fault, AmbiguityError):  # Other rows may resolve it; if not, the build stops.
                kept.append((part, table))
            else:
                bad = alike.pop((int(chosen[0]), fault.cause), {int(chosen[0]): fault.cause})
                causes |= zip(given[list(bad)].tolist(), bad.values(), strict=True)
                is_left[list(bad)] = False
                saved += _ATTEMPT_ROWS * (len(bad) - 1)
        if (start := stop) == stops[-1]:
            stops.pop()
    return causes


def _bad_alike(
    table: pa.Table | None, row: int, columns: Collection[str], fault: LocatedFault | RowError
) -> dict[int, str]:
    """`row`, and the later rows that surely fail in the column that `fault` blames, each with its cause.

    There is no `table` if the source's own change has refused the row.
    """
    import pyarrow.compute as pc

    causes, others = {row: fault.cause}, fault.others if isinstance(fault, RowError) else tuple
    if table is None:
        return dict(others()) | causes
    blamed = [fold(name) for name in columns if fault.cause.startswith(f"column {name!r}: ")]
    found = [place for place, name in enumerate(table.column_names) if fold(name) in blamed]
    if not blamed or len(found) > 1:  # Alone, a row of JSON may match another spelling of the key.
        return causes
    cells = (table.column(found[0]) if found else pa.nulls(len(table)))[row:]
    if cells[:1].null_count:
        same = cells.is_null()
    elif _is_exact(cells.type):
        same = pc.equal(cells, cells[0])
    else:
        same = pa.nulls(0, pa.bool_())
    causes |= {row + each: fault.cause for each in pc.indices_nonzero(same).to_pylist()}
    if _is_exact(getattr(cells.type, "value_type", cells.type)):
        for other, cause in others():
            causes.setdefault(max(other, row), cause)
    elif pa.types.is_floating(cells.type):  # A number with a fraction is no integer in a row alone either.
        is_whole = pc.equal(cells, pc.floor(cells)).fill_null(True).to_numpy()
        causes = {
            other: cause for other, cause in others() if other > row and not is_whole[other - row]
        } | causes
    return causes


def _is_exact(kind: pa.DataType) -> bool:
    """Whether a value of this type is the same in a row alone. Beside 1.5, JSON's 1 becomes 1.0."""
    return bool(kind == pa.string() or pa.types.is_integer(kind))


def _line_of(entry: dict[str, Any]) -> str:
    line = _to_json(entry)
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

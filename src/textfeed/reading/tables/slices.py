"""Slices, which are rows that are already in Arrow form, and the chunks that are made of them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import is_json, python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, split_lists
from textfeed.reading.faults import LocatedFault
from textfeed.reading.tables.grouping import group, least_chunk_bytes
from textfeed.reading.tables.joining import concat_tables

# Few enough that their text fits 32-bit offsets, unless documents average 256 KiB.
BATCH_ROWS = 8192


class Slice(NamedTuple):
    table: pa.Table
    place: str  # Such as "train.parquet, row".
    numbers: Sequence[int] | I64  # The rows' numbers there, for errors.
    length: int  # About how many bytes the rows take.
    share: int  # Their part of the source's size, for progress.
    faults: Mapping[int, str] = {}  # Rows that `skip_bad_rows` is to leave out, and why.

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling a slice of a table would copy all of that table's buffers.
        return _restore, (serialise(self.table), *self[1:])


def serialise(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _restore(serialised: pa.Buffer, *rest: Any) -> Slice:
    return Slice(pa.ipc.open_stream(serialised).read_all(), *rest)


class SliceChunk(NamedTuple):
    slices: list[Slice]
    size: int

    def load(self) -> pa.Table:
        for part in self.slices:
            for row, cause in part.faults.items():
                raise LocatedFault(f"{part.place} {part.numbers[row]}", row, cause)
        return concat_tables(part.table for part in self.slices)

    def locate(self, row: int) -> str:
        for part in self.slices:
            if row < len(part.numbers):
                return f"{part.place} {part.numbers[row]}"
            row -= len(part.numbers)
        return self.slices[-1].place.rpartition(",")[0]

    def records(self) -> Iterator["SliceRecords"]:
        return map(SliceRecords, self.slices)


class SliceRecords:
    """The `skipping.Records` of a slice."""

    def __init__(self, whole: Slice) -> None:
        self._whole, self.faults = whole, whole.faults

    def odd_groups(self) -> list[I64]:
        return []

    def __len__(self) -> int:
        return len(self._whole.table)

    def part(self, chosen: I64) -> SliceChunk:
        table, place, numbers, *_ = self._whole
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        spans = (slice(run[0], run[-1] + 1) for run in runs)
        return SliceChunk([Slice(table[rows], place, numbers[rows], 0, 0) for rows in spans], 0)

    def suspect(self, chosen: I64, fault: LocatedFault) -> int:
        return fault.offset

    def describe(self, record: int) -> tuple[dict[str, Any], str]:
        file, _, unit = self._whole.place.rpartition(", ")
        row = self._whole.table.slice(record, 1)
        cells = {name: python_values(row[name])[0] for name in row.column_names}
        text = json.dumps(cells, ensure_ascii=False, default=str)
        return {"file": file, unit: int(self._whole.numbers[record])}, text


def chunks_of(slices: Iterable[Slice], chunk_bytes: int, source_size: int) -> Iterator[SliceChunk]:
    return (SliceChunk(*grouped) for grouped in group(slices, chunk_bytes, source_size))


def cut_table(
    table: pa.Table, place: str, first_number: int, share: int | None, chunk_bytes: int
) -> Iterator[Slice]:
    """At least one slice. They divide `share` between them; if it is None, a slice's share is its length."""
    before = bytes_before_rows(table)
    start, chunk_bytes = 0, max(chunk_bytes, least_chunk_bytes(table.num_columns))
    while True:
        fitting = int(np.searchsorted(before, before[start] + chunk_bytes, "right")) - 1
        end = min(len(table), max(start + 1, fitting))
        length = int(before[end] - before[start])
        its_share = length if share is None else share * length // max(1, int(before[-1]))
        numbers = range(first_number + start, first_number + end)
        yield Slice(table.slice(start, end - start), place, numbers, length, its_share)
        if (start := end) == len(table):
            return


def bytes_before_rows(table: pa.Table) -> I64:
    """About how many bytes precede each row, and the end. It depends on the values, not on their buffers."""
    before = np.arange(len(table) + 1)
    for column in table.columns:
        sizes = [np.diff(_bytes_before(array, np.arange(len(array) + 1))) for array in column.chunks]
        before[1:] += np.cumsum(np.concatenate([np.zeros(0, np.int64), *sizes]))
    return before


def _bytes_before(array: pa.Array, indices: I64) -> I64:
    """Cumulative sizes plus a constant, only at `indices`: lists have far more items than there are rows."""
    if is_json(array.type):
        return _bytes_before(array.storage, indices)
    before = 4 * indices
    if array.type in (pa.string(), pa.binary()) and len(array):
        before += np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)[indices]
    elif pa.types.is_list(array.type):
        offsets, items = split_lists(array)
        before += _bytes_before(items, offsets[indices])
    elif pa.types.is_struct(array.type):
        for index in range(array.type.num_fields):
            before += _bytes_before(array.field(index), indices)
    elif pa.types.is_union(array.type):
        # Sizing each row of a union takes Python, but only text beside token lists comes here.
        before += offsets_from(np.array([len(str(value)) for value in array.to_pylist()], np.int64))[indices]
    return before

"""Rows of varying length in two flat arrays, and conversions between NumPy and Arrow.

The conversions go through buffers: `pa.array` and `to_numpy` would import pandas where it is installed.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from textfeed._base.kernels import I32, I64, U8, kernel, scratch
from textfeed._base.kernels.primitives import address_of, copy_bytes, load_i64, store_i64


def to_arrow(values: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def dtype_of(kind: pa.DataType) -> np.dtype[Any]:
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.byte_width}")


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """A view of an array of numbers that has no nulls."""
    return _view(array.buffers()[1], dtype_of(array.type), array.offset, len(array))


def _view(buffer: pa.Buffer | None, dtype: DTypeLike, first: int, count: int) -> NDArray[Any]:
    if not count:
        return np.empty(0, dtype)
    return np.frombuffer(buffer or b"", dtype, count, first * np.dtype(dtype).itemsize)


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def is_string(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _offsets_of(array: pa.Array) -> tuple[I64, int, int]:
    """Offsets that start at zero, and the start and count of the values that they cover."""
    if not len(array):
        return np.zeros(1, np.int64), 0, 0
    large = pa.types.is_large_list(array.type) or pa.types.is_large_string(array.type)
    offsets = _view(array.buffers()[1], np.int64 if large else np.int32, array.offset, len(array) + 1)
    first = int(offsets[0])
    if first or not large:
        offsets = np.subtract(offsets, first, dtype=np.int64)
    offsets.flags.writeable = False  # They may be the array's own.
    return offsets, first, int(offsets[-1])


def split_lists(array: pa.Array) -> tuple[I64, pa.Array]:
    offsets, first, count = _offsets_of(array)
    return offsets, array.values.slice(first, count)


def join_lists(offsets: I64, values: pa.Array) -> pa.Array:
    kind = pa.large_list(values.type)
    return pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets)], children=[values])


def offsets_from(lengths: NDArray[Any]) -> I64:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: I64 | int, counts: I64) -> I64:
    """`range(start, start + count)` for each pair, joined."""
    joined: I64 = np.repeat(starts - np.cumsum(counts) + counts, counts)
    joined += np.arange(len(joined))
    return joined


def row_holding(offsets: I64, position: int) -> int:
    """The row that the value at `position` belongs to."""
    return int(np.searchsorted(offsets, position, "right")) - 1


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. Strings are rows of UTF-8 bytes."""

    offsets: I64
    values: NDArray[Any]

    @classmethod
    def of_strings(cls, strings: pa.Array | Iterable[str]) -> Ragged:
        if isinstance(strings, pa.Array):
            offsets, first, count = _offsets_of(strings)
            return cls(offsets, _view(strings.buffers()[2], np.uint8, first, count))
        return cls.of_bytes(list(map(str.encode, strings)))

    @classmethod
    def of_lists(cls, lists: pa.Array) -> Ragged:
        """A view of lists of numbers that have no nulls."""
        offsets, values = split_lists(lists)
        return cls(offsets, to_numpy(values))

    @classmethod
    def of_bytes(cls, rows: Sequence[bytes]) -> Ragged:
        return cls(_offsets_for(rows), np.frombuffer(b"".join(rows), np.uint8))

    @classmethod
    def of_ids(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        offsets = _offsets_for(rows)
        return cls(offsets, np.fromiter(itertools.chain.from_iterable(rows), np.int32, offsets[-1]))

    @classmethod
    def concat(cls, parts: Sequence[Ragged]) -> Ragged:
        offsets = offsets_from(np.concatenate([part.lengths for part in parts]))
        values = [part.values for part in parts]
        dtype = np.result_type(*{each.dtype for each in values})
        return cls(offsets, np.concatenate(values, out=scratch(offsets[-1], dtype)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> I64:
        return np.diff(self.offsets)

    def slice(self, start: int, stop: int) -> Ragged:
        offsets = self.offsets[start : stop + 1]
        return Ragged(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    def parts(self, size: int) -> list[Ragged]:
        """Split into slices of whole rows with about `size` values each. There is always at least one."""
        borders = np.searchsorted(self.offsets, np.arange(size, self.offsets[-1], size)).tolist()
        starts = sorted({0, *borders} - {len(self)}) or [0]
        return [self.slice(start, stop) for start, stop in itertools.pairwise([*starts, len(self)])]

    def take(self, rows: NDArray[Any], groups: I64 | None = None) -> Ragged:
        """The given rows, joined into one for each group: `rows[groups[i]:groups[i + 1]]`."""
        rows = np.ascontiguousarray(rows, np.int32)
        groups = np.arange(len(rows) + 1) if groups is None else groups
        offsets = scratch(len(groups), np.int64)
        width, source = self.values.itemsize, self.values.view(np.uint8)
        # Guessing the size saves a pass over the rows. If it is too small, the kernel returns the true size.
        mean = len(self.values) // max(len(self), 1)
        total = min(len(rows) * (mean + 1), 4 * len(rows) + len(self.values))
        while True:
            values = scratch(total + _SLACK // width, self.values.dtype)
            room, total = total, _copy_rows(
                self.offsets, source, len(source), width, rows, groups, len(groups) - 1,
                offsets, values.view(np.uint8), total,
            )  # fmt: skip
            if total <= room:
                return Ragged(offsets, values[:total])

    def with_rows(self, rows: NDArray[Any], replacements: Ragged) -> Ragged:
        """A copy that has the rows of `replacements` at the indices `rows`."""
        order = np.arange(len(self), dtype=np.int32)
        order[rows] = np.arange(len(self), len(self) + len(rows))
        return Ragged.concat([self, replacements]).take(order)

    def as_strings(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)

    def as_lists(self) -> pa.Array:
        return join_lists(self.offsets, to_arrow(self.values))

    def decode(self) -> list[str]:
        strings: list[str] = self.as_strings().to_pylist()
        return strings


def _offsets_for(rows: Sequence[Any]) -> I64:
    return offsets_from(np.fromiter(map(len, rows), np.int64, len(rows)))


class Growing:
    """A `Ragged` that rows are appended to. What `rows` returned earlier stays valid."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.offsets: I64 = np.zeros(1, np.int64)
        self.values: NDArray[Any] = np.empty(0, dtype)
        self.count = 0

    @property
    def rows(self) -> Ragged:
        return Ragged(self.offsets[: self.count + 1], self.values[: self.used])

    @property
    def used(self) -> int:
        return int(self.offsets[self.count])

    def reserve(self, rows: int, values: int) -> None:
        self.values = grown(self.values, self.used, self.used + values)
        self.offsets = grown(self.offsets, self.count + 1, self.count + 1 + rows)

    def append(self, more: Ragged) -> None:
        self.reserve(len(more), len(more.values))
        used = self.used
        self.values[used : used + len(more.values)] = more.values
        self.offsets[self.count + 1 : self.count + 1 + len(more)] = more.offsets[1:] + used
        self.count += len(more)


def grown(array: NDArray[Any], used: int, needed: int) -> NDArray[Any]:
    if needed <= len(array):
        return array
    larger = scratch(max(needed, 2 * len(array)), array.dtype)
    larger[:used] = array[:used]
    return larger


# Most rows are a word or its few ids. Copying a fixed 16 bytes avoids a branch on their length.
_SLACK = 16


@kernel
def _copy_rows(
    offsets: I64, values: U8, size: int, width: int, rows: I32, groups: I64, group_count: int,
    out_offsets: I64, out: U8, room: int,
) -> int:  # fmt: skip
    """Returns the number of values. Those past `room` are counted and not written."""
    total = 0
    out_offsets[0] = 0
    for group in range(group_count):
        for index in range(groups[group], groups[group + 1]):
            first = offsets[rows[index]]
            count = offsets[rows[index] + 1] - first
            source, to = address_of(values) + first * width, address_of(out) + total * width
            total += count
            if total > room:
                continue
            if count * width <= _SLACK and first * width + _SLACK <= size:
                store_i64(to, load_i64(source))
                store_i64(to + 8, load_i64(source + 8))
            else:
                copy_bytes(to, source, count * width)
        out_offsets[group + 1] = total
    return total

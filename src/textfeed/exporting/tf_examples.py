"""Serializes Arrow columns as `tf.Example` records, without the protobuf library.

A first pass adds up each record's size. A second goes column by column, appending that column's entry to
every record.
"""

from __future__ import annotations

import contextlib
import gzip
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.files import Place, writing
from textfeed._base.kernels import I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, copy_bytes, load_i64
from textfeed._base.ragged import (
    Ragged,
    is_list,
    is_string,
    offsets_from,
    one_array,
    row_holding,
    split_lists,
    to_numpy,
)
from textfeed.errors import DataError, RowError, UsageError
from textfeed.reading.formats.tfrecord.frames import HEAD, TAIL, Frames, seal

# Protobuf tags: of the three kinds of list in a `Feature`, and of any message's first two fields.
_BYTES, _FLOATS, _INTEGERS = 0x0A, 0x12, 0x1A
_FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
_ROWS_AT_A_TIME = 4096


def write_tables(tables: Iterable[pa.Table], path: Place) -> int:
    """Write a record for each row, and count them. The file appears whole or not at all."""
    count = 0
    with record_file(path) as file:
        for table in tables:
            for start in range(0, len(table), _ROWS_AT_A_TIME):
                try:
                    file.write(records_of(table.slice(start, _ROWS_AT_A_TIME)).data.data)
                except RowError as error:
                    raise DataError(f"row {count + start + error.row}: {error.cause}") from None
            count += len(table)
    return count


@contextlib.contextmanager
def record_file(path: Place) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A file that is renamed to `path` if the block succeeds. It is compressed if `path` ends in `.gz`."""
    with writing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield packed
        else:
            yield file


def records_of(table: pa.Table) -> Frames:
    """A framed record for each row. A null leaves its key out, and a struct's fields are `name/field`."""
    entries = [
        _Entries(name, array)
        for column, chunks in zip(table.column_names, table.columns, strict=True)
        for name, array in _leaves(column, one_array(chunks))
    ]
    if len(names := [each.name for each in entries]) > len(set(names)):
        raise UsageError(f"a record cannot have a key twice, as in {names}")
    sizes = np.zeros(len(table), np.int64)
    for each in entries:
        each.measure(sizes)
    borders = np.empty(len(table) + 1, np.int64)
    frames = Frames(scratch(_place(sizes, len(table), HEAD + TAIL, borders), np.uint8), borders)
    cursors = borders[:-1] + HEAD
    _begin(sizes, len(table), frames.data, cursors)
    for each in entries:
        each.write(frames.data, cursors)
    seal(frames)
    return frames


def _leaves(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type.names, array.flatten(), strict=True):
            yield from _leaves(f"{name}/{field}", child)
    elif not pa.types.is_null(array.type):
        yield name, array


class _Entries:
    """One column as lists of bytes, float32 or int64."""

    def __init__(self, name: str, array: pa.Array) -> None:
        self.name, self._key, self._count = name, np.frombuffer(name.encode(), np.uint8), len(array)
        if pa.types.is_fixed_size_list(array.type):
            array = array.cast(pa.large_list(array.type.value_type))
        self._present = _validity(array).view(np.uint8)
        if is_list(array.type):
            if array.null_count:  # In Arrow, a null list may still span values.
                array = array.fill_null([])
            self._offsets, values = split_lists(array)
            if values.null_count:
                row = row_holding(self._offsets, int(_validity(values).argmin()))
                raise RowError(row, f"the list in {name!r} holds a null, which a tf.Example cannot")
        else:
            self._offsets = offsets_from(self._present)
            values = array.drop_null() if array.null_count else array
        self._kind, self._ends, self._values = self._plain(values)
        self._values_sizes = np.empty(self._count, np.int64)

    def _plain(self, values: pa.Array) -> tuple[int, I64, U8]:
        """The kind of list, where each string ends, and the values' bytes."""
        kind, no_ends = values.type, np.empty(0, np.int64)
        if pa.types.is_dictionary(kind):
            return self._plain(values.dictionary_decode())
        if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
            return self._plain(values.cast(pa.large_binary()))
        if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            return self._plain(values.view(pa.string() if pa.types.is_binary(kind) else pa.large_string()))
        if is_string(kind):
            strings = Ragged.of_strings(values)
            return _BYTES, strings.offsets, strings.values
        if pa.types.is_null(kind):
            return 0, no_ends, np.empty(0, np.uint8)
        if pa.types.is_floating(kind):
            return _FLOATS, no_ends, self._converted(to_numpy(values), np.float32)
        if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            numbers = to_numpy(values.cast(pa.uint8()) if pa.types.is_boolean(kind) else values)
            return _INTEGERS, no_ends, self._converted(numbers, np.int64)
        raise UsageError(
            f"a tf.Example holds strings, bytes and numbers, or lists of them, but {self.name!r} has {kind}; "
            "leave the column out with `select`, or change it with `map`"
        )

    def _converted(self, numbers: NDArray[Any], dtype: type[np.generic]) -> U8:
        with np.errstate(over="ignore"):
            converted: NDArray[Any] = numbers.astype(dtype, copy=False)
        if numbers.dtype in (np.uint64, np.float64):
            is_lost = converted < 0 if dtype is np.int64 else np.isinf(converted) & np.isfinite(numbers)
            if is_lost.any():
                place = int(is_lost.argmax())
                cause = f"{numbers[place]} in {self.name!r} does not fit {dtype.__name__}"
                raise RowError(row_holding(self._offsets, place), cause)
        return converted.view(np.uint8)

    def measure(self, sizes: I64) -> None:
        _measure(
            self._kind, len(self._key), self._present, self._offsets, self._ends, self._values, self._count,
            self._values_sizes, sizes,
        )  # fmt: skip

    def write(self, out: U8, cursors: I64) -> None:
        _write(
            self._kind, self._key, len(self._key), self._present, self._offsets, self._ends, self._values,
            self._count, self._values_sizes, out, cursors,
        )  # fmt: skip


def _validity(array: pa.Array) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.ones(len(array), bool)
    return to_numpy(array.is_valid().cast(pa.uint8())).view(bool)


@helper
def _varint_size(value: int) -> int:
    if 0 <= value < 1 << 21:
        return 1 + (value >= 1 << 7) + (value >= 1 << 14)
    size = 1
    while value >= 128:
        value, size = value >> 7, size + 1
    return 10 if value < 0 else size


@helper
def _field_size(content: int) -> int:
    return 1 + _varint_size(content) + content


@helper
def _put_varint(out: U8, position: int, value: int) -> int:
    while not 0 <= value < 128:
        out[position] = value & 127 | 128
        value, position = value >> 7 & (1 << 57) - 1, position + 1
    out[position] = value
    return position + 1


@helper
def _put_head(out: U8, position: int, tag: int, content: int) -> int:
    out[position] = tag
    return _put_varint(out, position + 1, content)


@helper
def _nested_sizes(kind: int, key_size: int, values_size: int) -> tuple[int, int, int]:
    """The sizes of the list, the Feature and the map entry around some values."""
    listed = values_size if kind == _BYTES or not values_size else _field_size(values_size)
    feature = _field_size(listed) if kind else 0
    return listed, feature, _field_size(key_size) + _field_size(feature)


@kernel
def _measure(
    kind: int, key_size: int, present: U8, offsets: I64, ends: I64, values: U8, count: int,
    values_sizes: I64, sizes: I64,
) -> int:  # fmt: skip
    for row in range(count):
        size = 0
        if kind == _BYTES:
            for index in range(offsets[row], offsets[row + 1]):
                size += _field_size(ends[index + 1] - ends[index])
        elif kind == _INTEGERS:
            for index in range(offsets[row], offsets[row + 1]):
                size += _varint_size(load_i64(address_of(values) + 8 * index))
        else:
            size = 4 * (offsets[row + 1] - offsets[row])
        values_sizes[row] = size
        if present[row]:
            sizes[row] += _field_size(_nested_sizes(kind, key_size, size)[2])
    return 0


@kernel
def _place(sizes: I64, count: int, framing: int, borders: I64) -> int:
    borders[0] = 0
    for row in range(count):
        borders[row + 1] = borders[row] + framing + _field_size(sizes[row])
    return borders[count]  # type: ignore[no-any-return]


@kernel
def _begin(sizes: I64, count: int, out: U8, cursors: I64) -> int:
    for row in range(count):
        cursors[row] = _put_head(out, cursors[row], _FIRST_FIELD, sizes[row])
    return 0


@kernel
def _write(
    kind: int, key: U8, key_size: int, present: U8, offsets: I64, ends: I64, values: U8, count: int,
    values_sizes: I64, out: U8, cursors: I64,
) -> int:  # fmt: skip
    to, source = address_of(out), address_of(values)
    for row in range(count):
        if not present[row]:
            continue
        size = values_sizes[row]
        listed, feature, entry = _nested_sizes(kind, key_size, size)
        position = _put_head(out, _put_head(out, cursors[row], _FIRST_FIELD, entry), _FIRST_FIELD, key_size)
        copy_bytes(to + position, address_of(key), key_size)
        position = _put_head(out, position + key_size, _SECOND_FIELD, feature)
        if kind:
            position = _put_head(out, position, kind, listed)
        if kind == _BYTES:
            for index in range(offsets[row], offsets[row + 1]):
                length = ends[index + 1] - ends[index]
                position = _put_head(out, position, _FIRST_FIELD, length)
                copy_bytes(to + position, source + ends[index], length)
                position += length
        elif size:
            position = _put_head(out, position, _FIRST_FIELD, size)
            if kind == _FLOATS:
                copy_bytes(to + position, source + 4 * offsets[row], size)
                position += size
            else:
                for index in range(offsets[row], offsets[row + 1]):
                    position = _put_varint(out, position, load_i64(source + 8 * index))
        cursors[row] = position
    return 0

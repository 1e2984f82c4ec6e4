"""`tf.Example` messages to columns.

Example{1: Features{1: repeated {1: key, 2: Feature}}}, where a Feature holds one list: 1 of bytes, 2 of
float32 or 3 of int64, each with its values in field 1. One kernel finds each key's lists, and another
decodes one key's.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, copy_bytes, load_u8, load_u32, store_i64, store_u32
from textfeed._base.ragged import to_arrow
from textfeed.errors import RowError
from textfeed.reading.formats.tfrecord.frames import Frames

# A kind is the tag of its field in a Feature.
NO_KIND, BYTES, FLOATS, INTEGERS = 0, 0x0A, 0x12, 0x1A
KIND_NAMES = {BYTES: "bytes", FLOATS: "floats", INTEGERS: "integers"}

_FIRST_FIELD, _SECOND_FIELD, _ONE_INTEGER, _ONE_FLOAT = 0x0A, 0x12, 0x08, 0x0D
_HEAD, _TAIL = 12, 4  # As in `frames`; cached object code is rebuilt only when its own module changes.
# The fields of a row of `keys`, and of a node in a key's linked list of values.
_NAME, _NAME_END, _KIND, _BYTES, _FIRST, _LAST, _KEY_FIELDS = range(7)
_RECORD, _START, _END, _NEXT, _LIST_FIELDS = range(5)
_MALFORMED, _SEQUENCES, _MANY_KEYS, _OTHER_KIND = -1, -2, -3, -4
_NO_EXAMPLE = "it is not a tf.Example"
_USUAL_KEYS = 16


@dataclass(frozen=True)
class Column:
    """One key's lists. Values are binary, float32 or int64; a record without the key has an empty list."""

    kind: int
    present: NDArray[np.bool_]
    offsets: I32
    values: pa.Array


class Examples:
    """Some records, of less than 2 GiB together."""

    def __init__(self, frames: Frames, most_keys: int) -> None:
        self.frames = frames
        self._data, self._count = frames.data, len(frames.borders) - 1
        place = np.zeros(1, np.int64)
        for keys in (min(_USUAL_KEYS, most_keys), most_keys):  # Room for the most takes long to allocate.
            self._keys = np.empty((keys, _KEY_FIELDS), np.int32)
            # A list takes at least two bytes, and a record keeps one for each key.
            self._lists = scratch(_LIST_FIELDS * min(len(self._data) // 2, keys * self._count), np.int32)
            found = _index(self._data, frames.borders, self._count, self._keys, keys, self._lists, place)
            if found != _MANY_KEYS:
                break
        if found < 0:
            causes = {
                _MALFORMED: _NO_EXAMPLE,
                _SEQUENCES: "it is a tf.SequenceExample, and only tf.Example is read",
                _MANY_KEYS: f"the records have more than {most_keys:,} different keys",
                _OTHER_KIND: "one of its keys holds another kind of value than in an earlier record",
            }
            raise RowError(int(place[0]), causes[found])
        self._numbers = {self._name(number): number for number in range(found)}

    def _name(self, number: int) -> str:
        key = self._keys[number]
        try:
            return self._data[key[_NAME] : key[_NAME_END]].tobytes().decode()
        except UnicodeDecodeError:
            record = self._lists[_LIST_FIELDS * key[_FIRST] + _RECORD]
            raise RowError(int(record), f"{_NO_EXAMPLE}: a key is not UTF-8") from None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def column(self, name: str) -> Column:
        present, offsets = np.zeros(self._count, np.uint8), np.zeros(self._count + 1, np.int32)
        if name not in self._numbers:
            return Column(NO_KIND, present.view(bool), offsets, pa.nulls(0))
        kind, size, first = self._keys[self._numbers[name], _KIND : _FIRST + 1].tolist()
        values = scratch(8 * size if kind == INTEGERS else size, np.uint8)
        ends = scratch(size // 2 + 1 if kind == BYTES else 1, np.int32)
        count = _decode(self._data, self._lists, first, kind, present, offsets, values, ends)
        if count < 0:
            raise RowError(-1 - count, f"{_NO_EXAMPLE}: the list of {name!r} is malformed")
        np.maximum.accumulate(offsets, out=offsets)
        if kind == BYTES:
            buffers = [ends[: count + 1].copy(), values[: ends[count]]]
            array = pa.Array.from_buffers(pa.binary(), count, [None, *map(pa.py_buffer, buffers)])
        elif kind == NO_KIND:
            array = pa.nulls(0)
        else:
            dtype = np.dtype(np.int64 if kind == INTEGERS else np.float32)
            array = to_arrow(values[: count * dtype.itemsize].view(dtype).copy())
        return Column(kind, present.view(bool), offsets, array)


@helper
def _varint(base: int, position: int, end: int) -> tuple[int, int]:
    """A number and the position after it, which is -1 if there is none before `end`."""
    value = shift = 0
    while position < end and shift < 70:
        byte = load_u8(base + position)
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
        shift += 7
    return 0, -1


@helper
def _field(base: int, position: int, end: int) -> tuple[int, int, int]:
    """A field's tag, and where its content starts and stops. The tag is -1 unless it lies before `end`."""
    tag, start = _varint(base, position, end)
    if start < 0 or tag < 8:
        return -1, end, end
    wire_type, length = tag & 7, -1
    if wire_type == 2:
        length, start = _varint(base, start, end)
    elif wire_type == 0:
        length = _varint(base, start, end)[1] - start
    elif wire_type == 5:
        length = 4
    elif wire_type == 1:
        length = 8
    if start < 0 or not 0 <= length <= end - start:
        return -1, end, end
    return tag, start, start + length


@helper
def _entry(base: int, position: int, end: int) -> tuple[int, int, int, int, int]:
    """The kind of a map entry's list, or -1; where its key starts and stops; and where its list does."""
    kind = name = name_end = first = last = 0
    while position < end:
        tag, start, position = _field(base, position, end)
        if tag < 0:
            kind = -1
        elif tag == _FIRST_FIELD:
            name, name_end = start, position
        while tag == _SECOND_FIELD and start < position:
            inner, content, start = _field(base, start, position)
            if inner < 0:
                kind = -1
            elif inner == BYTES or inner == FLOATS or inner == INTEGERS:  # noqa: SIM109 - a tuple allocates
                kind, first, last = -1 if kind else inner, content, start
    return kind, name, name_end, first, last


@helper
def _has_name(data: U8, keys: I32, key: int, name: int, name_end: int) -> bool:
    known = keys[_KEY_FIELDS * key + _NAME]
    if keys[_KEY_FIELDS * key + _NAME_END] - known != name_end - name:
        return False
    differences = 0
    for index in range(name_end - name):
        differences += data[known + index] != data[name + index]
    return differences == 0


@kernel
def _index(data: U8, borders: I64, count: int, keys: I32, most_keys: int, lists: I32, place: I64) -> int:
    """Links each key's lists together. Returns the number of keys, or an error code for record `place[0]`."""
    base = address_of(data)
    key_count = list_count = key = 0
    for record in range(count):
        place[0] = record
        position, end = borders[record] + _HEAD, borders[record + 1] - _TAIL
        while position < end:
            tag, start, position = _field(base, position, end)
            if tag != _FIRST_FIELD:
                return _SEQUENCES if tag == _SECOND_FIELD else _MALFORMED
            while start < position:
                tag, content, start = _field(base, start, position)
                kind, name, name_end, first, last = _entry(base, content, start)
                if tag != _FIRST_FIELD or kind < 0:
                    return _MALFORMED
                # Keys mostly come in the same order, so the search starts after the previous one.
                tried = 0
                while tried < key_count:
                    key = key + 1 if key + 1 < key_count else 0
                    if _has_name(data, keys, key, name, name_end):
                        break
                    tried += 1
                if tried == key_count:
                    if key_count == most_keys:
                        return _MANY_KEYS
                    key, key_count = key_count, key_count + 1
                    known = _KEY_FIELDS * key
                    keys[known + _NAME], keys[known + _NAME_END] = name, name_end
                    keys[known + _KIND] = keys[known + _BYTES] = 0
                    keys[known + _FIRST], keys[known + _LAST] = list_count, -1
                known = _KEY_FIELDS * key
                if kind and keys[known + _KIND] and kind != keys[known + _KIND]:
                    return _OTHER_KIND
                keys[known + _KIND] |= kind
                keys[known + _BYTES] += last - first
                own = _LIST_FIELDS * keys[known + _LAST]
                if own < 0 or lists[own + _RECORD] != record:  # Else the key came twice, and the last wins.
                    if own >= 0:
                        lists[own + _NEXT] = list_count
                    keys[known + _LAST], own = list_count, _LIST_FIELDS * list_count
                    list_count += 1
                lists[own + _RECORD], lists[own + _NEXT] = record, -1
                lists[own + _START], lists[own + _END] = first, last
    return key_count


@kernel
def _decode(data: U8, lists: I32, link: int, kind: int, present: U8, offsets: I32, out: U8, ends: I32) -> int:
    """Returns the number of values, or `-1 - record` for a malformed list."""
    base, to = address_of(data), address_of(out)
    count = ends[0] = 0
    while link >= 0:
        own = _LIST_FIELDS * link
        record: int = lists[own + _RECORD]
        position, end = lists[own + _START] + 0, lists[own + _END] + 0
        while position < end:
            tag, start, position = _field(base, position, end)
            if kind == BYTES and tag == _FIRST_FIELD:
                copy_bytes(to + ends[count], base + start, position - start)
                ends[count + 1] = ends[count] + position - start
                count += 1
            elif kind == FLOATS and (tag == _FIRST_FIELD or tag == _ONE_FLOAT):  # noqa: SIM109
                while start + 4 <= position:
                    store_u32(to + 4 * count, load_u32(base + start))
                    start, count = start + 4, count + 1
                if start != position:
                    return -1 - record
            elif kind == INTEGERS and (tag == _FIRST_FIELD or tag == _ONE_INTEGER):  # noqa: SIM109
                while start < position:
                    value, start = _varint(base, start, position)
                    if start < 0:
                        return -1 - record
                    store_i64(to + 8 * count, value)
                    count += 1
            else:
                return -1 - record
        present[record], offsets[record + 1] = 1, count
        link = lists[own + _NEXT]
    return count

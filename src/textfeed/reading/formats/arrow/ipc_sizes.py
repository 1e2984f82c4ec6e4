"""The unpacked sizes of an Arrow IPC file's buffers, which pyarrow gives only after unpacking them.

The fields are numbered as in Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from textfeed.reading.tables.value_sizes import VALUE_BYTES

_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3  # Of a message.
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3  # Types of header.
_DATA = 1  # Of a dictionary batch.
_NODES, _BUFFERS, _COMPRESSION = 1, 2, 3  # Of a record batch.
_DICTIONARIES, _BATCHES = 2, 3  # Of the footer.
_AFTER_FOOTER = 10


class _Table(NamedTuple):
    """A FlatBuffers table."""

    data: bytes
    start: int

    def _at(self, place: int, kind: str) -> int:
        return int(struct.unpack_from(kind, self.data, place)[0])

    def find(self, field: int) -> int:
        """Where a field lies, or 0 if it is absent."""
        slots, slot = self.start - self._at(self.start, "<i"), 4 + 2 * field
        offset = self._at(slots + slot, "<H") if slot < self._at(slots, "<H") else 0
        return offset and self.start + offset

    def number(self, field: int, kind: str) -> int:
        return (place := self.find(field)) and self._at(place, kind)

    def table(self, field: int) -> "_Table":
        return _Table(self.data, self.find(field) + self.number(field, "<I"))

    def structs(self, field: int, kind: str) -> Iterator[tuple[Any, ...]]:
        start = self.table(field).start
        size = start and self._at(start, "<I") * struct.calcsize(kind)
        return struct.iter_unpack(kind, self.data[start + 4 : start + 4 + size])


def unpacked_sizes(file: IO[bytes], *, has_footer: bool) -> Iterator[int]:
    """Each batch's size: what its compressed buffers declare, and at least `VALUE_BYTES` for each value."""
    size = file.seek(0, 2)

    def read(start: int, count: int) -> bytes:
        if not 0 <= start <= start + count <= size:  # Arrow would notice only after allocating.
            raise ValueError("a part of it lies beyond its end")
        file.seek(start)
        return file.read(count)

    def number(start: int, width: int) -> int:
        return int.from_bytes(read(start, width), "little", signed=True)

    def root(start: int, length: int) -> _Table:
        return _Table(read(start, length), number(start, 4))

    def messages(start: int) -> Iterator[tuple[_Table, int]]:
        while start < size:
            start += 8 if number(start, 4) == -1 else 4
            if (length := number(start - 4, 4)) <= 0:
                return
            message, body = root(start, length), start + length
            read(start := body + message.number(_BODY_LENGTH, "<Q"), 0)
            yield message, body

    found = messages(0)
    if has_footer:
        length = number(size - _AFTER_FOOTER, 4)
        footer = root(size - _AFTER_FOOTER - length, length)
        blocks = [*footer.structs(_DICTIONARIES, "<qqq"), *footer.structs(_BATCHES, "<qqq")]
        found = (next(messages(start)) for start, _, _ in blocks)
    for message, body in found:
        kind, header = message.number(_HEADER_TYPE, "<B"), message.table(_HEADER)
        batch = header.table(_DATA) if kind == _DICTIONARY_BATCH else header
        if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
            buffers = batch.structs(_BUFFERS, "<qq") if batch.find(_COMPRESSION) else ()
            unpacked = sum(max(0, number(body + start, 8)) for start, length in buffers if length)
            yield max(unpacked, VALUE_BYTES * sum(count for count, _ in batch.structs(_NODES, "<Qq")))

"""TFRecord's framing: a 64-bit length, its checksum, the data, and the data's checksum."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64, U8, U32, helper, kernel
from textfeed._base.kernels.primitives import address_of, load_i64, load_u8, load_u32, store_i64, store_u32
from textfeed.errors import RowError

HEAD, TAIL = 12, 4
_READ_BYTES = 1 << 20
_BAD_LENGTH, _TOO_LONG, _BAD_DATA = 1, 2, 3


class Frames(NamedTuple):
    """Record `i` with its framing is `data[borders[i]:borders[i + 1]]`."""

    data: U8
    borders: I64


def read_frames(read: Callable[[int], bytes], most_records: int, longest: int) -> Iterator[Frames]:
    """Verified records, some at a time. A `RowError` counts from the first record not yet yielded."""
    data, wanted = np.empty(0, np.uint8), HEAD
    fault = np.zeros(1, np.int64)
    while True:
        parts, size = [data.tobytes()], len(data)
        while size < wanted and (more := read(_READ_BYTES)):
            parts.append(more)
            size += len(more)
        if not size:
            return
        if size < wanted:
            raise RowError(0, "the file ends within this record")
        data = np.frombuffer(b"".join(parts), np.uint8)
        while True:
            borders = np.empty(most_records + 1, np.int64)
            count = _find(data, len(data), most_records, longest, _crc_tables(), borders, fault)
            if fault[0]:
                raise RowError(count, _explain(int(fault[0]), longest))
            if not count:
                break
            yield Frames(data[: borders[count]], borders[: count + 1])
            data = data[borders[count] :]
        wanted = HEAD if len(data) < HEAD else HEAD + int.from_bytes(data[:8].tobytes(), "little") + TAIL


def _explain(fault: int, longest: int) -> str:
    if fault == _TOO_LONG:
        return f"it is longer than the limit of {longest:,} bytes"
    if fault == _BAD_DATA:
        return "it does not match its checksum, so the file is damaged"
    return (
        "its length does not match its checksum, so the file is damaged or is no TFRecord file "
        "(the name of a compressed one ends in .gz)"
    )


def seal(frames: Frames) -> None:
    """Fills in the lengths and checksums around records whose data is already in place."""
    _seal(frames.data, frames.borders, len(frames.borders) - 1, _crc_tables())


@functools.cache
def _crc_tables() -> U32:
    """CRC-32C of each byte followed by 0 to 15 zero bytes, so that a step can take 16 bytes."""
    first = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        first = (first >> 1) ^ (first & 1) * np.uint32(0x82F63B78)
    tables = [first]
    for _ in range(15):
        tables.append((tables[-1] >> 8) ^ first[tables[-1] & 255])
    return np.concatenate(tables)


@helper
def _crc_of_word(word: int, zeros_after: int, tables: U32) -> int:
    crc = 0
    for byte in range(8):
        crc ^= load_u32(address_of(tables) + 4 * (256 * (zeros_after + 7 - byte) + (word >> 8 * byte & 255)))
    return crc


@helper
def _checksum(address: int, size: int, tables: U32) -> int:
    crc, end = 0xFFFFFFFF, address + size
    while address + 16 <= end:
        first, second = load_i64(address) ^ crc, load_i64(address + 8)
        crc = _crc_of_word(second, 0, tables) ^ _crc_of_word(first, 8, tables)
        address += 16
    if address + 8 <= end:
        crc = _crc_of_word(load_i64(address) ^ crc, 0, tables)
        address += 8
    while address < end:
        crc = crc >> 8 ^ load_u32(address_of(tables) + 4 * ((crc ^ load_u8(address)) & 255))
        address += 1
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@kernel
def _find(data: U8, size: int, most: int, longest: int, tables: U32, borders: I64, fault: I64) -> int:
    """The number of complete records with valid checksums at the start of `data`."""
    count = position = borders[0] = 0
    while count < most and position + HEAD <= size:
        head = address_of(data) + position
        length = load_i64(head)
        if _checksum(head, 8, tables) != load_u32(head + 8):
            fault[0] = _BAD_LENGTH
        elif not 0 <= length <= longest:
            fault[0] = _TOO_LONG
        elif position + HEAD + length + TAIL > size:
            break
        elif _checksum(head + HEAD, length, tables) != load_u32(head + HEAD + length):
            fault[0] = _BAD_DATA
        if fault[0]:
            break
        position += HEAD + length + TAIL
        count += 1
        borders[count] = position
    return count


@kernel
def _seal(data: U8, borders: I64, count: int, tables: U32) -> int:
    for record in range(count):
        head = address_of(data) + borders[record]
        length = borders[record + 1] - borders[record] - HEAD - TAIL
        store_i64(head, length)
        store_u32(head + 8, _checksum(head, 8, tables))
        store_u32(head + HEAD + length, _checksum(head + HEAD, length, tables))
    return 0

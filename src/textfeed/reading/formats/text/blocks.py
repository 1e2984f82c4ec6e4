"""Text in a padded buffer, and the kernels that find its lines and copy spans of it into columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, U8, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_equal,
    copy_bytes,
    load_u8,
    load_u16,
    trailing_zeros,
)
from textfeed.reading.faults import Fault
from textfeed.reading.files.compression import count_byte, undecodable
from textfeed.reading.tables.buffers import Flags, string_array

PADDING = 128
_TAB, _LF, _CR, _SPACE = b"\t\n\r "
_CRLF = _CR | _LF << 8


class Block(NamedTuple):
    """`size` bytes that end with a line feed, if there are any, and then `PADDING` zeros."""

    data: U8
    size: int
    parts: Sequence[tuple[int, int]] = ()  # Where the bytes of each extent start and end.

    def text(self, start: int, end: int) -> str:
        return self.data[start:end].tobytes().decode(errors="replace")

    def part_spans(self) -> tuple[I32, I32]:
        starts, ends = np.array(self.parts, np.int32).T.copy()
        return starts, ends


class Lines(NamedTuple):
    starts: I32
    ends: I32  # Before LF or CRLF.
    blank: Flags

    def without_blank(self) -> tuple[I32, I32]:
        kept = ~self.blank if self.blank.any() else slice(None)
        return self.starts[kept], self.ends[kept]


def block_of(window: bytes) -> Block:
    ending = b"\n" if window and not window.endswith(b"\n") else b""
    return Block(np.frombuffer(window + (ending + bytes(PADDING)), np.uint8), len(window) + len(ending))


def check_utf8(block: Block, encoding: str | None = None) -> None:
    """Raises a `Fault` at invalid UTF-8. `encoding` is the file's own, if `Recoded` has converted it."""
    try:
        string_array(np.array([0, block.size], np.int32), block.data).validate(full=True)
    except pa.ArrowInvalid:
        try:
            str(block.data.data[: block.size], "utf-8")  # Arrow is faster, but does not say where.
        except UnicodeDecodeError as error:
            bad = bytes(error.object[error.start : error.end])
            if encoding:
                mark = error.object[error.start : error.start + 3].decode(errors="surrogatepass")
                bad = bytes([ord(mark) & 0xFF])
            raise Fault(error.start, undecodable(bad, encoding or "UTF-8")) from None


def find_lines(block: Block) -> Lines:
    most = count_byte(block.data, _LF)  # Exact, because with huge pages even unwritten space takes memory.
    starts, ends, blank = scratch(most, np.int32), scratch(most, np.int32), scratch(most, np.uint8)
    count = _find_lines(block.data, block.size, starts, ends, blank)
    return Lines(starts[:count], ends[:count], blank[:count].view(bool))


def find_paragraphs(block: Block) -> tuple[I32, I32]:
    starts, ends, blank = find_lines(block)
    first, after = runs_of(~blank)
    return starts[first], ends[after - 1]


def copy_spans(block: Block, starts: I32, ends: I32, *, crlf_to_lf: bool = False) -> tuple[I32, U8]:
    """The spans' bytes end to end, and their offsets there."""
    count = len(starts)
    offsets, copied = scratch(count + 1, np.int32), scratch(int((ends - starts).sum()), np.uint8)
    size = _copy_spans(block.data, starts, ends, count, crlf_to_lf, offsets, copied)
    return offsets, copied[:size]


def strings_at(block: Block, starts: I32, ends: I32, *, crlf_to_lf: bool = False) -> pa.Array:
    return string_array(*copy_spans(block, starts, ends, crlf_to_lf=crlf_to_lf))


def runs_of(flags: Flags) -> tuple[I32, I32]:
    """Where each run of true flags starts, and the index after its end."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).astype(np.int32)
    return edges[0::2], edges[1::2]


@kernel
def _find_lines(data: U8, size: int, starts: I32, ends: I32, blank: U8) -> int:
    base = address_of(data)
    count = start = at = 0
    while at < size:
        line_feeds = bytes_equal(base + at, _LF)
        while line_feeds:
            end = at + trailing_zeros(line_feeds)
            line_feeds &= line_feeds - 1
            first = start
            while (
                (load_u8(base + first) == _SPACE)
                | (load_u8(base + first) == _TAB)
                | (load_u8(base + first) == _CR)
            ):
                first += 1
            starts[count] = start
            ends[count] = end - 1 if end > start and load_u8(base + end - 1) == _CR else end
            blank[count] = first == end
            count += 1
            start = end + 1
        at += 64
    return count


@kernel
def _copy_spans(data: U8, starts: I32, ends: I32, count: int, crlf_to_lf: int, offsets: I32, out: U8) -> int:
    base = address_of(data)
    size = index = 0
    offsets[0] = 0
    while index < count:
        at, end = base + starts[index], base + ends[index]
        while at < end:
            stop = end
            if crlf_to_lf:
                if load_u16(at) == _CRLF and at + 1 < end:
                    at += 1
                stop = min(end, at + 1 + trailing_zeros(bytes_equal(at + 1, _CR)))
            copy_bytes(address_of(out) + size, at, stop - at)
            size += stop - at
            at = stop
        index += 1
        offsets[index] = size
    return size

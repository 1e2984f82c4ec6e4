"""Finds the delimiters and line feeds that lie outside quoted cells, 64 bytes at a time.

Each class of byte becomes a 64-bit mask, with bit i for byte i. A running XOR over the mask of quotes gives
the bytes inside quotes, so the cost hardly depends on how many cells and quotes there are. The scan is
strict: it stops at a closing quote that neither ends its cell nor is doubled.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, load_u8, shift_right, trailing_zeros

QUOTE, LF, CR, SPACE, _COMMA = b'"\n\r ,'

# The bits of `Scan.seen`. A bare quote is one in an unquoted cell, where it is ordinary text.
QUOTED_CELL, DOUBLED_QUOTE, BARE_QUOTE, QUOTED_COMMA, QUOTED_SEPARATOR = 1, 2, 4, 8, 16
NEVER_CLOSED, TEXT_AFTER_QUOTE = 32, 64


class Dialect(NamedTuple):
    delimiter: str
    quoting: bool
    is_spaced: bool = False  # Whether a space after a delimiter belongs to the delimiter.

    @property
    def delimiter_bytes(self) -> int:
        return len(self.delimiter.encode())


class Scan(NamedTuple):
    """One mask for each 64 bytes, up to the last line feed or the first misplaced quote."""

    cell_ends: I64  # The delimiters and line feeds outside quotes.
    row_ends: I64  # Only the line feeds.
    seen: int

    @property
    def misplaced_quote(self) -> int:
        """`NEVER_CLOSED`, `TEXT_AFTER_QUOTE` or 0."""
        return self.seen & (NEVER_CLOSED | TEXT_AFTER_QUOTE)

    @property
    def size(self) -> int:
        """The number of bytes in whole rows."""
        if not self.row_ends.any():
            return 0
        last = len(self.row_ends) - 1 - int((self.row_ends[::-1] != 0).argmax())
        return 64 * last + int(self.row_ends.view(np.uint64)[last]).bit_length()


def scan(text: U8, dialect: Dialect) -> Scan:
    """`text` starts outside quotes, and is a view of an array that goes on for at least 64 bytes."""
    cell_ends, row_ends = scratch(2 * (len(text) // 64 + 1), np.int64).reshape(2, -1)
    text, delimiter = _with_one_byte(text, dialect.delimiter.encode())
    seen, settings = np.zeros(1, np.int64), (delimiter, dialect.quoting, dialect.is_spaced)
    count = _scan(text, len(text), *settings, cell_ends, row_ends, seen)
    return Scan(cell_ends[:count], row_ends[:count], int(seen[0]))


def _with_one_byte(text: U8, delimiter: bytes) -> tuple[U8, int]:
    """The text to scan and the byte to look for. A longer delimiter becomes a run of one that UTF-8 lacks."""
    if len(delimiter) == 1:
        return text, delimiter[0]
    marked = text.tobytes().replace(b"\xff", b"\xfe").replace(delimiter, b"\xff" * len(delimiter))
    return np.frombuffer(marked + bytes(64), np.uint8)[: len(text)], 0xFF


def may_open_quote(text: U8, delimiter: str) -> bool:
    """Whether a quote stands after a line feed, a delimiter, or a delimiter and a space.

    `text` is as for `scan`. Only such a quote, or one at its very start, can open a cell.
    """
    return bool(_may_open_quote(text, len(text), delimiter.encode()[-1]))


@kernel
def _may_open_quote(text: U8, size: int, delimiter: int) -> int:
    start = separators = delimiters = spaces = 0  # The masks are those of the previous 64 bytes.
    while start < size:
        address, last_separators, last_spaces = address_of(text) + start, separators, spaces
        last_delimiters, delimiters = delimiters, bytes_equal(address, delimiter)
        separators = delimiters | bytes_equal(address, LF)
        spaces = _following(delimiters, last_delimiters) & bytes_equal(address, SPACE)
        cell_starts = _following(separators, last_separators) | _following(spaces, last_spaces)
        if cell_starts & bytes_equal(address, QUOTE) & shift_right(-1, max(64 - size + start, 0)):
            return 1
        start += 64
    return 0


@helper
def _running_xor(mask: int) -> int:
    """Bit i of the result is the parity of the bits 0 to i."""
    mask ^= mask << 1
    mask ^= mask << 2
    mask ^= mask << 4
    mask ^= mask << 8
    mask ^= mask << 16
    return mask ^ (mask << 32)


@helper
def _following(mask: int, previous: int) -> int:
    """The bytes that follow those in `mask`. `previous` is the same mask for the 64 bytes before."""
    return (mask << 1) | shift_right(previous, 63)


@helper
def _may_follow_closing_quote(address: int, delimiter: int) -> bool:
    if (load_u8(address) == QUOTE) | (load_u8(address) == delimiter):
        return True
    while load_u8(address) == CR:
        address += 1
    return load_u8(address) == LF


@kernel
def _scan(
    text: U8,
    size: int,
    delimiter: int,
    quoting: int,
    is_spaced: int,
    cell_ends: I64,
    row_ends: I64,
    seen: I64,
) -> int:
    while size > 0 and text[size - 1] != LF:
        size -= 1
    count = flags = 0
    # The masks of the previous 64 bytes. The text starts as if it followed a line feed.
    inside = closing = last_delimiters = last_spaces = 0
    last_separators = -1
    while 64 * count < size and not flags & TEXT_AFTER_QUOTE:
        address, left = address_of(text) + 64 * count, size - 64 * count
        valid = shift_right(-1, max(64 - left, 0))
        line_feeds, delimiters = bytes_equal(address, LF) & valid, bytes_equal(address, delimiter) & valid
        separators = line_feeds | delimiters
        cell_starts = _following(separators, last_separators)
        if is_spaced:
            spaces = _following(delimiters, last_delimiters) & bytes_equal(address, SPACE)
            cell_starts |= _following(spaces, last_spaces)
            last_delimiters, last_spaces = delimiters, spaces

        # `inside` includes opening quotes. A doubled quote counts as a closing one and an opening one.
        was_inside, last_closing = inside >> 63, closing
        inside, closing = was_inside, 0
        quotes = bytes_equal(address, QUOTE) & valid & -quoting
        while quotes:
            parity = _running_xor(quotes) ^ was_inside
            doubled = quotes & _following(quotes & ~parity, last_closing)
            bare = quotes & parity & ~cell_starts & ~doubled
            if not bare:
                inside, closing = parity, quotes & ~parity
                flags |= QUOTED_CELL | DOUBLED_QUOTE * (doubled != 0)
                break
            # Only the first is surely bare, since dropping it swaps opening and closing for all later ones.
            quotes ^= 1 << trailing_zeros(bare)
            flags |= BARE_QUOTE

        # The masks clear nearly all closing quotes. Wrong ones, and those at the masks' end, are left.
        unchecked = closing & ~shift_right(quotes | separators, 1)
        if unchecked:
            unchecked &= ~shift_right(bytes_equal(address, CR) & shift_right(line_feeds, 1), 1)
        while unchecked:
            bit = trailing_zeros(unchecked)
            unchecked ^= 1 << bit
            if not _may_follow_closing_quote(address + bit + 1, delimiter):
                separators &= ~(-1 << bit)
                flags |= TEXT_AFTER_QUOTE

        cell_ends[count], row_ends[count] = separators & ~inside, separators & line_feeds & ~inside
        flags |= QUOTED_SEPARATOR * (separators & inside != 0)
        if quoting and not flags & QUOTED_COMMA:
            flags |= QUOTED_COMMA * (bytes_equal(address, _COMMA) & valid & inside != 0)
        last_separators = separators
        count += 1
    seen[0] = flags if flags & TEXT_AFTER_QUOTE else flags | NEVER_CLOSED * (inside < 0)
    return count

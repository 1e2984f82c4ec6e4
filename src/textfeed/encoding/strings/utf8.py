"""Reads the characters of UTF-8 inside kernels, and looks them up in tables of code points."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, helper, kernel
from textfeed._base.kernels.primitives import address_of, bytes_below, trailing_zeros
from textfeed._base.ragged import Ragged

CODES = 0x110000


def unknown_codes(text: U8, table: U8) -> I32:
    """The distinct characters outside ASCII for which `table` has zero."""
    codes = np.empty(min(len(text), CODES), np.int32)
    return codes[: _unknown_codes(text, len(text), table, np.zeros(CODES // 8, np.uint8), codes)]


def rows_having(texts: Ragged, table: U8, value: int) -> NDArray[np.bool_]:
    """Which texts have a character outside ASCII for which `table` has `value`."""
    flags = np.zeros(len(texts), np.uint8)
    _flag_rows(texts.values, len(texts.values), texts.offsets, table, value, flags)
    return flags.view(np.bool_)


@helper
def character_at(text: U8, position: int, end: int) -> tuple[int, int]:
    """A code point and its size in bytes. Whatever the bytes are, both stay in range."""
    first = text[position] + 0
    if first < 0x80:
        return first, 1
    if first < 0xE0 and position + 1 < end:
        return (first & 31) << 6 | text[position + 1] & 63, 2
    if first < 0xF0 and position + 2 < end:
        return (first & 15) << 12 | (text[position + 1] & 63) << 6 | text[position + 2] & 63, 3
    if position + 3 < end:
        code = (first & 7) << 18 | (text[position + 1] & 63) << 12 | (text[position + 2] & 63) << 6
        return min(code | text[position + 3] & 63, CODES - 1), 4
    return CODES - 1, 1


@helper
def start_of_previous(text: U8, position: int, start: int) -> int:
    """Where the character before `position` begins, but not before `start`."""
    position -= 1
    while position > start and text[position] & 0xC0 == 0x80:
        position -= 1
    return max(position, start)


@helper
def leads_in_block(text: U8, block: int, size: int) -> int:
    """A bit for each of 64 bytes from `block` on that begins a character outside ASCII."""
    if block + 64 <= size:
        return ~bytes_below(address_of(text) + block, 0xC0)
    leads = 0
    for offset in range(size - block):
        leads |= (text[block + offset] >= 0xC0) << offset
    return leads


@kernel
def _unknown_codes(text: U8, size: int, table: U8, listed: U8, codes: I32) -> int:
    count = 0
    for block in range(0, size, 64):
        leads = leads_in_block(text, block, size)
        while leads:
            code = character_at(text, block + trailing_zeros(leads), size)[0]
            leads &= leads - 1
            if not table[code] and not listed[code >> 3] & 1 << (code & 7):
                listed[code >> 3] |= 1 << (code & 7)
                codes[count] = code
                count += 1
    return count


@kernel
def _flag_rows(text: U8, size: int, offsets: I64, table: U8, value: int, flags: U8) -> int:
    row = 0
    for block in range(0, size, 64):
        leads = leads_in_block(text, block, size)
        while leads:
            position = block + trailing_zeros(leads)
            leads &= leads - 1
            if table[character_at(text, position, size)[0]] == value:
                while offsets[row + 1] <= position:
                    row += 1
                flags[row] = 1
    return 0

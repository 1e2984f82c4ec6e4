"""The fast path for JSON rows: validate them, note where each key's value lies, and unescape strings.

The kernels accept only what the general parser accepts. They report no errors: on any doubt they give up,
and the general parser reads the block or reports the error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_below,
    bytes_equal,
    copy_bytes,
    load_i64,
    load_u8,
    load_u16,
    load_u32,
    store_u32,
    trailing_zeros,
)
from textfeed.reading.formats.text.blocks import PADDING, Block
from textfeed.reading.tables.buffers import Flags, number_array, string_array

_QUOTE, _BACKSLASH, _SLASH, _COLON, _COMMA, _MINUS, _PLUS, _POINT, _ZERO = b'"\\/:,-+.0'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST = b"{}[]"
_SPACE, _TAB, _LF, _CR = b" \t\n\r"
_A, _B, _E, _F, _N, _R, _T, _U = b"abefnrtu"
_TRUE, _ALSE, _NULL, _ESCAPE_U = (
    int.from_bytes(word, "little") for word in (b"true", b"alse", b"null", b"\\u")
)
_LOWER_CASE = 0x20

# What may come next, as bits.
_A_VALUE, _A_KEY, _A_COLON, _A_COMMA, _A_CLOSE = 1, 2, 4, 8, 16
_DEEPEST = 60  # The open brackets are bits of one integer.
_LONGEST_NUMBER = 100  # With a two-digit exponent, such a number is still a finite float.
_LONGEST_INTEGER = 18  # So many digits always fit in 64 bits.
_UNSURE, _MORE_KEYS = -1, -2


class Values(NamedTuple):
    """Where each row's value lies. Both are 0 in a row that has none, since a block starts with an object."""

    starts: I32
    ends: I32


def index_objects(block: Block, starts: I32, ends: I32) -> dict[str, Values] | None:
    """The values of each key, which is still JSON. None unless every row is surely a valid object."""
    rows = len(starts)
    for capacity in (8, 32, 128):
        keys, spans = np.empty((capacity, 2), np.int32), scratch(capacity * 2 * rows, np.int32)
        count = _index_objects(block.data, starts, ends, rows, keys, capacity, spans)
        if count == _UNSURE:
            break
        if count != _MORE_KEYS:
            by_key = zip(keys[:count].tolist(), spans.reshape(capacity, 2, rows), strict=False)
            return {block.text(start, start + length): Values(*values) for (start, length), values in by_key}
    return None


def index_items(block: Block, lists: Values) -> tuple[I32, Values]:
    """The offsets and the items of lists that `index_objects` has checked. Any other value has no items."""
    rows, most_items = len(lists.starts), int((lists.ends - lists.starts).sum()) // 2
    offsets, starts, ends = (scratch(count + 1, np.int32) for count in (rows, most_items, most_items))
    count = _index_items(block.data, lists.starts, rows, offsets, starts, ends)
    return offsets, Values(starts[:count], ends[:count])


def unescape_strings(block: Block, values: Values, valid: Flags | None) -> pa.Array:
    """Strings that `index_objects` has checked. Any other value becomes an empty string."""
    rows = len(values.starts)
    offsets = scratch(rows + 1, np.int32)
    text = scratch(int((values.ends - values.starts).sum()) + PADDING, np.uint8)
    size = _unescape_strings(block.data, values.starts, rows, offsets, text)
    return string_array(offsets, text[:size], valid)


def parse_integers(block: Block, values: Values, valid: Flags | None) -> pa.Array | None:
    """Values that `index_objects` has checked. None unless each is null or an integer of up to 18 digits."""
    numbers = scratch(len(values.starts), np.int64)
    count = _parse_integers(block.data, values.starts, values.ends, len(numbers), numbers)
    return None if count == _UNSURE else number_array(numbers, valid)


@helper
def _hex_value(at: int) -> int:
    """The four hex digits at an address, or a negative number."""
    value, end = 0, at + 4
    while at < end:
        digit, letter = load_u8(at) - _ZERO, (load_u8(at) | _LOWER_CASE) - _A
        value = value << 4 | (
            digit if (digit >= 0) & (digit < 10) else letter + 10 if (letter >= 0) & (letter < 6) else -1
        )
        at += 1
    return value


@helper
def _escaped_byte(letter: int) -> int:
    """What a backslash and this byte stand for, or 0."""
    itself = (letter == _QUOTE) | (letter == _BACKSLASH) | (letter == _SLASH)
    control = (
        (letter == _N) * 10
        + (letter == _T) * 9
        + (letter == _R) * 13
        + (letter == _B) * 8
        + (letter == _F) * 12
    )
    return itself * letter + control


@helper
def _string_end(at: int) -> int:
    """From after the opening quote to after the closing one, or 0."""
    low_half_at = 0  # Where the second half of a surrogate pair is due.
    while True:
        special = bytes_equal(at, _QUOTE) | bytes_equal(at, _BACKSLASH) | bytes_below(at, _SPACE)
        if special == 0:
            at += 64
            continue
        at += trailing_zeros(special)
        if load_u8(at) == _QUOTE:
            return at + 1
        if load_u16(at) == _ESCAPE_U:
            code = _hex_value(at + 2)
            if (code < 0) | ((code >> 10 == 0x37) != (at == low_half_at)):
                return 0
            at += 6
            if code >> 10 == 0x36:
                low_half_at = at
                if load_u16(at) != _ESCAPE_U:
                    return 0
        elif (load_u8(at) == _BACKSLASH) & (_escaped_byte(load_u8(at + 1)) != 0):
            at += 2
        else:
            return 0


@helper
def _digits_end(at: int) -> int:
    while (load_u8(at) - _ZERO) & 0xFF < 10:
        at += 1
    return at


@helper
def _scalar_end(start: int) -> int:
    """The end of a number, true, false or null, or 0."""
    if (load_u32(start) == _TRUE) | (load_u32(start) == _NULL):
        return start + 4
    if (load_u8(start) == _F) & (load_u32(start + 1) == _ALSE):
        return start + 5
    digits = start + (load_u8(start) == _MINUS)
    at = _digits_end(digits)
    wrong = (at == digits) | ((load_u8(digits) == _ZERO) & (at > digits + 1))
    if load_u8(at) == _POINT:
        digits = at + 1
        at = _digits_end(digits)
        wrong |= at == digits
    if load_u8(at) | _LOWER_CASE == _E:
        digits = at + 1 + ((load_u8(at + 1) == _MINUS) | (load_u8(at + 1) == _PLUS))
        at = _digits_end(digits)
        wrong |= (at == digits) | (at > digits + 2)
    return 0 if wrong | (at - start > _LONGEST_NUMBER) else at


@helper
def _same_bytes(first: int, second: int, length: int) -> bool:
    while length >= 8 and load_i64(first) == load_i64(second):
        first, second, length = first + 8, second + 8, length - 8
    return trailing_zeros(load_i64(first) ^ load_i64(second)) >= 8 * length


@kernel
def _index_objects(data: U8, starts: I32, ends: I32, rows: int, keys: I32, capacity: int, spans: I32) -> int:
    base = address_of(data)
    known = row = 0
    while row < rows:
        at, end = base + starts[row], base + ends[row]
        depth = in_object = key = slot = 0
        expected = _A_VALUE
        while at < end:
            start, byte = at, load_u8(at)
            at += 1
            if byte == _QUOTE:
                at = _string_end(at)
                if at == 0:
                    return _UNSURE
                if expected & _A_KEY:
                    expected = _A_COLON
                    if depth == 1:
                        # Rows mostly repeat one order of keys, so the search starts after the last key.
                        length, tries = at - start, known
                        while tries:
                            key = key if key < known else 0
                            if keys[2 * key + 1] == length and _same_bytes(
                                start, base + keys[2 * key], length
                            ):
                                break
                            key, tries = key + 1, tries - 1
                        if tries == 0:
                            if known == capacity:
                                return _MORE_KEYS
                            key, known = known, known + 1
                            keys[2 * key], keys[2 * key + 1] = start - base, length
                            slot = 2 * rows * key
                            while slot < 2 * rows * known:
                                spans[slot] = 0
                                slot += 1
                        slot = 2 * rows * key + row
                        key += 1
                    continue
            elif (byte == _SPACE) | (byte == _LF) | (byte == _CR) | (byte == _TAB):
                continue
            elif (byte == _COLON) | (byte == _COMMA):
                if expected & (_A_COLON if byte == _COLON else _A_COMMA) == 0:
                    return _UNSURE
                expected = _A_KEY if (byte == _COMMA) & in_object else _A_VALUE
                at += load_u8(at) == _SPACE
                continue
            elif (byte == _OPEN_OBJECT) | (byte == _OPEN_LIST):
                if (expected & _A_VALUE == 0) | (depth == _DEEPEST) | ((depth == 0) & (byte == _OPEN_LIST)):
                    return _UNSURE
                if depth == 1:
                    spans[slot] = start - base
                depth += 1
                in_object = in_object << 1 | (byte == _OPEN_OBJECT)
                expected = _A_CLOSE | (_A_KEY if byte == _OPEN_OBJECT else _A_VALUE)
                continue
            elif byte == (_CLOSE_OBJECT if in_object & 1 else _CLOSE_LIST):
                if expected & _A_CLOSE == 0:
                    return _UNSURE
                depth, in_object = depth - 1, in_object >> 1
                if depth == 1:
                    spans[slot + rows] = at - base
                expected = _A_COMMA | _A_CLOSE if depth else 0
                continue
            else:
                at = _scalar_end(start)
            if (at == 0) | (depth == 0) | (expected & _A_VALUE == 0):
                return _UNSURE
            if depth == 1:
                spans[slot], spans[slot + rows] = start - base, at - base
            expected = _A_COMMA | _A_CLOSE
        if expected:
            return _UNSURE
        row += 1
    return known


@kernel
def _index_items(data: U8, lists: I32, rows: int, offsets: I32, starts: I32, ends: I32) -> int:
    base = address_of(data)
    count = row = 0
    offsets[0] = 0
    while row < rows:
        at = base + lists[row]
        depth = 1 if load_u8(at) == _OPEN_LIST else 0
        start = end = 0  # Of the item so far.
        at += 1
        while depth:
            byte = load_u8(at)
            if (depth == 1) & ((byte == _COMMA) | (byte == _CLOSE_LIST)):
                if start:
                    starts[count], ends[count] = start - base, end - base
                    count, start = count + 1, 0
                depth -= byte == _CLOSE_LIST
                at += 1
            elif byte <= _SPACE:
                at += 1
            else:
                start = start if start else at
                depth += (byte == _OPEN_LIST) | (byte == _OPEN_OBJECT)
                depth -= (byte == _CLOSE_LIST) | (byte == _CLOSE_OBJECT)
                at = end = _string_end(at + 1) if byte == _QUOTE else at + 1
        row += 1
        offsets[row] = count
    return count


@kernel
def _parse_integers(data: U8, starts: I32, ends: I32, rows: int, numbers: I64) -> int:
    for row in range(rows):
        at, end = address_of(data) + starts[row], address_of(data) + ends[row]
        is_negative, number = load_u8(at) == _MINUS, 0
        at = end if load_u8(at) == _N else at + is_negative
        if end - at > _LONGEST_INTEGER:
            return _UNSURE
        while at < end:
            digit = load_u8(at) - _ZERO
            if not 0 <= digit <= 9:
                return _UNSURE
            number, at = 10 * number + digit, at + 1
        numbers[row] = -number if is_negative else number
    return rows


@helper
def _store_utf8(to: int, code: int) -> int:
    """Write a code point, and give the address after it."""
    last, middle = 0x80 | code & 0x3F, 0x80 | code >> 6 & 0x3F
    if code < 0x80:
        store_u32(to, code)
    elif code < 0x800:
        store_u32(to, 0xC0 | code >> 6 | last << 8)
    elif code < 0x10000:
        store_u32(to, 0xE0 | code >> 12 | middle << 8 | last << 16)
    else:
        store_u32(to, 0xF0 | code >> 18 | (0x80 | code >> 12 & 0x3F) << 8 | middle << 16 | last << 24)
    return to + 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)


@kernel
def _unescape_strings(data: U8, starts: I32, rows: int, offsets: I32, text: U8) -> int:
    to = address_of(text)
    row = high_half = 0
    offsets[0] = 0
    while row < rows:
        at = address_of(data) + starts[row] + 1
        more = load_u8(at - 1) == _QUOTE
        while more:
            copy_bytes(to, at, 64)
            plain = trailing_zeros(bytes_equal(at, _QUOTE) | bytes_equal(at, _BACKSLASH))
            at, to = at + plain, to + plain
            if plain == 64:
                continue
            if load_u8(at) == _QUOTE:
                more = False
            elif load_u8(at + 1) != _U:
                store_u32(to, _escaped_byte(load_u8(at + 1)))
                at, to = at + 2, to + 1
            else:
                code = _hex_value(at + 2)
                at += 6
                if code >> 10 == 0x36:
                    high_half = 0x10000 + ((code & 0x3FF) << 10)
                else:
                    to = _store_utf8(to, high_half + (code & 0x3FF) if code >> 10 == 0x37 else code)
        row += 1
        offsets[row] = to - address_of(text)
    return to - address_of(text)

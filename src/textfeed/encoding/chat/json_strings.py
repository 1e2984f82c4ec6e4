"""Takes the values of some keys out of many JSON objects at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_below, bytes_equal, copy_bytes, trailing_zeros
from textfeed._base.ragged import Ragged

_QUOTE, _BACKSLASH, _COLON, _SPACE, _U, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\: u{}'
_BLOCK = 64
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


class Taken(NamedTuple):
    """Item `i` had the `values` from `firsts[i]` to `firsts[i + 1]`."""

    values: Ragged
    firsts: I64
    are_whole: U8  # For each value, whether it is that of `whole_key`.


def take_values(objects: Ragged, keys: Sequence[str], whole_key: str) -> tuple[Ragged, Taken]:
    """Each object with "" for the strings of these keys, at any depth, and those strings in their order.

    The value of `whole_key` may also be an object, which is taken as its text and leaves `{}`.
    The text need not be valid: what cannot be read stays in the object, for a full parser to report.
    """
    quoted = Ragged.of_strings([f'"{key}"' for key in (whole_key, *keys)])
    rest_offsets, firsts = (scratch(len(objects) + 1, np.int64) for _ in range(2))
    rest, values = (scratch(len(objects.values) + _BLOCK, np.uint8) for _ in range(2))
    most = len(objects.values) // (int(quoted.lengths.min()) + len(':""'))
    offsets, are_whole = scratch(most + 1, np.int64), scratch(most, np.uint8)
    count = _take_values(
        objects.offsets, objects.values, len(objects), quoted.offsets, quoted.values, len(quoted), _ESCAPES,
        rest_offsets, rest, firsts, offsets, values, are_whole,
    )  # fmt: skip
    taken = Taken(Ragged(offsets[: count + 1], values[: offsets[count]]), firsts, are_whole[:count])
    return Ragged(rest_offsets, rest[: rest_offsets[-1]]), taken


@helper
def _escaped_unit(text: U8, at: int, end: int) -> int:
    """The value of an escape with a `u` and four hex digits, or a negative number."""
    if at + 6 > end or text[at] != _BACKSLASH or text[at + 1] != _U:
        return -1
    value = 0
    for place in range(at + 2, at + 6):
        digit, letter = text[place] - 48, (text[place] | 32) - 97
        value = value << 4 | (digit if 0 <= digit < 10 else letter + 10 if 0 <= letter < 6 else -1)
    return value


@helper
def _put_utf8(code: int, out: U8, to: int) -> int:
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    out[to] = (0xFF80 >> more & 0xFF if more else 0) | code >> 6 * more
    for place in range(1, more + 1):
        out[to + place] = 0x80 | code >> 6 * (more - place) & 63
    return to + more + 1


@helper
def _unescape(text: U8, at: int, end: int, size: int, escapes: U8, out: U8, to: int) -> tuple[int, int]:
    """Copies a string from after its opening quote. Gives its closing quote or -1, and the copy's end."""
    while at < end:
        if at + _BLOCK <= size:
            address = address_of(text) + at
            stops = (
                bytes_equal(address, _QUOTE) | bytes_equal(address, _BACKSLASH) | bytes_below(address, _SPACE)
            )
            plain = min(trailing_zeros(stops), end - at)
            copy_bytes(address_of(out) + to, address, _BLOCK)
            at, to = at + plain, to + plain
            if plain == _BLOCK or at == end:
                continue
        byte = text[at]
        if byte == _QUOTE:
            return at, to
        if byte < _SPACE:
            break
        if byte != _BACKSLASH:
            out[to] = byte
            at, to = at + 1, to + 1
        elif at + 1 < end and escapes[text[at + 1]]:
            out[to] = escapes[text[at + 1]]
            at, to = at + 2, to + 1
        else:
            code, low = _escaped_unit(text, at, end), _escaped_unit(text, at + 6, end)
            if code >> 10 == 0x36 and low >> 10 == 0x37:
                code, at = 0x10000 + ((code & 1023) << 10 | low & 1023), at + 6
            if code < 0 or code >> 11 == 0x1B:
                break
            at, to = at + 6, _put_utf8(code, out, to)
    return -1, to


@helper
def _string_end(text: U8, at: int, end: int) -> int:
    """After the closing quote of the string that opens at `at`."""
    at += 1
    while at < end and text[at] != _QUOTE:
        at += 1 + (text[at] == _BACKSLASH)
    return min(at + 1, end)


@helper
def _copy_object(text: U8, start: int, end: int, out: U8, to: int) -> tuple[int, int]:
    """Gives its closing brace or -1, and the copy's end."""
    at, depth = start, 0
    while at < end:
        depth += (text[at] == _OPEN_OBJECT) - (text[at] == _CLOSE_OBJECT)
        if not depth:
            copy_bytes(address_of(out) + to, address_of(text) + start, at + 1 - start)
            return at, to + at + 1 - start
        at = _string_end(text, at, end) if text[at] == _QUOTE else at + 1
    return -1, to


@helper
def _key_number(text: U8, start: int, stop: int, offsets: I64, keys: U8, count: int) -> int:
    for key in range(count):
        at = start if offsets[key + 1] - offsets[key] == stop - start else stop + 1
        while at < stop and text[at] == keys[offsets[key] + at - start]:
            at += 1
        if at == stop:
            return key
    return -1


@kernel
def _take_values(
    offsets: I64, text: U8, count: int, key_offsets: I64, keys: U8, key_count: int, escapes: U8,
    rest_offsets: I64, rest: U8, firsts: I64, out_offsets: I64, out: U8, are_whole: U8,
) -> int:  # fmt: skip
    kept = total = rest_offsets[0] = firsts[0] = out_offsets[0] = 0
    for row in range(count):
        at, end, before, key = offsets[row], offsets[row + 1], 0, -1
        while at < end:
            byte, stop = text[at] + 0, at + 1
            if before == _COLON and ((byte == _QUOTE and key >= 0) or (byte == _OPEN_OBJECT and key == 0)):
                if byte == _QUOTE:
                    closing, to = _unescape(text, stop, end, offsets[count], escapes, out, out_offsets[total])
                else:
                    closing, to = _copy_object(text, at, end, out, out_offsets[total])
                if closing < 0:
                    stop = end
                elif key == 0 and closing - at < 4:  # An empty object stays, even as text.
                    stop, key = closing + 1, -1
                else:
                    rest[kept], are_whole[total], out_offsets[total + 1] = byte, key == 0, to
                    kept, total, at, stop, key = kept + 1, total + 1, closing, closing + 1, -1
            elif byte == _QUOTE:
                stop = _string_end(text, at, end)
                key = _key_number(text, at, stop, key_offsets, keys, key_count)
            before = byte if byte > _SPACE else before
            while at < stop:
                rest[kept] = text[at]
                kept, at = kept + 1, at + 1
        rest_offsets[row + 1], firsts[row + 1] = kept, total
    return total

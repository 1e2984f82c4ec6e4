"""Takes the string of one key out of many JSON objects at once."""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_below, bytes_equal, copy_bytes, trailing_zeros
from textfeed._base.ragged import Ragged

_QUOTE, _BACKSLASH, _COLON, _SPACE, _U, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\: u{}'
_BLOCK = 64
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


def take_strings(objects: Ragged, key: str, depth: int = 1) -> tuple[Ragged, Ragged]:
    """Each object with "" as the key's string, and that string. Any other value stays, and gives "".

    `depth` counts the objects and lists around the key. Of several such keys, all get "" and the last counts.
    The text need not be valid: what cannot be read stays in the object, for a full parser to report.
    """
    quoted = np.frombuffer(f'"{key}"'.encode(), np.uint8)
    rest_offsets, offsets = (scratch(len(objects) + 1, np.int64) for _ in range(2))
    rest, strings = (scratch(len(objects.values) + _BLOCK, np.uint8) for _ in range(2))
    _take_strings(
        objects.offsets, objects.values, len(objects), quoted, len(quoted), depth, _ESCAPES,
        rest_offsets, rest, offsets, strings,
    )  # fmt: skip
    return Ragged(rest_offsets, rest[: rest_offsets[-1]]), Ragged(offsets, strings[: offsets[-1]])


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


@kernel
def _take_strings(
    offsets: I64, text: U8, count: int, key: U8, key_size: int, key_depth: int, escapes: U8,
    rest_offsets: I64, rest: U8, out_offsets: I64, out: U8,
) -> int:  # fmt: skip
    kept = rest_offsets[0] = out_offsets[0] = 0
    for row in range(count):
        at, end, to = offsets[row], offsets[row + 1], out_offsets[row]
        depth, before, is_wanted = 0, 0, False
        while at < end:
            byte, stop = text[at] + 0, at + 1
            if byte == _QUOTE and depth == key_depth and before == _COLON and is_wanted:
                # As in Python, the last of several equal keys counts.
                closing, to = _unescape(text, stop, end, offsets[count], escapes, out, out_offsets[row])
                if closing < 0:
                    stop, to = end, out_offsets[row]
                else:
                    rest[kept] = _QUOTE
                    kept, at, stop = kept + 1, closing, closing + 1
            elif byte == _QUOTE:
                while stop < end and text[stop] != _QUOTE:
                    stop += 1 + (text[stop] == _BACKSLASH)
                stop = min(stop + 1, end)
                is_wanted = stop - at == key_size and before != _COLON
                for place in range(key_size if is_wanted else 0):
                    is_wanted &= text[at + place] == key[place]
            depth += (byte | 32 == _OPEN_OBJECT) - (byte | 32 == _CLOSE_OBJECT)  # Or a list's bracket.
            before = byte if byte > _SPACE else before
            while at < stop:
                rest[kept] = text[at]
                kept, at = kept + 1, at + 1
        rest_offsets[row + 1], out_offsets[row + 1] = kept, to
    return 0

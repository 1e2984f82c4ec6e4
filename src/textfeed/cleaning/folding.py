"""Folds case, spacing and punctuation, so that a text becomes lower-case words between spaces."""

from __future__ import annotations

import threading
import unicodedata

import numpy as np

from textfeed._base.kernels import I64, U8, kernel
from textfeed._base.kernels.primitives import address_of, load_i64, shift_right, store_i64
from textfeed._base.ragged import Ragged

# Part of the cache key of whatever is computed from folded text.
FOLDING = f"version 1, Unicode {unicodedata.unidata_version}"
SPACE = 0x20
ONES = 0x0101010101010101
PADDING = 64  # Folded text is followed by this many bytes, so that a kernel may read whole blocks.

# These scripts put no spaces between words, so each of their characters counts as one.
_UNSPACED = ("CJK ", "IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "COMBINING KATAKANA", "BOPOMOFO", "YI ", "THAI ",
             "LAO ", "KHMER ", "MYANMAR ")  # fmt: skip
_SYMBOLS = ("So", "Cn", "Co")  # Unicode's categories that hold emoji, also those that are newer than Python.
_ZERO_WIDTH_SPACE = "\u200b"
_CODE_POINTS = 0x110000
# A character's slot has its folded bytes, whether they join the word before, and 1 + their number.
_SLOT, _JOINS, _LENGTH = 16, 14, 15
# Slots are filled as characters are met: all of Unicode would take seconds.
_slots = np.zeros(_CODE_POINTS * _SLOT, np.uint8)
_filling = threading.Lock()


def fold(texts: Ragged) -> Ragged:
    """Each text's words, with at least one space after each. `values` ends with `PADDING` more bytes."""
    growth = (_JOINS // 2 - 1) * int(np.count_nonzero(texts.values >= 0x80))
    offsets = np.empty(len(texts) + 1, np.int64)
    folded = np.empty(len(texts.values) + growth + len(texts) + PADDING, np.uint8)
    unknown = np.empty(min(len(texts.values), 1 << 16), np.int64)
    while count := _fold(
        texts.offsets, texts.values, len(texts), _slots, offsets, folded, unknown, len(unknown)
    ):
        _fill_slots(set(unknown[:count].tolist()))
    return Ragged(offsets, folded[: offsets[-1] + PADDING])


def _fill_slots(codes: set[int]) -> None:
    with _filling:
        for code in codes:
            start = code * _SLOT
            if not _slots[start + _LENGTH]:
                folded, joins = _folded_character(chr(code))
                _slots.data[start : start + _LENGTH] = folded.ljust(_JOINS) + bytes([joins])
                _slots[start + _LENGTH] = 1 + len(folded)  # Last, since other threads may be reading.


def _folded_character(character: str) -> tuple[bytes, bool]:
    """Decomposing makes the composed, full-width and ligature forms of a text fold alike."""
    folded, joins = "", False
    for part in unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()):
        category, name = unicodedata.category(part), unicodedata.name(part, "")
        is_unspaced = name.startswith(_UNSPACED)
        if (category == "Cf" and part != _ZERO_WIDTH_SPACE) or name.startswith("VARIATION SELECTOR"):
            continue
        if category[0] == "M" and is_unspaced:
            folded, joins = f"{folded.removesuffix(' ')}{part} ", joins or not folded
        elif category in _SYMBOLS or (category[0] in "LN" and is_unspaced):
            folded += f" {part} "
        else:
            folded += part if category[0] in "LMN" else " "
    encoded = folded.encode()
    return (encoded, joins) if len(encoded) <= _JOINS else (f" {character} ".encode(), False)


@kernel
def _fold(
    offsets: I64, text: U8, count: int, slots: U8, out_offsets: I64, out: U8, unknown: I64, room: int
) -> int:
    """Returns how many characters without a slot it has listed. Only if there are none is `out` complete."""
    to = missed = out_offsets[0] = 0
    for row in range(count):
        at, end = offsets[row], offsets[row + 1]
        while at < end:
            if at + 8 <= end:
                eight = load_i64(address_of(text) + at)
                if shift_right(eight, 7) & ONES == 0:
                    # Adding 0x80 - x to an ASCII byte sets its high bit if the byte is at least x.
                    lower = eight | SPACE * ONES
                    letters = (lower + (0x80 - 0x61) * ONES) & ~(lower + (0x80 - 0x7B) * ONES)
                    digits = (eight + (0x80 - 0x30) * ONES) & ~(eight + (0x80 - 0x3A) * ONES)
                    kept = (shift_right(letters | digits, 7) & ONES) * 0xFF
                    store_i64(address_of(out) + to, lower & kept | SPACE * ONES)
                    at, to = at + 8, to + 8
                    continue
            code, size = text[at] + 0, 1
            if code >= 0x80:
                size = min(2 + (code >= 0xE0) + (code >= 0xF0), end - at)
                code &= 0x7F >> size
                for index in range(at + 1, at + size):
                    code = code << 6 | text[index] & 0x3F
                code = min(code, _CODE_POINTS - 1) if size > 1 else SPACE
            at += size
            slot = code * _SLOT
            length = slots[slot + _LENGTH] - 1
            if length < 0:
                if missed == room:
                    return missed
                unknown[missed] = code
                missed += 1
                continue
            if slots[slot + _JOINS] and to > out_offsets[row] and out[to - 1] == SPACE:
                to -= 1
            store_i64(address_of(out) + to, load_i64(address_of(slots) + slot))
            store_i64(address_of(out) + to + 8, load_i64(address_of(slots) + slot + 8))
            to += length
        out[to] = SPACE
        to += 1
        out_offsets[row + 1] = to
    return missed

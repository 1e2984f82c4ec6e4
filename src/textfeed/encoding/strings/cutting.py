"""Cuts texts into pieces, roughly words, and numbers the distinct ones.

A tokenizer's `CutRule` allows a cut only where tokenizing both sides apart gives the same tokens as
tokenizing the whole. So each distinct piece needs to be tokenized only once.
"""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_below,
    bytes_with,
    copy_bytes,
    load_u16,
    trailing_zeros,
)
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding.strings.hash_table import StringTable

ANY = bytes(range(256))
LETTERS = string.ascii_letters.encode()
DIGITS = string.digits.encode()
PUNCTUATION = string.punctuation.encode()
GRAPHIC = LETTERS + DIGITS + PUNCTUATION
CONTINUATION = bytes(range(0x80, 0xC0))
# First bytes of the two-byte Latin and Cyrillic letters. No space, mark or control begins with one.
LETTER_LEADS = bytes([*range(0xC3, 0xCA), 0xD0, 0xD1])

# Flags for the gap between two bytes. _DROP: the left byte belongs to no piece. _GUARD: a guard pattern may
# begin with these bytes. _SOLID: the right byte ends a letter, digit or punctuation mark.
_DROP, _CUT, _CUT_IF_SOLID, _GUARD, _SOLID = 1, 2, 4, 8, 16
_MARGIN = 64  # The scan loads this many actions at once.
FRAGMENT_MARK = 0xFF  # Ends a piece that is only a part of a pretoken. No UTF-8 holds this byte.
_PART_BYTES = 1 << 20  # Cutting takes five times a text's size, so a chunk is cut in parts.


class Cuts(NamedTuple):
    """Consecutive pieces of `text`, of which those numbered `row_starts` begin a row.

    A bound is twice its offset, plus a mark. With `marks_drop` that means that the byte before it belongs to
    no piece, and with `marks_fragments` that the pieces on both sides are only parts of a pretoken.
    """

    text: U8
    bounds: I64
    row_starts: I64
    marks_drop: bool = False
    marks_fragments: bool = False

    def parts(self, sizes: Iterable[int]) -> Iterator[Cuts]:
        """Split into runs of these numbers of pieces, for as long as there are pieces."""
        count, start = len(self.bounds) - 1, 0
        for size in sizes:
            stop = start + size
            first, last = np.searchsorted(self.row_starts, [start, stop + (stop >= count)])
            row_starts = self.row_starts[first:last] - start
            yield self._replace(bounds=self.bounds[start : stop + 1], row_starts=row_starts)
            if (start := stop) >= count:
                return


class CutRule:
    """Where a text may be cut, decided by the bytes before and after the cut.

    With `fold`, ASCII capitals are lowered first, so that fewer pieces are distinct.
    """

    def __init__(self, *, fold: bool = False) -> None:
        self.fold = fold
        self._actions = np.zeros((256, 256), np.uint8)  # [right, left], as a little-endian load has them.
        self._mark(ANY, GRAPHIC, _SOLID)
        self._mark(LETTER_LEADS, CONTINUATION, _SOLID)
        self._isolated = np.zeros(0, np.uint8)  # By code point, once there are any.
        self._guards: set[bytes] = set()
        self.guard(())

    def between(self, left: bytes, right: bytes, *, drop: bool = False, if_solid: bool = False) -> CutRule:
        """Cut after any byte of `left` that precedes one of `right`.

        `drop` leaves the left byte out. `if_solid` cuts only if a letter, digit or punctuation mark
        precedes that byte.
        """
        self._mark(left, right, (_CUT_IF_SOLID if if_solid else _CUT) | (_DROP if drop else 0))
        return self

    def separators(self, chosen: bytes) -> CutRule:
        return self.between(chosen, ANY, drop=True)

    def isolate(self, chosen: bytes, separators: bytes) -> CutRule:
        """Make each byte of `chosen` a piece. A separator after it needs no cut of its own."""
        self.between(ANY, chosen)
        return self.between(chosen, bytes(set(ANY) - set(separators)))

    def isolate_characters(self, *ranges: tuple[int, int]) -> CutRule:
        """Make a piece of each character in these inclusive ranges of three-byte code points."""
        if not len(self._isolated):
            self._isolated = np.zeros(1 << 16, np.uint8)
        for first, last in ranges:
            self._isolated[first : last + 1] = 1
        return self

    def guard(self, patterns: Iterable[str | bytes]) -> CutRule:
        """Never cut inside these patterns, nor between one and the nearest ASCII letter or digit.

        A pattern has at least two bytes, matches in any letter case, and is left unfolded.
        """
        self._guards |= {each.encode() if isinstance(each, str) else each for each in patterns}
        for left, right in {(guard[:1], guard[1:2]) for guard in self._guards}:
            self._mark(left.lower() + left.upper(), right.lower() + right.upper(), _GUARD)
        loose = sorted({bytes(byte | 0x20 for byte in guard) for guard in self._guards}, key=_first_pair)
        pairs = np.fromiter(map(_first_pair, loose), np.int64)
        self._guards_by_pair = offsets_from(np.bincount(pairs, minlength=1 << 16))
        self._guard_offsets = np.fromiter(itertools.accumulate(map(len, loose), initial=0), np.int64)
        self._guard_bytes = np.frombuffer(b"".join(loose), np.uint8)
        return self

    def _mark(self, left: bytes, right: bytes, action: int) -> None:
        self._actions[np.ix_(list(right), list(left))] |= action

    def cut(self, texts: Ragged) -> Pieces:
        if seems_repeated(texts):
            distinct = cut(texts, None)
            return self._cut_all(distinct.table.strings)._replace(rows=distinct.numbers)
        return self._cut_all(texts)

    def _cut_all(self, texts: Ragged) -> Pieces:
        table = StringTable(expected=min(len(texts.values) // 32, 1 << 16))
        numbers = Ragged.concat([
            Ragged(np.append(starts, len(bounds) - 1), table.add_cut(text, bounds, marked=True))
            for text, bounds, starts, *_ in self.cuts(texts)
        ])  # fmt: skip
        return Pieces(numbers.offsets, numbers.values, table)

    def cuts(self, texts: Ragged) -> Iterator[Cuts]:
        return map(self._cuts_of, texts.parts(_PART_BYTES))

    def _cuts_of(self, texts: Ragged) -> Cuts:
        text, by_pair = texts.values, self._actions.reshape(-1)
        keyed = scratch(len(text), np.uint8) if self.fold else text
        actions = scratch(len(text) + 2 * _MARGIN, np.uint8)[_MARGIN:]
        most_cuts = _classify(text, len(text), by_pair, actions, self.fold, keyed)
        if len(self._isolated):
            most_cuts += 2 * _isolate(text, len(text), self._isolated, actions)
        bounds, row_offsets = scratch(most_cuts + len(texts) + 1, np.int64), scratch(len(texts) + 1, np.int64)
        count = _scan(
            text, keyed, texts.offsets, len(texts), by_pair, actions,
            self._guards_by_pair, self._guard_offsets, self._guard_bytes, bounds, row_offsets,
        )  # fmt: skip
        return Cuts(keyed, bounds[: count + 1], row_offsets[:-1], marks_drop=True)


def _first_pair(guard: bytes) -> int:
    return int.from_bytes(guard[:2], "little")


def seems_repeated(texts: Ragged) -> bool:
    """Whether many neighbouring rows have equal lengths, as when a premise or a context is repeated."""
    lengths = texts.lengths
    return bool(4 * lengths[1:][lengths[1:] == lengths[:-1]].sum() > len(texts.values))


class Pieces(NamedTuple):
    """Text `i` consists of the strings of `table` numbered `numbers[offsets[i]:offsets[i + 1]]`."""

    offsets: I64
    numbers: I32
    table: StringTable
    rows: I32 | None = None  # The text of each row, where rows share texts.

    def expanded(self, of_strings: Ragged) -> Ragged:
        """Given a list of values for each string of the table, the joined lists of each row's pieces."""
        of_texts = of_strings.take(self.numbers, self.offsets)
        return of_texts if self.rows is None else of_texts.take(self.rows)


def cut(texts: Ragged, rule: CutRule | None) -> Pieces:
    """Without a rule, each text is one piece."""
    if rule:
        return rule.cut(texts)
    table = StringTable()
    return Pieces(np.arange(len(texts) + 1), table.add(texts), table)


@kernel
def _classify(text: U8, size: int, by_pair: U8, actions: U8, fold: int, folded: U8) -> int:
    """Write the action before each byte, and return how many may be cuts."""
    for position in range(size - 1):
        actions[position + 1] = by_pair[load_u16(address_of(text) + position)]
    for position in range(size if fold else 0):
        byte = text[position]
        folded[position] = byte + 32 if 65 <= byte <= 90 else byte + 0
    cuts = 0
    for position in range(1, size):
        cuts += actions[position] & (_CUT | _CUT_IF_SOLID) != 0
    return cuts


@helper
def _first_bits(count: int) -> int:
    return -1 if count >= 64 else (1 << max(count, 0)) - 1


@kernel
def _isolate(text: U8, size: int, isolated: U8, actions: U8) -> int:
    """Add a cut on both sides of the chosen characters, and return their number."""
    count = 0
    for block in range(0, size - 2, 64):
        suspects = _first_bits(size - 2 - block)
        if block + 64 <= size:
            suspects &= ~bytes_below(address_of(text) + block, 0xE0)
        while suspects:
            start = block + trailing_zeros(suspects)
            suspects &= suspects - 1
            code = (text[start] & 15) << 12 | (text[start + 1] & 63) << 6 | text[start + 2] & 63
            if text[start] >> 4 == 0xE and isolated[code]:
                actions[start] |= _CUT
                actions[start + 3] |= _CUT
                count += 1
    return count


@helper
def _is_alphanumeric(byte: int) -> bool:
    return 48 <= byte <= 57 or 97 <= byte | 32 <= 122


@helper
def _longest_guard(text: U8, start: int, end: int, by_pair: I64, offsets: I64, guards: U8) -> int:
    pair = load_u16(address_of(text) + start) | 0x2020
    longest = 0
    for guard in range(by_pair[pair], by_pair[pair + 1]):
        length = offsets[guard + 1] - offsets[guard]
        if longest < length <= end - start:
            matched = 2
            while matched < length and text[start + matched] | 0x20 == guards[offsets[guard] + matched]:
                matched += 1
            if matched == length:
                longest = length
    return longest


@kernel
def _scan(
    text: U8, keyed: U8, offsets: I64, rows: int, by_pair: U8, actions: U8,
    guards_by_pair: I64, guard_offsets: I64, guards: U8, bounds: I64, row_offsets: I64,
) -> int:  # fmt: skip
    """Write the marked bounds that `StringTable.add_cut` takes, and return the number of pieces."""
    count = 0
    dropped = 0
    for row in range(rows):
        start, end = offsets[row], offsets[row + 1]
        row_offsets[row] = count
        if start == end:
            continue
        bounds[count] = 2 * start + dropped
        count += 1
        glued = start  # No cut falls at or before this position.
        for block in range(start + 1, end, 64):
            address, inside = address_of(actions) + block, _first_bits(end - block)
            after_solid = bytes_with(address - 2, _SOLID) & ~_first_bits(start + 3 - block)
            cuts = bytes_with(address, _CUT) | bytes_with(address, _CUT_IF_SOLID) & after_solid
            cuts &= inside & ~_first_bits(glued + 1 - block)
            suspects = bytes_with(address, _GUARD) & inside
            while suspects:
                match = block + trailing_zeros(suspects) - 1
                suspects &= suspects - 1
                length = _longest_guard(text, match, end, guards_by_pair, guard_offsets, guards)
                if length:
                    left = match - 1
                    while left > glued and not _is_alphanumeric(text[left]):
                        left -= 1
                    while count - 1 > row_offsets[row] and bounds[count - 1] >> 1 > left:
                        count -= 1
                    glued = max(glued, match + length)
                    while glued < end and not _is_alphanumeric(text[glued]):
                        glued += 1
                    cuts &= _first_bits(left + 1 - block) | ~_first_bits(glued + 1 - block)
                    if address_of(keyed) != address_of(text):
                        copy_bytes(address_of(keyed) + match, address_of(text) + match, length)
            while cuts:
                position = block + trailing_zeros(cuts)
                cuts &= cuts - 1
                bounds[count] = 2 * position + (actions[position] & _DROP)
                count += 1
        last_twice = by_pair[text[end - 1] * 0x101]
        dropped = 1 if last_twice & _DROP and glued < end else 0
    bounds[count] = 2 * offsets[rows] + dropped
    row_offsets[rows] = count
    return count

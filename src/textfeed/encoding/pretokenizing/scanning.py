"""Cuts texts into pretokens, and those again wherever no token of the vocabulary could span the cut.

BPE never merges across such a cut. It is what divides Chinese phrases, and all the text of a tokenizer that
has no pattern, such as Llama 2's.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, U8, U32, helper, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_with,
    load_u16,
    shift_right,
    store_u16,
    store_u32,
    trailing_zeros,
)
from textfeed._base.ragged import Ragged
from textfeed.encoding.pretokenizing.automaton import BACK, CANDIDATE, CUT, END_OF_TEXT, GIVE_UP
from textfeed.encoding.pretokenizing.characters import Characters
from textfeed.encoding.strings.cutting import Cuts
from textfeed.encoding.strings.utf8 import character_at, start_of_previous

_APART = 2  # An event beside the automaton's: no token spans this position.
_PAIR_BITS = 21
_PART_BYTES = 1 << 20


class Scanner:
    """`tokens` are the vocabulary's bytes. With `marks_fragments`, parts of a pretoken are marked as such."""

    def __init__(self, characters: Characters, tokens: Ragged, *, marks_fragments: bool) -> None:
        self._characters = characters
        self._marks_fragments = marks_fragments
        self._bytes_apart = np.full(1 << 16, _APART, np.uint8)
        self._spanned = np.zeros(1 << _PAIR_BITS - 3, np.uint8)
        _note_pairs(tokens.values, tokens.offsets, len(tokens), self._bytes_apart, self._spanned)

    def scan(self, texts: Ragged) -> tuple[Iterator[Cuts], NDArray[np.bool_]]:
        """The cuts, and which texts the automaton gave up on. If there are any, the cuts are of no use.

        The characters of `texts` must be known.
        """
        events, gave_up = self._events(texts)
        return self._cuts(texts, events), gave_up

    def agrees(self, texts: Ragged, positions: I64, is_cut: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For a position in each text, whether `is_cut` tells rightly if a pretoken begins there."""
        self._characters.learn(texts.values)
        events, gave_up = self._events(texts)
        agrees: NDArray[np.bool_] = (events[positions] & CUT == is_cut) & ~gave_up
        return agrees

    def _events(self, texts: Ragged) -> tuple[U8, NDArray[np.bool_]]:
        events, gave_up = scratch(len(texts.values) + 68, np.uint8), np.zeros(len(texts), np.uint8)
        _scan(
            texts.values, texts.offsets, len(texts), self._characters.columns, *self._characters.table,
            self._bytes_apart, self._spanned, events, gave_up,
        )  # fmt: skip
        events[len(texts.values) :] = 0
        events[len(texts.values)] = CUT
        return events, gave_up.view(np.bool_)

    def _cuts(self, texts: Ragged, events: U8) -> Iterator[Cuts]:
        size, start = len(texts.values), 0
        while True:
            stop = min(start + _PART_BYTES, size)
            bounds = scratch(int(np.count_nonzero(events[start:stop])) + 129, np.int64)
            bounds = bounds[: _bounds(events, start, stop, bounds)]
            end = int(bounds[-1]) >> 1
            first, last = np.searchsorted(texts.offsets[:-1], [start, end + (end == size)])
            row_starts = np.searchsorted(bounds, 2 * texts.offsets[first:last])
            yield Cuts(texts.values, bounds, row_starts, marks_fragments=self._marks_fragments)
            if (start := end) == size:
                return


@helper
def _pair_index(left: int, right: int) -> int:
    return shift_right((left << 21 | right) * 0x2545F4914F6CDD1D, 64 - _PAIR_BITS)


@helper
def _size_by_lead(byte: int) -> int:
    return 1 if byte < 0x80 else 0 if byte < 0xC0 else 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4


@kernel
def _note_pairs(text: U8, offsets: I64, count: int, bytes_apart: U8, spanned: U8) -> int:
    """Note the neighbours inside tokens: as characters if both are whole and the second is not ASCII."""
    for token in range(count):
        start, end = offsets[token], offsets[token + 1]
        for position in range(start + 1, end):
            previous, size = start_of_previous(text, position, start), _size_by_lead(text[position])
            if 1 < size <= end - position and _size_by_lead(text[previous]) == position - previous:
                left, right = character_at(text, previous, end)[0], character_at(text, position, end)[0]
                index = _pair_index(left, right)
                spanned[index >> 3] |= 1 << (index & 7)
            else:
                bytes_apart[load_u16(address_of(text) + position - 1)] = 0
    return 0


@kernel
def _scan(
    text: U8, offsets: I64, rows: int, columns: U8,
    events: U32, following: U32, pair_columns: U32, restarts: U32,
    bytes_apart: U8, spanned: U8, out: U8, gave_up: U8,
) -> int:  # fmt: skip
    """Write the events before each byte."""
    for row in range(rows):
        start, end = offsets[row], offsets[row + 1]
        position, state = start, 0
        code, code_end = 0, -1  # The last character that was read alone.
        while start < end:
            # Each step waits for the last one's state, so ASCII is read two bytes at a time.
            while start < position < end - 1:
                pair = load_u16(address_of(text) + position)
                index = state + pair_columns[pair]
                if events[index] >= BACK:
                    break
                apart = bytes_apart[load_u16(address_of(text) + position - 1)] | bytes_apart[pair] << 8
                store_u16(address_of(out) + position, events[index] | apart)
                state = following[index] + 0
                position += 2
            if position == end:
                event = events[state + END_OF_TEXT] + 0
                if event < BACK:
                    break
            else:
                before, (code, size) = code, character_at(text, position, end)
                index = state + (code if code < 0x80 else columns[code] + 0)
                event = events[index] + 0
                if event < BACK:
                    if position > start:
                        apart = bytes_apart[load_u16(address_of(text) + position - 1)] + 0
                        if size > 1:
                            if code_end != position:
                                before = character_at(text, start_of_previous(text, position, start), end)[0]
                            bit = _pair_index(before, code)
                            apart &= ~(spanned[bit >> 3] >> (bit & 7)) << 1
                        event |= apart
                    store_u32(address_of(out) + position, event)
                    state = following[index] + 0
                    position = code_end = position + size
                    continue
            if event >= GIVE_UP:
                gave_up[row] = 1
                break
            position, code_end = position - 1, -1
            while position > start and out[position] < CANDIDATE:
                position -= 1
            state = restarts[out[position] // CANDIDATE] + 0
    return 0


@kernel
def _bounds(events: U8, start: int, stop: int, bounds: I64) -> int:
    """Write the bounds from `start` up to one at or after `stop`, and return their number."""
    count, block, last = 0, start, -1
    while last < stop:
        cuts = bytes_with(address_of(events) + block, CUT | _APART)
        inside = ~bytes_with(address_of(events) + block, CUT)
        while cuts:
            offset = trailing_zeros(cuts)
            cuts &= cuts - 1
            last = block + offset
            bounds[count] = 2 * last + (inside >> offset & 1)
            count += 1
        block += 64
    return count

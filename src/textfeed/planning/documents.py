"""Cuts documents into the sequences that BERT is pretrained on: single segments, or pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, helper, kernel
from textfeed._base.kernels.primitives import random_below, random_bits
from textfeed._base.ragged import offsets_from, ranges
from textfeed.errors import UsageError
from textfeed.planning import joined
from textfeed.planning.order import Order
from textfeed.planning.stream import Examples, by_source

Pairs = Literal["next_sentence", "sentence_order"] | None

# A longer run of rows without an empty one is cut at multiples of this, so that memory stays bounded.
LONGEST_DOCUMENT_ROWS = 4096
_SINGLE, _NEXT_SENTENCE, _SENTENCE_ORDER = range(3)
_KINDS = {None: _SINGLE, "next_sentence": _NEXT_SENTENCE, "sentence_order": _SENTENCE_ORDER}
# The kernel's output for a sequence. Offsets count the tokens of all the window's documents.
_DOCUMENT, _FIRST, _FIRST_END, _SECOND, _SECOND_END, _LABEL, _KEY, _FIELDS = range(8)
# RNG counters. Each decision has its own, so that skipping one does not change the others.
_IS_SHORT, _TARGET, _BORDER, _COIN, _OTHER, _OTHER_START, _MASKS, _TRIMMING = range(-8, 0)
_CERTAIN = 1 << 30
_SCANNED_ROWS = 1 << 18


@dataclass(eq=False, repr=False)
class Documents:
    """With `of_sentences`, a row is a sentence and an empty one ends a document; else a row is a document.

    A document's sequences are made when its first row comes up. So shuffling rows shuffles documents, and no
    index of documents is needed. A random second segment comes from another document of the window. If there
    is no other, it comes from another part of the same document (in plan version 1, from any part).
    """

    orders: Sequence[Order]
    room: int
    of_sentences: bool
    pairs: Pairs
    short_rate: float
    version: int

    def cut(self, examples: Examples, keys: I64) -> tuple[I64, I64]:
        owners, sizes, lengths = self._find(examples)
        borders, first_rows = offsets_from(lengths), offsets_from(sizes)
        addresses = examples.sources[owners] << 40 | examples.rows[owners]
        made = self._walk(borders, first_rows, addresses, keys[owners])
        is_all_random = self.pairs == "next_sentence" and len(made) and made[:, _LABEL].all()
        if is_all_random and self.version > 1 and not self._has_true_pairs:
            raise UsageError(self._why_no_true_pairs)
        notes = np.zeros((len(made), joined.NOTES), np.int64)
        notes[:, joined.LABEL], notes[:, joined.KEY] = made[:, _LABEL], made[:, _KEY]
        whole = made[:, _FIRST_END] - made[:, _FIRST], made[:, _SECOND_END] - made[:, _SECOND]
        kept = joined.shared_room(*whole, self.room)
        for side in range(2 if self.pairs else 1):
            dropped, in_front = whole[side] - kept[side], np.empty(len(made), np.int64)
            _count_heads(made[:, _KEY] ^ side, dropped, len(made), in_front)
            starts = made[:, _FIRST + 2 * side] + in_front
            rows = np.searchsorted(borders, starts, "right") - 1
            documents = np.searchsorted(first_rows, rows, "right") - 1
            segment = notes[:, side * joined.SEGMENT_NOTES :]
            segment[:, joined.SOURCE] = examples.sources[owners[documents]]
            segment[:, joined.ROW] = examples.rows[owners[documents]] + rows - first_rows[documents]
            segment[:, joined.ROWS] = np.searchsorted(borders, starts + kept[side]) - rows
            segment[:, joined.SKIP], segment[:, joined.LENGTH] = starts - borders[rows], kept[side]
            notes[:, joined.DROPPED] += dropped
        return owners[made[:, _DOCUMENT]], notes

    @cached_property
    def _has_true_pairs(self) -> bool:
        """Whether the corpus has any true next-sentence pair. Usually its first rows have one."""
        for order in self.orders:
            for start in range(0, order.size, _SCANNED_ROWS):
                lengths = order.measure(np.arange(start, min(start + _SCANNED_ROWS + 1, order.size)))[0]
                is_followed = (lengths[:-1] > 0) & (lengths[:-1] < self.room) & (lengths[1:] > 0)
                if (is_followed if self.of_sentences else lengths > 1).any():
                    return True
        return False

    @property
    def _why_no_true_pairs(self) -> str:
        cause = "no row has two tokens"
        if self.of_sentences:
            cause = (
                f"no sentence of fewer than {self.room:,} tokens is followed by another in its document. "
                'If a row is a whole document or paragraph, say rows="documents"'
            )
        return f"every next-sentence pair of this corpus would be labelled random: {cause}"

    def _find(self, examples: Examples) -> tuple[I64, I64, I64]:
        """The examples that begin a document, each document's number of rows, and all those rows' lengths."""
        owners = np.flatnonzero(examples.lengths[0])
        if not self.of_sentences:
            return owners, np.ones_like(owners), examples.lengths[0, owners]
        sizes = np.zeros(len(examples), np.int64)
        for source, indices in by_source(examples.sources[owners]):
            order, chosen = self.orders[source], owners[indices]
            chosen = chosen[_begins_document(order, examples.rows[chosen])]
            sizes[chosen] = _rows_in_documents(order, examples.rows[chosen])
        owners = np.flatnonzero(sizes)
        sizes = sizes[owners]
        rows, sources = ranges(examples.rows[owners], sizes), np.repeat(examples.sources[owners], sizes)
        lengths = np.empty(len(rows), np.int64)
        for source, chosen in by_source(sources):
            lengths[chosen] = self.orders[source].measure(rows[chosen])[0]
        return owners, sizes, lengths

    def _walk(self, borders: I64, first_rows: I64, addresses: I64, keys: I64) -> I64:
        in_sentences = self.of_sentences and self.pairs is not None
        first_units = first_rows if in_sentences else borders[first_rows]
        count = 2 * (len(keys) + int(borders[-1]) // self.room)  # If too small, it is tried again.
        while True:
            made = np.empty((count, _FIELDS), np.int64)
            count = _walk(
                borders, in_sentences, first_units, addresses, keys, len(keys), _KINDS[self.pairs], self.room,
                round(self.short_rate * _CERTAIN), self.version, made, len(made),
            )  # fmt: skip
            if count <= len(made):
                return made[:count]


def _begins_document(order: Order, rows: I64) -> NDArray[np.bool_]:
    """For rows that are not empty."""
    begins: NDArray[np.bool_] = (rows == 0) | (order.measure(np.maximum(rows - 1, 0))[0] == 0)
    for place in np.flatnonzero(~begins & (rows % LONGEST_DOCUMENT_ROWS == 0)):
        begins[place] = order.measure(np.arange(rows[place] - LONGEST_DOCUMENT_ROWS, rows[place])).all()
    return begins


def _rows_in_documents(order: Order, firsts: I64) -> I64:
    limits = np.minimum((-(-firsts // LONGEST_DOCUMENT_ROWS) + 1) * LONGEST_DOCUMENT_ROWS, order.size)
    ends, unfinished, step = firsts + 1, np.arange(len(firsts)), 4
    while len(unfinished):
        rows, limit = ends[unfinished, None] + np.arange(step), limits[unfinished, None]
        lengths = order.measure(np.minimum(rows, limit - 1).ravel()).reshape(rows.shape)
        is_past = (rows >= limit) | (lengths == 0)
        is_finished = is_past.any(axis=1)
        ends[unfinished] += np.where(is_finished, is_past.argmax(axis=1), step)
        unfinished, step = unfinished[~is_finished], 2 * step
    return ends - firsts


@helper
def _token_at(borders: I64, in_sentences: int, unit: int) -> int:
    return borders[unit] if in_sentences else unit


@helper
def _gathered(borders: I64, in_sentences: int, unit: int, stop: int, tokens: int) -> int:
    """The end of the shortest run of units from `unit` that has `tokens` tokens, or else `stop`."""
    if not in_sentences:
        return min(unit + max(tokens, 1), stop)
    goal, unit = borders[unit] + tokens, unit + 1
    while unit < stop and borders[unit] < goal:
        unit += 1
    return unit


@kernel
def _walk(
    borders: I64, in_sentences: int, first_units: I64, addresses: I64, keys: I64, count: int, kind: int,
    room: int, short_rate: int, version: int, out: I64, capacity: int,
) -> int:  # fmt: skip
    """A unit is what may not be cut: a sentence, or else a token. Returns the number of sequences.

    A document's address is that of its first row among all sources.
    """
    made = 0
    for document in range(count):
        unit, stop, number = first_units[document], first_units[document + 1], 0
        document_key = random_bits(keys[document], 0)
        while unit < stop:
            key, number = random_bits(document_key, number), number + 1
            # As in BERT, all sequences of a document of sentences are short, or none is.
            target, target_key = room, document_key if in_sentences else key
            if random_below(target_key, _IS_SHORT, _CERTAIN) < short_rate:
                target = 2 + random_below(target_key, _TARGET, room - 1)
            end = _gathered(borders, in_sentences, unit, stop, target)
            can_part = end - unit > 1
            border = unit + 1 + random_below(key, _BORDER, end - unit - 1) if kind != _SINGLE else end
            first = _token_at(borders, in_sentences, unit)
            first_end = _token_at(borders, in_sentences, border)
            second, second_end = first_end, _token_at(borders, in_sentences, end)
            label, begin, unit = 0 if kind == _SINGLE else random_below(key, _COIN, 2), unit, end
            if kind == _NEXT_SENTENCE and (label or not can_part):
                label, unit = 1, border  # The unused rest begins the next sequence.
                other = (document + 1 + random_below(key, _OTHER, count - 1)) % count
                start, other_stop = first_units[other], first_units[other + 1]
                start += random_below(key, _OTHER_START, other_stop - start)
                # The other document may be this one again, or its continuation past the row limit.
                # Then draw from this document's text before `begin` or from `later` on.
                own, apart = first_units[document], addresses[other] - addresses[document]
                is_next = in_sentences and apart + start - first_units[other] == border - own
                if version > 1 and (apart == 0 or is_next):
                    later = min(border + 1, stop) if in_sentences else end
                    start = own + random_below(key, _OTHER_START, begin - own + stop - later)
                    other_stop = begin
                    if start >= begin:
                        start, other_stop = start - begin + later, stop
                    if start == stop:  # No other text exists, so the two halves are swapped.
                        start, other_stop = begin, border
                        if can_part:
                            first, first_end = second, second_end
                end = _gathered(borders, in_sentences, start, other_stop, target - (first_end - first))
                second = _token_at(borders, in_sentences, start)
                second_end = _token_at(borders, in_sentences, end)
            elif kind == _SENTENCE_ORDER:
                if second_end - first < 2:
                    continue
                if not can_part:
                    first_end = second = first + 1 + random_below(key, _BORDER, second_end - first - 1)
                if label:
                    first, first_end, second, second_end = second, second_end, first, first_end
            if made < capacity:
                at = made * _FIELDS
                out[at + _DOCUMENT], out[at + _LABEL] = document, label
                out[at + _KEY] = random_bits(key, _MASKS)
                out[at + _FIRST], out[at + _FIRST_END] = first, first_end
                out[at + _SECOND], out[at + _SECOND_END] = second, second_end
            made += 1
    return made


@kernel
def _count_heads(keys: I64, tosses: I64, count: int, heads: I64) -> int:
    """How many of the truncated tokens come off the front. As in BERT, a coin is tossed for each."""
    for index in range(count):
        key, total = random_bits(keys[index], _TRIMMING), 0
        for toss in range(tosses[index]):
            total += random_below(key, toss, 2)
        heads[index] = total
    return 0

"""The kernel that chooses tokens to be predicted, and hides them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from textfeed._base.kernels import I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, prefetch, random_below, random_bits
from textfeed.batching.segments import Segments
from textfeed.encoding.feature import IGNORE
from textfeed.planning.joined import KEY

_WEIGHT_OF_ONE = 1 << 24
_LOW_BITS = (1 << 31) - 1


@dataclass(frozen=True)
class Masker:
    """Masks spans of 1 to `max_ngram` units, where a unit is a token or a word. Size n has weight 1/n.

    As in BERT, 80% of the spans become the mask token, 10% stay, and 10% become random ordinary tokens.
    """

    replacements: I64  # The ordinary ids, and last the mask's.
    word_starts: U8  # Empty where units are tokens.
    max_ngram: int

    def hide(self, segments: Segments, budgets: I64, limit: int, ids: I64) -> tuple[I64, I64]:
        """Hide up to each line's budget of `ids`. Returns the labels, and their number in each line.

        If every word of a line exceeds its budget, up to `limit` tokens of one are masked, for a loss.
        """
        longest = int(segments.lengths.sum(axis=1).max(initial=0))
        sizes = min(self.max_ngram, max(longest, 1))
        labels, counts = scratch(len(ids), np.int64), np.empty(len(budgets), np.int64)
        _hide(
            segments.offsets, segments.lengths, segments.notes[:, KEY].copy(), budgets, len(budgets), limit,
            self.word_starts, len(self.word_starts), sizes, self.replacements,
            len(self.replacements) - 1, np.empty(longest + 3, np.int64), np.empty(sizes * longest, np.int64),
            longest, np.empty(sizes, np.int64), ids, labels, len(ids), counts,
        )  # fmt: skip
        return labels, counts


@helper
def _find_units(
    ids: I64, start: int, stop: int, word_starts: U8, known: int, borders: I64, count: int
) -> int:
    """Appends the offsets of a segment's units, and its end, to `borders`. Returns their new count."""
    if not known:
        for index in range(stop - start + 1):
            borders[count + index] = start + index
        return count + stop - start + 1
    borders[count] = start
    count += stop > start
    for place in range(start + 1, stop):
        borders[count] = place
        count += word_starts[min(ids[place], known - 1)]
    borders[count] = stop
    return count + 1


@helper
def _choose_size(key: int, draw: int, left: I64, sizes: int) -> int:
    """Samples a span size among those with candidates left. Returns the size minus one, or -1."""
    total = 0
    for size in range(sizes):
        total += _WEIGHT_OF_ONE // (size + 1) if left[size] else 0
    point = random_below(key, draw, total)
    for size in range(sizes):
        point -= _WEIGHT_OF_ONE // (size + 1) if left[size] else 0
        if point < 0:
            return size
    return -1


@helper
def _replace(ids: I64, labels: I64, start: int, stop: int, bits: int, others: I64, choices: int) -> int:
    """Masks one span. `others` has the ordinary ids, and last the mask's.

    The random bits only select among values, since a branch on them would often be mispredicted.
    """
    tenths = (bits & _LOW_BITS) * 10
    outcome, pick = tenths >> 31, tenths & _LOW_BITS
    for place in range(start, stop):
        other = others[pick * choices >> 31 if outcome == 8 else choices]
        labels[place] = ids[place]
        ids[place] = ids[place] if outcome == 9 else other
        pick = random_bits(bits, place - start) & _LOW_BITS
    return stop - start


@helper
def _hide_tokens(
    ids: I64, labels: I64, first: int, length: int, second: int, tokens: int, key: int, budget: int,
    others: I64, choices: int,
) -> int:  # fmt: skip
    """Masks single tokens by rejection sampling, which is fast while at most half of them are masked."""
    hidden = draw = 0
    while hidden < budget:
        bits, draw = random_bits(key, draw), draw + 1
        index = (bits >> 31) * tokens >> 32
        place = first + index if index < length else second + index - length
        if labels[place] < 0:
            hidden += _replace(ids, labels, place, place + 1, bits, others, choices)
    return hidden


@kernel
def _hide(
    offsets: I64, lengths: I64, keys: I64, budgets: I64, count: int, limit: int, word_starts: U8, known: int,
    sizes: int, others: I64, choices: int, borders: I64, spans: I64, longest: int, left: I64,
    ids: I64, labels: I64, size_of_all: int, counts: I64,
) -> int:  # fmt: skip
    """For each span size, `spans` lists the candidates that are untried, and `left` counts them."""
    filled = 0
    for line in range(count):
        first, second = offsets[2 * line], offsets[2 * line + 1]
        line_end = second + lengths[2 * line + 1]
        # Prefetch the next line, since its ids will be read in random order.
        for place in range(line_end, 2 * line_end - first, 8):
            prefetch(address_of(ids) + 8 * place)
        for place in range(filled, line_end):
            labels[place] = IGNORE
        filled, tokens = line_end, lengths[2 * line] + lengths[2 * line + 1]
        if not known and sizes == 1 and 2 * budgets[line] <= tokens:
            counts[line] = _hide_tokens(
                ids,
                labels,
                first,
                lengths[2 * line],
                second,
                tokens,
                keys[line],
                budgets[line],
                others,
                choices,
            )
            continue
        middle = _find_units(ids, first, first + lengths[2 * line], word_starts, known, borders, 0)
        end = _find_units(ids, second, line_end, word_starts, known, borders, middle)
        for size in range(sizes):
            before, after = max(middle - size - 1, 0), max(end - middle - size - 1, 0)
            for index in range(before + after):
                spans[size * longest + index] = index if index < before else index - before + middle
            left[size] = before + after
        key, budget, hidden, draw, start, stop = keys[line], budgets[line], 0, 0, 0, 0
        while hidden < budget:
            draw += 2
            size = _choose_size(key, draw, left, sizes) if sizes > 1 else 0 if left[0] else -1
            if size < 0:
                break
            bits = random_bits(key, draw + 1)  # High bits choose the span, low bits its tokens.
            chosen = size * longest + ((bits >> 31) * left[size] >> 32)
            left[size] -= 1
            unit, spans[chosen] = spans[chosen], spans[size * longest + left[size]]
            start, stop = borders[unit], borders[unit + size + 1]
            is_free = stop - start <= budget - hidden
            for place in range(start, stop if is_free and sizes > 1 else start):
                is_free &= labels[place] < 0
            if is_free:
                hidden += _replace(ids, labels, start, stop, bits, others, choices)
        if not hidden:
            stop = min(stop, start + limit)
            hidden = _replace(ids, labels, start, stop, random_bits(key, 0), others, choices)
        counts[line] = hidden
    for place in range(filled, size_of_all):
        labels[place] = IGNORE
    return 0

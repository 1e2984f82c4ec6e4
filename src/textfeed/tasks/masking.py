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
    """A span is from 1 to `max_ngram` units, a size of n with weight 1/n. A unit is a token or a word.

    Eight spans in ten become the mask, one stays, and one becomes random ordinary ids.
    """

    replacements: I64  # The ordinary ids, and last the mask's.
    word_starts: U8  # Empty where units are tokens.
    max_ngram: int

    def hide(self, segments: Segments, budgets: I64, limit: int, ids: I64) -> tuple[I64, I64]:
        """Hide up to each line's budget of `ids`. Returns the labels, and their number in each line.

        A line whose words all exceed its budget gives up to `limit` tokens of one, so that it has a loss.
        """
        longest = int(segments.lengths.sum(axis=1).max(initial=0))
        sizes = min(self.max_ngram, max(longest, 1))
        labels, counts = scratch(len(ids), np.int64), np.empty(len(budgets), np.int64)
        _hide(
            segments.places, segments.lengths, segments.notes[:, KEY].copy(), budgets, len(budgets), limit,
            self.word_starts, len(self.word_starts), sizes, self.replacements,
            len(self.replacements) - 1, np.empty(longest + 3, np.int64), np.empty(sizes * longest, np.int64),
            longest, np.empty(sizes, np.int64), ids, labels, len(ids), counts,
        )  # fmt: skip
        return labels, counts


@helper
def _find_units(
    ids: I64, start: int, stop: int, word_starts: U8, known: int, borders: I64, count: int
) -> int:
    """Add where each unit of a segment begins, and its end."""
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
    """One less than the size, among those that have spans left; -1 if none has."""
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
def _replace(ids: I64, labels: I64, start: int, stop: int, chance: int, others: I64, choices: int) -> int:
    """`others` has the ordinary ids and then the mask's. Chance picks values here and decides no branch."""
    tenths = (chance & _LOW_BITS) * 10
    fate, pick = tenths >> 31, tenths & _LOW_BITS
    for place in range(start, stop):
        other = others[pick * choices >> 31 if fate == 8 else choices]
        labels[place] = ids[place]
        ids[place] = ids[place] if fate == 9 else other
        pick = random_bits(chance, place - start) & _LOW_BITS
    return stop - start


@helper
def _hide_tokens(
    ids: I64, labels: I64, first: int, length: int, second: int, tokens: int, key: int, budget: int,
    others: I64, choices: int,
) -> int:  # fmt: skip
    """Drawing again where a token is taken needs no list of them. It is quick while at most half are."""
    hidden = draw = 0
    while hidden < budget:
        chance, draw = random_bits(key, draw), draw + 1
        index = (chance >> 31) * tokens >> 32
        place = first + index if index < length else second + index - length
        if labels[place] < 0:
            hidden += _replace(ids, labels, place, place + 1, chance, others, choices)
    return hidden


@kernel
def _hide(
    places: I64, lengths: I64, keys: I64, budgets: I64, count: int, limit: int, word_starts: U8, known: int,
    sizes: int, others: I64, choices: int, borders: I64, spans: I64, longest: int, left: I64,
    ids: I64, labels: I64, size_of_all: int, counts: I64,
) -> int:  # fmt: skip
    """For each size, `spans` has the first units of those not yet tried, and `left` their number."""
    filled = 0
    for line in range(count):
        first, second = places[2 * line], places[2 * line + 1]
        line_end = second + lengths[2 * line + 1]
        # The next line's ids come into the cache in order, before they are used by chance.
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
            chance = random_bits(key, draw + 1)  # Its high bits choose the span, and its low bits its fate.
            chosen = size * longest + ((chance >> 31) * left[size] >> 32)
            left[size] -= 1
            unit, spans[chosen] = spans[chosen], spans[size * longest + left[size]]
            start, stop = borders[unit], borders[unit + size + 1]
            is_free = stop - start <= budget - hidden
            for place in range(start, stop if is_free and sizes > 1 else start):
                is_free &= labels[place] < 0
            if is_free:
                hidden += _replace(ids, labels, start, stop, chance, others, choices)
        if not hidden:
            stop = min(stop, start + limit)
            hidden = _replace(ids, labels, start, stop, random_bits(key, 0), others, choices)
        counts[line] = hidden
    for place in range(filled, size_of_all):
        labels[place] = IGNORE
    return 0

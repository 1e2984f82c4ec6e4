"""The kernel that chooses tokens to be predicted, and hides them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from textfeed.batching.segments import Segments
from textfeed.native import I64, U8, helper, kernel
from textfeed.native.primitives import random_below, random_bits
from textfeed.planning.joined import KEY

_WEIGHT_OF_ONE = 1 << 24


@dataclass(frozen=True)
class Masker:
    """A span is from 1 to `max_ngram` units, a size of n with weight 1/n. A unit is a token or a word.

    Eight spans in ten become `mask_id`, one stays, and one becomes random ids from `ordinary_ids`.
    """

    mask_id: int
    ordinary_ids: I64
    word_starts: U8 | None
    max_ngram: int

    def hide(self, segments: Segments, budgets: I64, limit: int, ids: I64, labels: I64) -> I64:
        """Move up to each line's budget of `ids` to `labels`, and return how many that were.

        A line whose words all exceed its budget gives up to `limit` tokens of one, so that it has a loss.
        """
        longest = int(segments.lengths.sum(axis=1).max(initial=0))
        sizes = min(self.max_ngram, max(longest, 1))
        counts, by_words = np.empty(len(budgets), np.int64), self.word_starts is not None
        _hide(
            segments.places, segments.lengths, segments.notes[:, KEY].copy(), budgets, len(budgets), limit,
            np.empty(0, np.uint8) if self.word_starts is None else self.word_starts,
            len(self.word_starts) if by_words else 0,  # type: ignore[arg-type]
            sizes, self.mask_id, self.ordinary_ids, len(self.ordinary_ids), np.empty(longest + 3, np.int64),
            np.empty(sizes * longest, np.int64), longest, np.empty((2, sizes), np.int64), ids, labels, counts,
        )  # fmt: skip
        return counts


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
def _replace(
    ids: I64, labels: I64, start: int, stop: int, key: int, mask_id: int, ordinary: I64, choices: int
) -> int:
    fate = random_below(key, 0, 10)
    for place in range(start, stop):
        labels[place] = ids[place]
        other = ordinary[random_below(key, 1 + place - start, choices)]
        ids[place] = mask_id if fate < 8 else other if fate == 8 else ids[place]
    return stop - start


@kernel
def _hide(
    places: I64, lengths: I64, keys: I64, budgets: I64, count: int, limit: int, word_starts: U8, known: int,
    sizes: int, mask_id: int, ordinary: I64, choices: int, borders: I64, spans: I64, longest: int, left: I64,
    ids: I64, labels: I64, counts: I64,
) -> int:  # fmt: skip
    """For each size, `spans` has the first units of those not yet tried, and `left` their number."""
    for line in range(count):
        first, second = places[2 * line], places[2 * line + 1]
        middle = _find_units(ids, first, first + lengths[2 * line], word_starts, known, borders, 0)
        end = _find_units(ids, second, second + lengths[2 * line + 1], word_starts, known, borders, middle)
        for size in range(sizes):
            before, after = max(middle - size - 1, 0), max(end - middle - size - 1, 0)
            for index in range(before + after):
                spans[size * longest + index] = index if index < before else index - before + middle
            left[size] = before + after
        key, budget, hidden, draw, start, stop = keys[line], budgets[line], 0, 0, 0, 0
        while hidden < budget:
            draw += 3
            size = _choose_size(key, draw, left, sizes) if sizes > 1 else 0 if left[0] else -1
            if size < 0:
                break
            chosen = size * longest + random_below(key, draw + 1, left[size])
            left[size] -= 1
            unit, spans[chosen] = spans[chosen], spans[size * longest + left[size]]
            start, stop = borders[unit], borders[unit + size + 1]
            is_free = stop - start <= budget - hidden
            for place in range(start, stop if is_free and sizes > 1 else start):
                is_free &= labels[place] < 0
            if is_free:
                hidden += _replace(
                    ids, labels, start, stop, random_bits(key, draw + 2), mask_id, ordinary, choices
                )
        if not hidden:
            hidden = _replace(
                ids, labels, start, min(stop, start + limit), random_bits(key, 0), mask_id, ordinary, choices
            )
        counts[line] = hidden
    return 0

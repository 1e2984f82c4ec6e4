"""Hashes the folded words of texts, so that the hash of any run of words costs one multiplication."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64, U8, helper, kernel
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_equal,
    load_i64,
    random_bits,
    shift_right,
    trailing_zeros,
)
from textfeed._base.ragged import Ragged
from textfeed.cleaning.folding import ONES, SPACE, fold

BASE = 0x2545F4914F6CDD1D


class Words(NamedTuple):
    """Text `i` has the words from `offsets[i]` to `offsets[i + 1]`.

    `prefixes[k]` is a polynomial hash of all the words before word `k`, for `shingle` to subtract.
    """

    offsets: I64
    prefixes: I64


def words_of(texts: Ragged) -> Words:
    folded = fold(texts)
    words = Words(np.empty(len(texts) + 1, np.int64), np.empty(len(folded.values) // 2 + 1, np.int64))
    _hash_words(folded.offsets, folded.values, len(texts), *words)
    return words


@helper
def power_for(length: int) -> int:
    power = 1
    for _ in range(length):
        power *= BASE
    return power


@helper
def shingle(prefixes: I64, first: int, length: int, power: int) -> int:
    """The hash of `length` words, wherever they stand. `power` is `power_for(length)`."""
    return prefixes[first + length] - prefixes[first] * power  # type: ignore[no-any-return]


@helper
def _word_hash(address: int) -> int:
    digest = 0
    while True:
        eight = load_i64(address)
        differs = eight ^ SPACE * ONES
        spaces = shift_right((differs - ONES) & ~differs, 7) & ONES  # Its lowest bit marks the first space.
        digest = random_bits(digest, eight & (spaces & -spaces) - 1)
        if spaces:
            return digest
        address += 8


@kernel
def _hash_words(offsets: I64, folded: U8, count: int, word_offsets: I64, prefixes: I64) -> int:
    total = prefix = word_offsets[0] = prefixes[0] = 0
    for row in range(count):
        end, carry = offsets[row + 1], 0
        for block in range(offsets[row], end, 64):
            letters = ~bytes_equal(address_of(folded) + block, SPACE)
            starts = letters & ~(letters << 1 | carry) & shift_right(-1, max(block + 64 - end, 0))
            carry = shift_right(letters, 63)
            while starts:
                prefix = prefix * BASE + _word_hash(address_of(folded) + block + trailing_zeros(starts))
                total += 1
                prefixes[total] = prefix
                starts &= starts - 1
        word_offsets[row + 1] = total
    return total

"""MinHash signatures, cut into bands. Rows that agree in all hashes of some band are near duplicates."""

from __future__ import annotations

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64, U32, helper, kernel
from textfeed._base.kernels.primitives import random_bits
from textfeed.cleaning.shingles import BASE, Words, power_for, shingle
from textfeed.errors import UsageError, show

SHINGLE_WORDS = 5
DEFAULT_SIMILARITY = 0.75  # This gives FineWeb's 14 bands of 8.
_HASHES = 112
_FOUND_AT_SIMILARITY = 0.75


class Bands(NamedTuple):
    number: int
    hashes: int  # In each band.

    @classmethod
    def for_similarity(cls, similarity: float) -> Bands:
        """The longest bands, and so the sharpest cut, that find three in four pairs of this similarity."""
        if isinstance(similarity, bool) or not isinstance(similarity, Real) or not 0.1 <= similarity <= 1:
            raise UsageError(f"similarity= is a number from 0.1 to 1, not {show(similarity)}")
        choices = (
            cls(number, hashes)
            for hashes in range(_HASHES, 0, -1)
            for number in range(1, _HASHES // hashes + 1)
        )
        return next(each for each in choices if each.chance(similarity) >= _FOUND_AT_SIMILARITY)

    def chance(self, similarity: float) -> float:
        """How likely two rows share a band, given the Jaccard similarity of their shingles."""
        return 1 - math.pow(1 - math.pow(similarity, self.hashes), self.number)


def band_keys(words: Words, bands: Bands) -> I64:
    """A hash of each band of each text, in the shape (bands, texts). A short text is one shingle."""
    count = len(words.offsets) - 1
    keys, work = np.empty((bands.number, count), np.int64), np.empty(2 * _HASHES, np.uint32)
    _sign(*words, count, *bands, work, keys)
    return keys


@helper
def _permuted(factor: np.uint32, value: int) -> np.uint32:
    """One hash function of the family. It has 32 bits, for SIMD's sake, but depends on all of `value`.

    Numba's operators would widen to 64 bits.
    """
    return np.add(np.multiply(factor, np.uint32(value | 1)), np.uint32(value >> 31))  # type: ignore[no-any-return]


@kernel
def _sign(offsets: I64, prefixes: I64, count: int, bands: int, hashes: int, work: U32, keys: I64) -> int:
    """`work` has the least value of each hash function, and then the functions' factors."""
    for index in range(_HASHES):
        work[_HASHES + index] = random_bits(0, index) | 1
    for row in range(count):
        length = min(offsets[row + 1] - offsets[row], SHINGLE_WORDS)
        power, last = power_for(length), offsets[row + 1] - length
        for index in range(_HASHES):
            work[index] = 0xFFFFFFFF
        for first in range(offsets[row], last + 1, 4):  # Four at a time, to load and store `work` less often.
            a = random_bits(0, shingle(prefixes, first, length, power))
            b = random_bits(0, shingle(prefixes, min(first + 1, last), length, power))
            c = random_bits(0, shingle(prefixes, min(first + 2, last), length, power))
            d = random_bits(0, shingle(prefixes, min(first + 3, last), length, power))
            for index in range(_HASHES):
                factor = work[_HASHES + index]
                least = min(_permuted(factor, a), _permuted(factor, b))
                work[index] = min(work[index], least, _permuted(factor, c), _permuted(factor, d))
        for band in range(bands):
            key = 0
            for index in range(band * hashes, (band + 1) * hashes):
                key = key * BASE + work[index]
            keys[band * count + row] = random_bits(0, key)
    return 0

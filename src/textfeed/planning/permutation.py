"""Seeded permutations with random access: any slice can be computed without the rest.

Saved loader states rely on these exact orders, so they do not use NumPy's generators, which may change.
"""

from __future__ import annotations

import math

import numpy as np
import xxhash

from textfeed._base.kernels import I64, helper, kernel
from textfeed._base.kernels.primitives import shift_right

_BLOCK = 1024


def key_for(*parts: int | str) -> int:
    """Derives an RNG key. The parts are hashed, so seed 1 at epoch 1 is unrelated to seed 2 at epoch 0."""
    return xxhash.xxh3_64_intdigest(repr(parts).encode()) >> 1


def permutation(size: int, key: int, start: int = 0, stop: int | None = None) -> I64:
    """Entries `start` to `stop` of a permutation of `range(size)`."""
    return permute(np.arange(start, size if stop is None else stop), size, key)


def permute(entries: I64, size: int, key: int) -> I64:
    """Maps `entries` in place through a permutation of `range(size)`."""
    # Few elements take more rounds to mix well, and can afford them.
    rounds = 3 if size > 4096 else 12
    height = max(math.isqrt(size), 2)
    _permute(len(entries), size, height, max(-(-size // height), 2) | 1, key, rounds, entries)
    return entries


@helper
def _moved(value: int, limit: int, other: int, key: int) -> int:
    """`value` plus a hash of `other`, modulo `limit`."""
    mixed = (other ^ key) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ shift_right(mixed, 32)) * 0x5851F42D4C957F2D
    value += shift_right(mixed, 33) * limit >> 31
    return value - limit if value >= limit else value


@helper
def _mix(values: I64, start: int, stop: int, height: int, width: int, key: int, rounds: int) -> None:
    """Feistel rounds on (row, column) pairs, packed in 64 bits. The inner loop is simple, for SIMD."""
    for index in range(start, stop):
        row = values[index] // width
        values[index] = row << 32 | values[index] - row * width
    for _ in range(rounds):
        next_key = key * 0x5851F42D4C957F2D ^ 0x14057B7EF767814F
        for index in range(start, stop):
            column = values[index] & 0xFFFFFFFF
            row = _moved(values[index] >> 32, height, column, key)
            values[index] = row << 32 | _moved(column, width, row, next_key)
        key = next_key * 0x5851F42D4C957F2D ^ 0x14057B7EF767814F
    for index in range(start, stop):
        values[index] = (values[index] >> 32) * width + (values[index] & 0xFFFFFFFF)


@kernel
def _permute(count: int, size: int, height: int, width: int, key: int, rounds: int, out: I64) -> int:
    """A Feistel network on a grid just larger than `size`, with cycle walking for values beyond it."""
    for start in range(0, count, _BLOCK):
        stop = min(start + _BLOCK, count)
        _mix(out, start, stop, height, width, key, rounds)
        for index in range(start, stop):
            while out[index] >= size:
                _mix(out, index, index + 1, height, width, key, rounds)
    return 0

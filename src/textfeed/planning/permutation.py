"""Seeded permutations of which any stretch can be had without the rest.

Saved loader states rely on these exact orders, so they owe nothing to NumPy's generators.
"""

from __future__ import annotations

import math

import numpy as np
import xxhash

from textfeed.native import I64, helper, kernel
from textfeed.native.primitives import shift_right


def key_for(*parts: int | str) -> int:
    """Hashed, not added: seed 1 at epoch 1 has nothing to do with seed 2 at epoch 0."""
    return xxhash.xxh3_64_intdigest(repr(parts).encode()) >> 1


def permutation(size: int, key: int, start: int = 0, stop: int | None = None) -> I64:
    """Entries `start` to `stop` of a permutation of `range(size)`."""
    return permute(np.arange(start, size if stop is None else stop), size, key)


def permute(entries: I64, size: int, key: int) -> I64:
    """Replace each of `entries` by where a permutation of `range(size)` takes it."""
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


@kernel
def _permute(count: int, size: int, height: int, width: int, key: int, rounds: int, out: I64) -> int:
    """A Feistel network on a grid just larger than `size`; what lands outside goes through it again."""
    for index in range(count):
        value = out[index]
        while True:
            row = value // width
            column = value - row * width
            round_key = key
            for _ in range(rounds):
                row = _moved(row, height, column, round_key)
                round_key = round_key * 0x5851F42D4C957F2D ^ 0x14057B7EF767814F
                column = _moved(column, width, row, round_key)
                round_key = round_key * 0x5851F42D4C957F2D ^ 0x14057B7EF767814F
            value = row * width + column
            if value < size:
                break
        out[index] = value
    return 0

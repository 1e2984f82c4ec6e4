"""The order in which TFDS reads several files: that of `tf.data.Dataset.interleave`."""

import heapq
from collections.abc import Sequence

import numpy as np

from textfeed._base.kernels import I64


def interleaved(pieces: Sequence[int], cycle: int, block: int) -> I64:
    """The positions of rows that lie in `pieces` of these lengths, in the order in which they are read.

    `cycle` pieces are open at a time, and each gives `block` rows in its turn. A piece's end is noticed only
    when a row is asked for in vain, and the next piece takes its place one round later.
    """
    cycle = min(cycle, len(pieces))
    free = list(range(cycle))  # For each place in the cycle, the first turn that no piece has taken.
    turns = []
    for length in pieces:
        first = heapq.heapreplace(free, free[0] + (length // block + 1) * cycle)
        turns.append(first + np.arange(length) // block * cycle)
    return np.argsort(np.concatenate(turns), kind="stable")

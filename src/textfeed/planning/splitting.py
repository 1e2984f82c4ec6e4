"""Which rows go to which part of a split."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed.errors import UsageError
from textfeed.planning.permutation import key_for, permutation

# If a part gets fewer rows of a stratum than this, the seed decides which strata are rounded up.
_FEW_ROWS = 10


def shares_of(ratios: float | Sequence[float]) -> list[float]:
    weights = [ratios, 1 - ratios] if isinstance(ratios, int | float) else list(ratios)
    if len(weights) < 2 or not all(isinstance(each, int | float) and 0 < each < math.inf for each in weights):
        raise UsageError(
            f"split takes a ratio between 0 and 1, or two or more positive weights, not {ratios!r}"
        )
    return [weight / sum(weights) for weight in weights]


def split_rows(count: int, shares: list[float], seed: int, strata: I64 | None) -> list[I64]:
    """The rows of each part, ascending. Each part gets its share of the whole, and of each stratum.

    The first part has a row of every stratum, if it is large enough for that.
    """
    order = permutation(count, key_for(seed, "split"))
    sizes = np.diff(np.rint(np.cumsum([0, *shares]) * count).astype(np.int64)).tolist()
    reserved = np.zeros(0, np.int64)
    if strata is not None and count:
        # The order of the strata decides whose share is rounded up, so shuffle it.
        if np.bincount(strata).min() * min(shares) < _FEW_ROWS:
            strata = permutation(int(strata.max()) + 1, key_for(seed, "strata"))[strata]
        order = order[np.argsort(strata[order], kind="stable")]
        counts = np.bincount(strata)
        is_rare = _needs_reserving(counts, sizes[0])
        reserved = order[(np.cumsum(counts) - counts)[is_rare]]
        is_open = ~np.repeat(is_rare, counts)
    else:
        is_open = np.ones(count, bool)
    # Systematic sampling: the rows are sorted by stratum, and each part takes evenly spaced ones.
    first = np.concatenate([reserved, _evenly_spaced(order[is_open], sizes[0] - len(reserved))])
    parts, is_left = [np.sort(first)], np.ones(count, bool)
    for size in sizes[1:]:
        is_left[parts[-1]] = False
        parts.append(np.sort(_evenly_spaced(order[is_left[order]], size)))
    return parts


def _evenly_spaced(rows: I64, size: int) -> I64:
    return rows[((np.arange(size) + 0.5) * (len(rows) / max(size, 1))).astype(np.int64)]


def _needs_reserving(counts: I64, size: int) -> NDArray[np.bool_]:
    """The strata that are so small that they could miss a part of `size` rows, unless one is reserved."""
    ascending = np.sort(counts)
    rows_left = np.cumsum(ascending[::-1])[::-1]
    is_rare = ascending * (size - np.arange(len(counts))) <= rows_left
    return np.isin(counts, ascending[np.logical_and.accumulate(is_rare)]) & (size >= len(counts))

"""Which rows go to which part of a split."""

import math
from collections.abc import Sequence

import numpy as np

from textfeed.errors import UsageError
from textfeed.native import I64
from textfeed.planning.permutation import key_for, permutation


def shares_of(ratios: float | Sequence[float]) -> list[float]:
    weights = [ratios, 1 - ratios] if isinstance(ratios, int | float) else list(ratios)
    if len(weights) < 2 or not all(isinstance(each, int | float) and 0 < each < math.inf for each in weights):
        raise UsageError(
            f"split takes a ratio between 0 and 1, or two or more positive weights, not {ratios!r}"
        )
    return [weight / sum(weights) for weight in weights]


def split_rows(count: int, shares: list[float], seed: int, strata: I64 | None) -> list[I64]:
    """The rows of each part, ascending. Each part gets its share of the whole, and of each stratum."""
    order = permutation(count, key_for(seed, "split"))
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    borders = np.rint(np.cumsum([0, *shares]) * count).astype(np.int64)
    # Each part in turn takes evenly spaced rows of what is left, which lies stratum after stratum.
    parts = []
    for size in np.diff(borders).tolist():
        places = ((np.arange(size) + 0.5) * (len(order) / max(size, 1))).astype(np.int64)
        parts.append(np.sort(order[places]))
        order = np.delete(order, places)
    return parts

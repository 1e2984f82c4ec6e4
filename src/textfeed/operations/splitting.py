"""`split`, which may keep the rows of each group together."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, to_numpy
from textfeed.errors import UsageError
from textfeed.operations.sorting import key_columns
from textfeed.planning.permutation import key_for, permutation
from textfeed.planning.splitting import split_rows
from textfeed.storage.rows import Rows

# A group is large if it would take more than this share of the smallest part.
_LARGE = 0.1


def split(rows: Rows, shares: list[float], seed: int, stratify: str | None, group: str | None) -> list[I64]:
    """The rows of each part, ascending."""
    strata = None if stratify is None else _numbered(rows, stratify, "stratify=")
    if group is None or not len(rows):
        return split_rows(len(rows), shares, seed, strata)
    groups = _numbered(rows, group, "group=")
    if (count := int(groups.max()) + 1) < len(shares):
        raise UsageError(
            f"group= needs a value for each of the {len(shares)} parts, and {group!r} has {count}"
        )
    parts = _parts_of_groups(groups, strata, np.array(shares), seed)[groups]
    return [np.flatnonzero(parts == part) for part in range(len(shares))]


def _numbered(rows: Rows, name: str, option: str) -> I64:
    """Equal values get equal numbers, in the order in which they first occur."""
    encoded = key_columns(rows, [name], option)[name].dictionary_encode(null_encoding="encode")
    return np.concatenate([np.zeros(0, np.int64), *(to_numpy(each.indices) for each in encoded.chunks)])


def _parts_of_groups(groups: I64, strata: I64 | None, shares: NDArray[np.float64], seed: int) -> I64:
    """Each part gets about its share of the rows, and of the groups that are mostly of each stratum."""
    sizes = np.bincount(groups)
    kinds = np.zeros(len(sizes), np.int64) if strata is None else _commonest(groups, strata)
    order = permutation(len(sizes), key_for(seed, "groups"))
    order = order[np.argsort(kinds[order], kind="stable")]
    parts, room = np.zeros(len(sizes), np.int64), np.zeros(len(shares))
    for members in np.split(order, offsets_from(np.bincount(kinds))[1:-1]):
        total = sizes[members].sum()
        room += shares * total  # What a part got too much of one stratum, it gets less of the next.
        is_large = sizes[members] > _LARGE * shares.min() * total
        large, small = members[is_large], members[~is_large]
        for each in large[np.argsort(-sizes[large], kind="stable")].tolist():
            parts[each] = _drawn_part(room, sizes[each], key_for(seed, "group", each))
            room[parts[each]] -= sizes[each]
        if len(small):  # They fill the room that is left, in their random order.
            ends, borders = np.cumsum(sizes[small]), np.cumsum(np.maximum(room, 0))
            parts[small] = np.searchsorted(borders[:-1] * ends[-1], (ends - sizes[small] / 2) * borders[-1])
            room -= np.bincount(parts[small], sizes[small], len(shares))
    for empty in np.setdiff1d(np.arange(len(shares)), parts):
        can_go = np.bincount(parts)[parts[order]] > 1
        parts[order[can_go][sizes[order[can_go]].argmin()]] = empty
    return parts


def _drawn_part(room: NDArray[np.float64], size: int, key: int) -> int:
    """One that has room for the group, by lot; or else the one with the most room."""
    borders = np.cumsum(np.where(room >= size - 1e-6, room, 0))
    return int(
        np.searchsorted(borders, borders[-1] * (key % 2**32 / 2**32), "right")
        if borders[-1]
        else room.argmax()
    )


def _commonest(groups: I64, strata: I64) -> I64:
    """The stratum that most rows of each group have."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups * width + strata, return_counts=True)
    ranked = pairs[np.lexsort((-counts, pairs // width))]
    firsts = np.flatnonzero(np.diff(ranked // width, prepend=-1))
    commonest: I64 = ranked[firsts] % width
    return commonest

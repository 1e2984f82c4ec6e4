"""The ids that a column's rows begin or end with, summarised for the manifest.

A batch must not add a start or end token to a row that has one already. This summary usually proves that no
row has, so that planning need not read the rows. Special tokens have ids at either end of a vocabulary, so it
keeps only the lowest and the highest ids.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64, U8, kernel
from textfeed._base.kernels.helpers import load_uint
from textfeed._base.kernels.primitives import address_of
from textfeed._base.ragged import is_list, one_array, split_lists, to_numpy

# For each column of ids, in ascending order: at most `_KEPT` of the lowest and `_KEPT` of the highest.
Edges = dict[str, list[int]]
_KEPT = 16


def edges_of(table: pa.Table, columns: Iterable[str]) -> Edges:
    edges, found = {}, np.empty(2 * _KEPT + 1, np.int64)
    for name in columns:
        if is_list(kind := table[name].type) and kind.value_type in (pa.uint16(), pa.uint32()):
            offsets, values = split_lists(one_array(table[name]))
            ids = to_numpy(values)
            count = _outermost(offsets, len(table), ids.view(np.uint8), ids.itemsize, found)
            edges[name] = found[:count].tolist()
    return edges


def join_edges(parts: Sequence[Mapping[str, list[int]]]) -> Edges:
    edges = {name: sorted({each for part in parts for each in part[name]}) for name in parts[0]}
    for ids in edges.values():
        del ids[_KEPT:-_KEPT]
    return edges


def may_hold(edges: Sequence[int] | None, ids: Iterable[int]) -> bool:
    """Whether a row may begin or end with one of `ids`. Older manifests have no `edges`."""
    if edges is None:
        return True
    left_out = range(edges[_KEPT - 1], edges[_KEPT]) if len(edges) == 2 * _KEPT else ()
    return any(each in edges or each in left_out for each in ids)


@kernel
def _outermost(offsets: I64, rows: int, content: U8, width: int, out: I64) -> int:
    """Insert each row's first and last id in the sorted `out`, dropping the median when it is full.

    Returns the number of ids in `out`.
    """
    count = 0
    met = 0  # A bit for each id below 63 seen so far. In a learned vocabulary these are the commonest words.
    for row in range(rows):
        for side in range(2 if offsets[row] < offsets[row + 1] else 0):
            found = load_uint(address_of(content) + width * (offsets[row + side] - side), width)
            bit = (found < 63) << (found & 63)
            is_inner = (count == 2 * _KEPT) & (out[_KEPT - 1] <= found) & (found <= out[_KEPT])
            if is_inner | (met & bit != 0):
                continue
            met |= bit
            place = 0
            while place < count and out[place] < found:
                place += 1
            if place < count and out[place] == found:
                continue
            for index in range(count, place, -1):
                out[index] = out[index - 1]
            out[place] = found
            count += 1
            if count > 2 * _KEPT:
                count -= 1
                for index in range(_KEPT, count):
                    out[index] = out[index + 1]
    return count

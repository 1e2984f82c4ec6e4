"""Which ids begin or end a column's rows, so that a plan need not read the rows to learn that none has a
start or end token of its own. Such tokens lie at the ends of a vocabulary, so the outermost ids are enough.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed.ragged import is_list, one_array, split_lists, to_numpy

# For each column of ids: this many of the lowest and of the highest, in order.
Edges = dict[str, list[int]]
_KEPT = 16


def edges_of(table: pa.Table, columns: Iterable[str]) -> Edges:
    edges = {}
    for name in columns:
        if is_list(kind := table[name].type) and kind.value_type in (pa.uint16(), pa.uint32()):
            offsets, values = split_lists(one_array(table[name]))
            has_ids = offsets[1:] > offsets[:-1]
            places = np.concatenate([offsets[:-1][has_ids], offsets[1:][has_ids] - 1])
            edges[name] = _outermost(to_numpy(values)[places])
    return edges


def join_edges(parts: Sequence[Mapping[str, list[int]]]) -> Edges:
    return {name: _outermost(np.array([each for part in parts for each in part[name]])) for name in parts[0]}


def _outermost(ids: NDArray[Any]) -> list[int]:
    ids = np.sort(ids, kind="stable")  # This kind sorts 16 bits by radix.
    distinct = np.concatenate([ids[:1], ids[1:][ids[1:] > ids[:-1]]])
    return list(np.delete(distinct, slice(_KEPT, -_KEPT)).tolist())


def may_hold(edges: Sequence[int] | None, ids: Iterable[int]) -> bool:
    """Whether a row may begin or end with one of `ids`. A manifest need not have `edges`."""
    if edges is None:
        return True
    left_out = range(edges[_KEPT - 1], edges[_KEPT]) if len(edges) == 2 * _KEPT else ()
    return any(each in edges or each in left_out for each in ids)

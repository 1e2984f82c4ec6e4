"""The column that goes with a column of conversations, and says which tokens are the assistant's."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, one_array
from textfeed.encoding.companion import Companion
from textfeed.errors import RowError

_SUFFIX = "_assistant_mask"


class AssistantMask(Companion):
    """A 0 or 1 for each id."""

    is_per_token = True

    def __repr__(self) -> str:
        return "0 or 1 for each token"

    def check_change(self, column: str, before: pa.Table, after: pa.Table) -> None:
        text = column.removesuffix(_SUFFIX)
        old_ids, old_mask, ids, mask = (
            Ragged.of_lists(one_array(table[each])) for table in (before, after) for each in (text, column)
        )
        faults = {
            f"map changed {text!r} but not {column!r}; change both, or change the messages before `encode`": (
                np.setdiff1d(differing_rows(old_ids, ids), differing_rows(old_mask, mask))
            ),
            f"map must leave one value in {column!r} for each id in {text!r}": (
                np.flatnonzero(ids.lengths != mask.lengths)
            ),
            f"map must leave only 0 and 1 in {column!r}": (
                np.flatnonzero(row_sums(mask.offsets, mask.values > 1))
            ),
            f"map left no 1 in {column!r}, so there is nothing to learn from this row": (
                np.flatnonzero(row_sums(mask.offsets, mask.values) == 0)
            ),
        }
        for cause, rows in faults.items():
            if len(rows):
                raise RowError(int(rows[0]), cause)


def mask_column(column: str) -> str:
    return column + _SUFFIX


def differing_rows(one: Ragged, other: Ragged) -> I64:
    differs = one.lengths != other.lengths
    alike = np.flatnonzero(~differs)
    if len(alike) < len(one):
        one, other = one.take(alike), other.take(alike)
    places = np.flatnonzero(one.values != other.values)
    differs[alike[np.searchsorted(one.offsets, places, "right") - 1]] = True
    return np.flatnonzero(differs)


def row_sums(offsets: I64, values: Any) -> I64:
    return np.diff(offsets_from(values)[offsets])

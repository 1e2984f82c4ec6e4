"""The column that goes with a column of conversations, and says which tokens are the assistant's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, one_array
from textfeed.encoding.companion import Companion
from textfeed.encoding.feature import Feature
from textfeed.errors import RowError

_SUFFIX = "_assistant_mask"


class AssistantMask(Companion):
    """A 0 or 1 for each id."""

    def __repr__(self) -> str:
        return "0 or 1 for each token"


def mask_column(column: str) -> str:
    return column + _SUFFIX


def masked_columns(features: Mapping[str, Feature]) -> list[str]:
    return [name.removesuffix(_SUFFIX) for name, each in features.items() if isinstance(each, AssistantMask)]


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


def check_changes(column: str, before: pa.Table, after: pa.Table) -> None:
    """Refuse the rows of a `map` in which ids and mask have come apart."""
    name = mask_column(column)
    old_ids, old_mask, ids, mask = (
        Ragged.of_lists(one_array(table[each])) for table in (before, after) for each in (column, name)
    )
    faults = {
        f"map changed {column!r} but not {name!r}; change both, or change the messages before `encode`": (
            np.setdiff1d(differing_rows(old_ids, ids), differing_rows(old_mask, mask))
        ),
        f"map must leave one value in {name!r} for each id in {column!r}": (
            np.flatnonzero(ids.lengths != mask.lengths)
        ),
        f"map must leave only 0 and 1 in {name!r}": np.flatnonzero(row_sums(mask.offsets, mask.values > 1)),
        f"map left no 1 in {name!r}, so there is nothing to learn from this row": (
            np.flatnonzero(row_sums(mask.offsets, mask.values) == 0)
        ),
    }
    for cause, rows in faults.items():
        if len(rows):
            raise RowError(int(rows[0]), cause)

"""`sort`, and the columns that can order or group rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import is_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import to_numpy
from textfeed.encoding import Feature
from textfeed.errors import UsageError, show
from textfeed.storage.build.choosing import Choose
from textfeed.storage.rows import Rows


def key_columns(rows: Rows, names: list[str], purpose: str) -> pa.Table:
    table = rows.take(np.arange(len(rows)), names)
    for field in table.schema:
        if pa.types.is_nested(field.type) or is_json(field.type):
            raise UsageError(f"{purpose} needs one value in each row, and {field.name!r} holds {field.type}")
    return table


def sorting(features: Mapping[str, Feature], names: list[str], reverse: bool | Sequence[bool]) -> Choose:
    flags = list(reverse) if isinstance(reverse, list | tuple) else [reverse] * len(names)
    if len(flags) != len(names) or not all(isinstance(each, bool | np.bool_) for each in flags):
        raise UsageError(
            f"reverse= is True or False, or a list with one for each column, not {show(reverse)}"
        )
    orders = ["descending" if each else "ascending" for each in flags]
    return Choose(features, {"sort": [names, orders]}, partial(_sorted_rows, names, orders))


def _sorted_rows(names: list[str], orders: list[str], rows: Rows) -> I64:
    import pyarrow.compute as pc

    # By their positions, since Arrow would take a name that begins with a dot for a path.
    keys = [(pc.field(at), order) for at, order in enumerate(orders)]
    return to_numpy(pc.sort_indices(key_columns(rows, names, "sort"), keys)).astype(np.int64)

"""`sort`, and the columns that can order or group rows."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import is_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import is_string, to_numpy
from textfeed.encoding import Feature
from textfeed.errors import UsageError, show
from textfeed.storage.build.choosing import Choose
from textfeed.storage.rows import Rows

_FIRST_CELLS = 100  # Most text shows in these that it is no numbers.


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
    table = pa.table(list(map(_as_numbers, key_columns(rows, names, "sort").columns)), names)
    return to_numpy(pc.sort_indices(table, keys)).astype(np.int64)


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """If it is text that has only numbers and empty cells. As text, 10 would come before 9."""
    import pyarrow.compute as pc

    for kind in (pa.int64(), pa.float64()) if is_string(column.type) else ():
        with contextlib.suppress(pa.ArrowInvalid):
            for some in (column[:_FIRST_CELLS], column):
                cells = pc.utf8_trim_whitespace(some)
                numbers = pc.if_else(pc.equal(cells, ""), None, cells).cast(kind)
            # Long ids of digits would lose their last ones as floats.
            if (
                kind == pa.int64()
                or not pc.all(pc.or_(pc.ascii_is_decimal(cells), pc.equal(cells, ""))).as_py()
            ):
                return numbers
    return column

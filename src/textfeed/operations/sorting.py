"""`sort`, and the columns that can order or group rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import is_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import is_string, one_array, to_numpy
from textfeed.encoding import Feature
from textfeed.errors import RowError, UsageError, show
from textfeed.reading.tables.mixed import is_mixed, with_one_type
from textfeed.storage.build.choosing import Choose
from textfeed.storage.rows import Rows

_FIRST_CELLS = 100  # Most columns of text show within these that they are not numbers.
_VERSION = 2  # Raise it if rows get another order.


def key_columns(rows: Rows, names: list[str], purpose: str) -> pa.Table:
    table = rows.take(np.arange(len(rows)), names)
    for place, name in enumerate(table.column_names):
        if is_mixed(table[name]):
            try:
                table = table.set_column(place, name, with_one_type(one_array(table[name])))
            except RowError as error:
                raise UsageError(f"{purpose} needs one type in {name!r}, where {error.cause}") from None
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
    return Choose(
        features, {"sort": [names, orders], "version": _VERSION}, partial(_sorted_rows, names, orders)
    )


def _sorted_rows(names: list[str], orders: list[str], rows: Rows) -> I64:
    import pyarrow.compute as pc

    # By their positions, since Arrow would take a name that begins with a dot for a path.
    keys = [(pc.field(at), order) for at, order in enumerate(orders)]
    table = pa.table(list(map(_as_numbers, key_columns(rows, names, "sort").columns)), names)
    return to_numpy(pc.sort_indices(table, keys)).astype(np.int64)


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """If it is text that has only numbers and missing values. As text, 10 would come before 9."""
    if not is_string(column.type) or _numbers_in(column[:_FIRST_CELLS]) is None:
        return column
    numbers = _numbers_in(column)
    return column if numbers is None or numbers.null_count == len(numbers) else numbers


def _numbers_in(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    import pyarrow.compute as pc
    from pyarrow import csv

    cells = pc.utf8_trim_whitespace(column)
    is_missing = pc.is_in(cells, pa.array(csv.ConvertOptions().null_values))  # Such as "", NA and null.
    cells = pc.if_else(is_missing, None, cells)
    # Floats would drop the last digits of long ids, which then stay text.
    is_whole = pc.all(pc.match_substring_regex(cells, "^-?[0-9]+$"), min_count=0).as_py()
    try:
        return cells.cast(pa.int64() if is_whole else pa.float64())
    except pa.ArrowInvalid:
        return None

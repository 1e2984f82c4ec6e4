"""Gives each text of a column of lists a column of its own."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import Ragged, is_list, is_string, one_array, split_lists
from textfeed.errors import RowError, UsageError, check_count
from textfeed.reading import Source, match_column
from textfeed.reading.chaining import changed_further
from textfeed.reading.skipping import first_rows

_HEAD_BYTES = 256 << 10


def spread(source: Source, encoded: Collection[str], column: str, count: int) -> Source:
    count = check_count("count", count, least=1)
    head = first_rows(source, _HEAD_BYTES)
    column = match_column(column, head.column_names)
    if column in encoded:
        raise UsageError(f"the column {column!r} is already encoded; call spread before encode")
    if not _holds_texts(kind := head[column].type):
        raise UsageError(
            f"spread takes a column with a list of strings in each row, but {column!r} is {kind}"
        )
    return changed_further(source, partial(_spread, column, count), {"spread": [column, count]})


def _holds_texts(kind: pa.DataType) -> bool:
    if is_list(kind):
        return is_string(kind.value_type) or pa.types.is_null(kind.value_type)
    return bool(pa.types.is_null(kind))


def _spread(column: str, count: int, table: pa.Table) -> pa.Table:
    # A chunk of JSON may lack the column, or have only empty lists in it.
    cells = one_array(table[column]) if column in table.column_names else pa.nulls(len(table))
    if not _holds_texts(cells.type):
        raise RowError(max(cells.is_valid().index(True).as_py(), 0), f"{column!r} is no list of strings")
    offsets, items = split_lists(cells.cast(pa.list_(pa.string())))
    texts = Ragged.concat([Ragged.of_strings(items.fill_null("")), Ragged.of_strings([""])])
    for number in range(count):
        if (name := f"{column}_{number + 1}") in table.column_names:
            raise UsageError(f"spread would hide the column {name!r}; rename that first")
        places = offsets[:-1] + number
        chosen = texts.take(np.where(places < offsets[1:], places, len(items)))
        table = table.append_column(name, chosen.as_strings().cast(pa.string()))
    return table.select([name for name in table.column_names if name != column])

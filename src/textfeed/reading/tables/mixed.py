"""Columns whose values have no common type. They are stored as JSON text, as objects are.

Only the chunks that mix types hold JSON, so a step that needs one type looks at the values, not the column.
"""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from textfeed._base.json_values import ValueFault, is_json, python_values
from textfeed._base.ragged import Ragged, is_list, is_string, one_array
from textfeed.errors import RowError
from textfeed.reading.tables.buffers import list_array, offsets_from
from textfeed.reading.tables.values import column_from_values, column_of_one_type


def is_mixed(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether it is JSON text that holds more than objects."""
    if not is_json(column.type):
        return False
    texts = (one_array(column) if isinstance(column, pa.ChunkedArray) else column).storage
    strings = Ragged.of_strings(texts.drop_null() if texts.null_count else texts)
    return bool((strings.values[strings.offsets[:-1][strings.lengths > 0]] != ord("{")).any())


def with_one_type(column: pa.Array) -> pa.Array:
    """The column in its values' own type. If they have none, a `RowError` names the first that differs."""
    return column_of_one_type(python_values(column)) if is_mixed(column) else column


def mixed_as_text(column: pa.Array) -> pa.Array:
    """As `with_one_type`, but where the values have no one type, those that are no text become JSON text."""
    with contextlib.suppress(RowError):
        return with_one_type(column)
    values = python_values(column)
    return column_of_one_type([each if isinstance(each, str) else json.dumps(each) for each in values])


def with_usual_types(table: pa.Table) -> pa.Table:
    """For guessing what columns hold: only the values of the commonest type stay, and the others are null."""
    for place, column in enumerate(table.columns):
        if is_mixed(column):
            try:
                values = python_values(column)
            except ValueFault:  # Broken JSON is an error only for a step that uses the column.
                continue
            types = [_type_of(value) for value in values]
            counts = Counter(filter(None, types))
            usual = max(counts, key=lambda each: (counts[each], each == "str"), default="")
            kept = [values[row] if usual.startswith(its) else None for row, its in enumerate(types)]
            table = table.set_column(place, table.field(place).name, column_from_values(kept, ""))
    return table


def _type_of(value: Any) -> str:
    """Of a list, by its first item."""
    if isinstance(value, list):
        return f"list of {_type_of(value[0]) if value else ''}"
    return "" if value is None else "number" if type(value) in (int, float) else type(value).__name__


def by_type(column: pa.Array) -> Iterator[tuple[list[int], pa.Array]]:
    """The rows of each type in a mixed column, with their values. The items of lists may again be mixed."""
    values, rows_by_type = python_values(column), defaultdict(list)
    for row, value in enumerate(values):
        rows_by_type[type(value), type(value) is int and not -(2**63) <= value < 2**63].append(row)
    for (kind, _), rows in rows_by_type.items():
        some = [values[row] for row in rows]
        if kind is list:
            items = column_from_values(list(chain.from_iterable(some)), "")
            yield rows, list_array(offsets_from(map(len, some)), items)
        else:
            yield rows, column_from_values(some, "")


def kind_of_scalars(kind: pa.DataType) -> str:
    """In words, for a column of single values or of lists of them. Otherwise it is empty."""
    if is_list(kind):
        return kind_of_scalars(kind.value_type)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "numbers"
    return "text" if is_string(kind) else "true or false" if pa.types.is_boolean(kind) else ""

"""Arrow columns as Python values, including columns of JSON objects.

Objects are stored as JSON text, since an Arrow struct would give every row the keys and types of all rows.
"""

import itertools
import json
from typing import Any

import pyarrow as pa

from textfeed._base.ragged import is_list, split_lists
from textfeed.errors import DataError

JSON = pa.json_()


class ValueFault(DataError):
    """Arrow holds a value that Python cannot."""


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def holds_objects(kind: pa.DataType) -> bool:
    """As JSON text or as structs, by themselves or in lists."""
    return holds_objects(kind.value_type) if is_list(kind) else is_json(kind) or pa.types.is_struct(kind)


def python_values(column: pa.Array | pa.ChunkedArray, *, struct_nulls: bool = True) -> list[Any]:
    """`to_pylist`, with JSON text parsed. Without `struct_nulls`, a struct's null field is a missing key."""
    if not holds_objects(column.type):
        try:
            return list(column.to_pylist())
        except (OverflowError, ValueError, LookupError) as error:  # A year beyond 9999, an unknown time zone.
            raise ValueFault(
                f"Python cannot hold a value of the type {column.type} ({error}); "
                "mend it, or leave the column out with columns="
            ) from None
    if isinstance(column, pa.ChunkedArray):
        return [value for part in column.chunks for value in python_values(part, struct_nulls=struct_nulls)]
    if is_json(column.type):
        return _parsed(column.storage.to_pylist())
    values: list[Any]
    if is_list(column.type):
        offsets, items = split_lists(column)
        flat = python_values(items, struct_nulls=struct_nulls)
        values = [flat[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]
    else:
        values = [{} for _ in range(len(column))]
        for name, field in zip(column.type.names, column.flatten(), strict=True):
            for value, item in zip(values, python_values(field, struct_nulls=struct_nulls), strict=True):
                if struct_nulls or item is not None:
                    value[name] = item
    if column.null_count:
        is_valid = column.is_valid().to_pylist()
        return [value if valid else None for value, valid in zip(values, is_valid, strict=True)]
    return values


def first_value(column: pa.Array) -> Any:
    return python_values(column[:1])[0]


def _parsed(texts: list[str | None]) -> list[Any]:
    try:
        return [None if text is None else json.loads(text) for text in texts]
    except (ValueError, RecursionError) as error:  # Arrow does not check what other programs wrote.
        raise ValueFault(f"a column of the type arrow.json holds text that is not JSON: {error}") from None

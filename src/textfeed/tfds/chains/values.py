"""Converts between Arrow columns and the values in elements: NumPy numbers and arrays, strings and lists."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import python_values
from textfeed._base.ragged import Ragged, is_list, is_string, offsets_from, split_lists, to_arrow, to_numpy
from textfeed._base.trees import zipped
from textfeed.reading.tables.values import column_from_values


def _holds_numbers(column: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return not column.null_count and any(test(column.type) for test in tests)


def is_flat(column: pa.Array) -> bool:
    """Whether each row is one number or string, and none is missing."""
    is_text = is_string(column.type) or pa.types.is_binary(column.type)
    return (is_text and not column.null_count) or _holds_numbers(column)


def flat_array(column: pa.Array) -> NDArray[Any]:
    """A writable copy of a flat column."""
    if not _holds_numbers(column):
        return np.fromiter(column.to_pylist(), object, len(column))
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).astype(bool)
    return to_numpy(column).copy()


def values_of(column: pa.Array) -> list[Any]:
    """Each row's value. A list of numbers becomes an array. Other lists stay lists, so `+` joins them."""
    if column.null_count and (column.type.num_fields or _holds_numbers(column.slice(0, 0))):
        present = iter(values_of(column.drop_null()))
        return [next(present) if is_valid else None for is_valid in column.is_valid().to_pylist()]
    if _holds_numbers(column):
        return list(flat_array(column))
    if is_list(column.type):
        offsets, items = split_lists(column)
        flat = flat_array(items) if _holds_numbers(items) else values_of(items)
        return [flat[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]
    if pa.types.is_struct(column.type) and column.type.num_fields:
        return zipped(dict.fromkeys(column.type.names), list(map(values_of, column.flatten())))
    return python_values(column)


def column_of(values: Sequence[Any], name: str) -> pa.Array:
    """The reverse of `values_of`. NumPy's numbers keep their type."""
    kinds = set(map(type, values))
    if kinds == {bytes}:
        return Ragged.of_bytes(values).as_strings().view(pa.large_binary()).cast(pa.binary())
    if len(kinds) == 1 and isinstance(values[0], np.integer | np.floating):
        return to_arrow(np.array(values))
    is_vector = kinds == {np.ndarray} and values[0].ndim == 1 and values[0].dtype.kind in "iuf"
    if is_vector and len({(each.dtype, each.ndim) for each in values}) == 1:
        return Ragged(offsets_from(np.array(list(map(len, values)))), np.concatenate(values)).as_lists()
    return column_from_values(values, name)

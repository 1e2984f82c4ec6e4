"""Converts tables and Python examples to the columns and types that an entry declares."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import python_values
from textfeed._base.ragged import is_string, one_array, row_holding, to_numpy
from textfeed.catalog.columns import ClassLabel, Column, FeaturesDict, Sequence, arrow_type, classes_of
from textfeed.encoding.features.label import UNLABELLED
from textfeed.errors import RowError, show, show_all
from textfeed.reading import table_from_rows
from textfeed.reading.tables.buffers import list_array, number_array, offsets_from, string_array, struct_array
from textfeed.reading.tables.class_names import named_like, with_namings

Convert = Callable[[Any], Any]


def conform(table: pa.Table, features: Mapping[str, Column], *, keep_others: bool) -> pa.Table:
    """The table with the declared columns and types. Raises `RowError` for a value that does not fit."""
    names = list(dict.fromkeys([*table.column_names, *features] if keep_others else features))
    columns = {}
    for name in names:
        if name not in table.column_names:
            if len(table):
                raise RowError(0, f"there is no column {name!r} among {show_all(table.column_names)}")
            columns[name] = pa.nulls(0, arrow_type(features[name]))
        elif name in features:
            columns[name] = _conformed(one_array(table[name]), features[name], name)
        else:
            columns[name] = table[name]
    return _with_classes(named_like(pa.table(columns), [table]), features)


def _with_classes(table: pa.Table, features: Mapping[str, Column]) -> pa.Table:
    return with_namings(table, {name: [names] for name, names in classes_of(features).items()})


def table_of_examples(
    examples: list[Mapping[str, Any]], features: Mapping[str, Column], *, keep_others: bool
) -> pa.Table:
    for row, example in enumerate(examples):
        if not isinstance(example, Mapping):
            raise RowError(row, f"an example is a dict, not {show(example)}")
        if not keep_others and example.keys() != features.keys():
            raise RowError(row, _other_keys(example, features))
    columns = {
        name: _array([example.get(name) for example in examples], column, name)
        for name, column in features.items()
    }
    if keep_others:
        rest = table_from_rows([{key: row[key] for key in row if key not in features} for row in examples])
        columns |= dict(zip(rest.column_names, rest.columns, strict=True))
    return _with_classes(pa.table(columns), features)


def _conformed(values: pa.Array, column: Column, name: str) -> pa.Array:
    """Common columns are converted by Arrow. The rest go value by value, which also locates a bad value."""
    kind = arrow_type(column)
    if not values.null_count:
        if is_string(kind) and is_string(values.type):
            return values.cast(kind)
        if values.type == kind and not pa.types.is_nested(kind) and not isinstance(column, ClassLabel):
            return values
        if isinstance(column, ClassLabel) and (is_string(values.type) or pa.types.is_integer(values.type)):
            distinct = values.dictionary_encode()
            try:
                return _array(distinct.dictionary.to_pylist(), column, name).take(distinct.indices)
            except RowError as error:
                raise RowError(int((to_numpy(distinct.indices) == error.row).argmax()), error.cause) from None
    return _array(python_values(values), column, name)


def _array(values: list[Any], column: Column, name: str) -> pa.Array:
    try:
        return _converted(values, column)
    except RowError as error:
        raise RowError(error.row, f"column {name!r}: {error.cause}") from None


def _converted(values: list[Any], column: Column) -> pa.Array:
    if isinstance(column, Mapping):
        dicts = _each(functools.partial(_dict, column), values)
        arrays = {name: _converted([one[name] for one in dicts], each) for name, each in column.items()}
        return struct_array(arrays, len(values))
    if isinstance(column.of, Mapping):
        dicts = _each(functools.partial(_dict_of_lists, column.of), values)
        return _converted(dicts, FeaturesDict({name: Sequence(each) for name, each in column.of.items()}))
    if column.of is not None:
        lists = _each(_items, values)
        offsets = offsets_from(map(len, lists))
        try:
            return _lists(offsets, _converted(list(itertools.chain.from_iterable(lists)), column.of))
        except RowError as error:
            raise RowError(row_holding(offsets.astype(np.int64), error.row), error.cause) from None
    if column.dtype is np.str_:
        return _joined(_each(_utf8, values))
    if column.dtype is np.bytes_:
        return _joined(_each(_bytes, values)).view(pa.binary())
    convert = _class_converter(column.names) if isinstance(column, ClassLabel) else _number_converter(column)
    return number_array(np.array(_each(convert, values), column.dtype))


def _each(convert: Convert, values: list[Any]) -> list[Any]:
    converted: list[Any] = []
    try:
        for value in values:
            converted.append(convert(value))
    except (ValueError, TypeError, OverflowError) as error:
        raise RowError(len(converted), str(error)) from None
    return converted


def _joined(encoded: list[bytes]) -> pa.Array:
    return string_array(offsets_from(map(len, encoded)), b"".join(encoded))


def _lists(offsets: Any, items: pa.Array) -> pa.Array:
    """Groups `items` into lists. If they are structs, the result is a struct of lists."""
    if not pa.types.is_struct(items.type):
        return list_array(offsets, items)
    fields = {name: _lists(offsets, items.field(name)) for name in items.type.names}
    return struct_array(fields, len(offsets) - 1)


def _utf8(value: Any) -> bytes:
    if not isinstance(value, str | bytes):
        raise TypeError(f"{show(value)} is not text")
    return (value.decode() if isinstance(value, bytes) else value).encode()


def _bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def _class_converter(names: list[str]) -> Convert:
    ids: dict[Any, int] = {number: number for number in range(UNLABELLED, len(names))}
    # Files often hold the id as text, such as "1". That is ambiguous if any class name is itself a number.
    numbered = [UNLABELLED] if any(name.isdecimal() for name in names) else list(ids)
    ids |= {str(number): number for number in numbered}
    ids |= {name: number for number, name in enumerate(names)}

    def convert(value: Any) -> int:
        if (number := ids.get(value.decode() if isinstance(value, bytes) else value)) is None:
            raise ValueError(f"the label {show(value)} is not among the classes {show_all(names)}")
        return number

    return convert


def _number_converter(column: Column) -> Convert:
    if (dtype := np.dtype(column.dtype).name).startswith("float"):
        return float
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def convert(value: Any) -> int:
        number = int(value) if isinstance(value, str | np.bool_) else operator.index(value)
        if not least <= number <= most:
            raise ValueError(f"{show(value)} does not fit in {dtype}")
        return number

    return convert


def _items(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | range | np.ndarray):
        raise TypeError(f"{show(value)} is not a list")
    return list(value)


def _dict(names: Mapping[str, Column], value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{show(value)} is not a dict")
    if value.keys() != names.keys():
        raise ValueError(_other_keys(value, names))
    return value


def _dict_of_lists(names: Mapping[str, Column], value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    items = [_dict(names, item) for item in _items(value)]
    return {name: [item[name] for item in items] for name in names}


def _other_keys(value: Mapping[str, Any], names: Any) -> str:
    return f"the keys are {show_all(list(value))}, but the features are {show_all(list(names))}"

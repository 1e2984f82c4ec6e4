"""Tables and Python examples get the columns and types that an entry declares."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textfeed.catalog.columns import ClassLabel, Column, Scalar, Sequence, String, arrow_type
from textfeed.encoding.label import UNLABELLED
from textfeed.errors import RowError
from textfeed.json_values import python_values
from textfeed.ragged import is_string
from textfeed.reading import table_from_rows
from textfeed.reading.faults import show, show_all

Convert = Callable[[Any], Any]


def conform(table: pa.Table, features: Mapping[str, Column], *, keep_others: bool) -> pa.Table:
    """A value that does not fit is a `RowError`."""
    names = list(dict.fromkeys([*table.column_names, *features] if keep_others else features))
    columns = {}
    for name in names:
        if name not in table.column_names:
            if len(table):
                raise RowError(0, f"there is no column {name!r} among {show_all(table.column_names)}")
            columns[name] = pa.nulls(0, arrow_type(features[name]))
        elif name in features:
            columns[name] = _conformed(table[name].combine_chunks(), features[name], name)
        else:
            columns[name] = table[name]
    return pa.table(columns)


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
    return pa.table(columns)


def _conformed(values: pa.Array, column: Column, name: str) -> pa.Array:
    """Arrow converts the usual columns. All else, and every fault, goes value by value."""
    kind = arrow_type(column)
    if not values.null_count:
        if isinstance(column, String) and is_string(values.type):
            return values.cast(kind)
        if isinstance(column, Scalar) and values.type == kind:
            return values
        if isinstance(column, ClassLabel) and (is_string(values.type) or pa.types.is_integer(values.type)):
            distinct = values.dictionary_encode()
            try:
                return _array(distinct.dictionary.to_pylist(), column, name).take(distinct.indices)
            except RowError as error:
                raise RowError(pc.index(distinct.indices, error.row).as_py(), error.cause) from None
    return _array(python_values(values), column, name)


def _array(values: list[Any], column: Column, name: str) -> pa.Array:
    convert = _converter(column)
    plain: list[Any] = []
    try:
        for value in values:
            plain.append(convert(value))
    except (ValueError, TypeError, OverflowError) as error:
        raise RowError(len(plain), f"column {name!r}: {error}") from None
    return pa.array(plain, arrow_type(column))


def _converter(column: Column) -> Convert:
    match column:
        case String():
            return _text
        case ClassLabel(names):
            ids: dict[Any, int] = {number: number for number in range(UNLABELLED, len(names))}
            # Files often number their classes, but not where a number could also be a name.
            numbered = [UNLABELLED] if any(name.isdecimal() for name in names) else list(ids)
            ids |= {str(number): number for number in numbered}
            ids |= {name: number for number, name in enumerate(names)}
            return functools.partial(_class_id, ids, names)
        case Scalar(dtype):
            return _scalar_converter(dtype)
        case Sequence(Mapping() as fields):
            lists = _converter({name: Sequence(each) for name, each in fields.items()})
            return lambda value: lists(_dict_of_lists(value, fields))
        case Sequence(Sequence() as inner) if pa.types.is_struct(kind := arrow_type(inner)):
            each_list = _converter(inner)
            return lambda value: _dict_of_lists(list(map(each_list, _items(value))), kind.names)
        case Sequence(of):
            each_item = _converter(of)
            return lambda value: list(map(each_item, _items(value)))
        case fields:
            converters = {name: _converter(each) for name, each in fields.items()}
            return lambda value: {name: converters[name](item) for name, item in _fields(value, fields)}


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, str):
        raise TypeError(f"{show(value)} is not text")
    value.encode()  # Half a surrogate pair cannot be stored.
    return value


def _class_id(ids: Mapping[Any, int], names: tuple[str, ...], value: Any) -> int:
    number = ids.get(value.decode() if isinstance(value, bytes) else value)
    if number is None:
        raise ValueError(f"the label {show(value)} is not among the classes {show_all(names)}")
    return number


def _scalar_converter(dtype: str) -> Convert:
    if dtype == "bytes":
        return lambda value: value.encode() if isinstance(value, str) else bytes(memoryview(value))
    if dtype.startswith("float"):
        return lambda value: np.dtype(dtype).type(float(value))
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def convert(value: Any) -> int:
        number = int(value) if isinstance(value, str | np.bool_) else operator.index(value)
        if not least <= number <= most:
            raise ValueError(f"{show(value)} does not fit in {dtype}")
        return bool(number) if dtype == "bool" else number

    return convert


def _items(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | range | np.ndarray):
        raise TypeError(f"{show(value)} is not a list")
    return list(value)


def _fields(value: Any, names: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{show(value)} is not a dict")
    if value.keys() != set(names):
        raise ValueError(_other_keys(value, names))
    return list(value.items())


def _dict_of_lists(value: Any, names: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    items = [dict(_fields(item, names)) for item in _items(value)]
    return {name: [item[name] for item in items] for name in names}


def _other_keys(value: Mapping[str, Any], names: Any) -> str:
    return f"the keys are {show_all(list(value))}, but the features are {show_all(list(names))}"

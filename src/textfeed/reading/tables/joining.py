"""Joining, narrowing and normalising Arrow tables."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import JSON, holds_objects, is_json, python_values
from textfeed.errors import DataError, UsageError, show
from textfeed.reading.tables.buffers import json_array, table_of
from textfeed.reading.tables.class_names import named_like, stored_namings, with_namings
from textfeed.reading.tables.columns import (
    Selection,
    has_path,
    match_column,
    match_columns,
    match_path,
    no_such_column,
)
from textfeed.reading.tables.mixed import kind_of_scalars
from textfeed.reading.tables.value_sizes import shares_values
from textfeed.reading.tables.values import (
    MIXED,
    TOKENS,
    column_at_path,
    column_from_values,
    json_column,
    mixed_array,
)

_TEXT_TYPES = {pa.string(), pa.null()}
_TOKEN_TYPES = {TOKENS, pa.list_(pa.null())}


def concat_tables(tables: Iterable[pa.Table]) -> pa.Table:
    """Join chunks whose columns differ as those of JSON may: absent, null, or in their type."""
    every = list(tables)
    names = dict.fromkeys(name for table in every for name in table.schema.names)
    if not names:
        return table_of({}, sum(map(len, every)))
    if all(table.schema.equals(every[0].schema, check_metadata=True) for table in every):
        return pa.concat_tables(every)
    by_name = [(dict(zip(table.schema.names, table.columns, strict=True)), len(table)) for table in every]
    columns = [_concat_column(name, by_name) for name in names]
    return named_like(pa.Table.from_arrays(columns, names=list(names)), every)


def _concat_column(name: str, tables: list[tuple[dict[str, pa.ChunkedArray], int]]) -> pa.ChunkedArray:
    arrays = [
        array
        for columns, length in tables
        for array in (columns[name].chunks if name in columns else [pa.nulls(length)])
    ]
    if any(holds_json(array.type) for array in arrays):  # A `map` may have changed some rows' structs.
        arrays = [_without_structs(array, name) for array in arrays]
    types = list(dict.fromkeys(array.type for array in arrays)) or [pa.null()]
    is_mixed = MIXED in types or (pa.string() in types and not _TOKEN_TYPES.isdisjoint(types))
    if is_mixed and set(types) <= {MIXED, *_TEXT_TYPES, *_TOKEN_TYPES}:
        return pa.chunked_array([_as_mixed(array) for array in arrays], MIXED)
    try:
        schemas = [pa.schema([(name, kind)]) for kind in types]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return pa.chunked_array([_widen(array, common) for array in arrays], common)
    except pa.ArrowException as error:
        if all(map(_fits_json, types)):
            return pa.chunked_array([_as_json(array) for array in arrays], JSON)
        clash = " in some rows and ".join(str(kind) for kind in types if kind != pa.null())
        reason = f" ({error})" if isinstance(error, pa.ArrowInvalid) else ""
        raise DataError(
            f"the column {show(name)} holds {clash} in others, and no type fits all{reason}"
        ) from None


def _fits_json(kind: pa.DataType) -> bool:
    is_a = pa.types
    if is_a.is_list(kind) or is_a.is_struct(kind) or kind == MIXED:
        return all(_fits_json(kind.field(index).type) for index in range(kind.num_fields))
    return is_json(kind) or is_a.is_null(kind) or bool(kind_of_scalars(kind))


def _as_json(array: pa.Array) -> pa.Array:
    if pa.types.is_integer(array.type):  # Commonly ids, and JSON writes them as Arrow does.
        return json_array(array.cast(pa.string()))
    return array if array.type == JSON else json_column(python_values(array))


def holds_json(kind: pa.DataType) -> bool:
    return holds_json(kind.value_type) if pa.types.is_list(kind) else is_json(kind)


def _without_structs(array: pa.Array, name: str) -> pa.Array:
    has_structs = holds_objects(array.type) and not holds_json(array.type)
    return column_from_values(python_values(array), name) if has_structs else array


def _widen(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    return pa.nulls(len(array), kind) if array.type == pa.null() else array.cast(kind)


def _as_mixed(array: pa.Array) -> pa.Array:
    if array.type == MIXED:
        return array
    if array.type in _TEXT_TYPES:
        return mixed_array(np.zeros(len(array), bool), _widen(array, pa.string()), pa.nulls(0, TOKENS))
    return mixed_array(np.ones(len(array), bool), pa.nulls(0, pa.string()), _widen(array, TOKENS))


def select_columns(table: pa.Table, selection: Selection | None) -> pa.Table:
    if selection is None:
        return table
    columns = []
    for name, rest in _find_paths(selection, table.schema.names):
        column = table[name]
        columns.append(_follow_path(column.combine_chunks(), rest) if rest else column)
    return pa.Table.from_arrays(columns, names=list(selection))


def _find_paths(selection: Selection, names: list[str]) -> list[tuple[str, str]]:
    """`_find_path` for each column, without a search through a wide table for a name that is exact."""
    counts = Counter(names)
    return [(asked, "") if counts[asked] == 1 else _find_path(asked, names) for asked in selection.values()]


def _find_path(asked: str, names: list[str]) -> tuple[str, str]:
    if found := match_path(asked, names):
        return match_column(found[0], names), found[1]
    raise no_such_column(asked, names)


def _follow_path(array: pa.Array, path: str) -> pa.Array:
    if holds_json(array.type):
        values = python_values(array)
        if values and not any(has_path(value, path) for value in values):
            raise UsageError(f"no object has the key {show(path)} that columns= asks for")
        return column_at_path(values, path)
    if pa.types.is_list(array.type):
        array = pa.concat_arrays([array])  # Arrow takes a mask only with offsets that are not a slice.
        return pa.ListArray.from_arrays(array.offsets, _follow_path(array.values, path), mask=array.is_null())
    names = [field.name for field in array.type] if pa.types.is_struct(array.type) else []
    name, rest = _find_path(path, names)
    field = array.flatten()[names.index(name)]
    return _follow_path(field, rest) if rest else field


def needed_columns(names: list[str], selection: Selection | None) -> list[str]:
    """The columns that a selection reaches into."""
    if selection is None:
        return [names[place] for place in match_columns(names, names)]
    return list(dict.fromkeys(name for name, _ in _find_paths(selection, names)))


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def normalise(batch: pa.RecordBatch, selection: Selection | None) -> pa.Table:
    """The selected columns of another library's batch: checked, with one type for text and one for lists."""
    columns = {name: batch.column(name) for name in needed_columns(batch.schema.names, selection)}
    for column in columns.values():
        column.validate(full=True)
    table = table_of({name: plain_array(column) for name, column in columns.items()}, len(batch))
    paths = selection or {name: name for name in columns}
    return with_namings(select_columns(table, selection), stored_namings(batch.schema, paths))


def plain_array(array: pa.Array) -> pa.Array:
    kind = plain_type(array.type)
    if array.type == kind:
        return array
    if pa.types.is_dictionary(array.type):
        return plain_array(array.dictionary).take(array.indices)
    if array.offset:
        array = pa.concat_arrays([array])  # A slice's offsets may not fit in 32 bits.
    return array.cast(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    is_a = pa.types
    if is_a.is_large_string(kind) or is_a.is_string_view(kind):
        return pa.string()
    if is_a.is_large_binary(kind) or is_a.is_binary_view(kind):
        return pa.binary()
    if is_a.is_dictionary(kind):
        return plain_type(kind.value_type)
    if is_a.is_list(kind) or is_a.is_large_list(kind) or is_a.is_fixed_size_list(kind):
        return pa.list_(plain_type(kind.value_type))
    if is_a.is_map(kind) and any(map(shares_values, (kind.key_type, kind.item_type))):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    if is_a.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind

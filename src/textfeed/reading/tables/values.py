"""Python values become Arrow columns. Unlike Arrow's own inference, this keeps values of mixed types."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed.errors import RowError, UsageError, show
from textfeed.reading import limits
from textfeed.reading.tables.buffers import (
    Flags,
    json_array,
    list_array,
    number_array,
    offsets_from,
    string_array,
    table_of,
)
from textfeed.reading.tables.columns import follow_path

TOKENS = pa.list_(pa.string())
MIXED = pa.dense_union([pa.field("text", pa.string()), pa.field("tokens", TOKENS)])

_EXACT_IN_FLOAT = 2**53
_TOO_DEEP = f"lists are nested deeper than the limit of {limits.NESTING} levels"
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)
_SCALARS = (str, int, float, type(None))
_KINDS: dict[str, Any] = {
    "text": str,
    "true or false": bool | np.bool_,
    "a number": int | float | np.integer | np.floating,
    "a list": list | tuple | np.ndarray,
    "an object": Mapping,
}


class Missing(float):
    """A file's `NaN`, which is pandas' missing value. It is null, except within an object."""


class _Clash(RowError):
    """No type of Arrow's holds this value and the others."""


def table_from_rows(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """A column for each key, in the order first seen. A missing key is null."""
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        row = _first(rows, lambda value: not isinstance(value, Mapping))
        raise RowError(row, f"a row must be a dict, not {show(rows[row])}")
    columns = {key: column_from_values([row.get(key) for row in rows], key) for key in _keys_of(rows)}
    return table_of(columns, len(rows))


def column_from_values(values: Sequence[Any], name: str) -> pa.Array:
    """Values without a common type become JSON text. One that JSON cannot hold is then a `RowError`."""
    try:
        try:
            return column_of_one_type(values)
        except _Clash as clash:
            try:
                return json_column(values)
            except RowError:
                raise clash from None
    except RowError as error:
        raise RowError(error.row, f"in the column {show(name)}, {error.cause}") from None


def column_of_one_type(values: Sequence[Any]) -> pa.Array:
    return _array(values, depth=0)


def json_column(values: Sequence[Any]) -> pa.Array:
    values = list(map(_without_missing, values))
    valid = np.array([value is not None for value in values], bool)
    return json_array(_strings(_json_texts(values), None if valid.all() else valid))


def _without_missing(value: Any, depth: int = 0) -> Any:
    if type(value) is list and depth <= limits.NESTING:
        return [_without_missing(item, depth + 1) for item in value]
    return None if type(value) is Missing else value


def column_at_path(rows: Sequence[dict[str, Any]], path: str) -> pa.Array:
    values: list[Any] = []
    try:
        for row in rows:
            values.append(follow_path(row, path))
    except UsageError as error:
        raise RowError(len(values), str(error)) from None
    except RecursionError:
        raise RowError(len(values), _TOO_DEEP) from None
    return column_from_values(values, path)


def mixed_array(is_tokens: Flags, texts: pa.Array, tokens: pa.Array) -> pa.Array:
    places = np.where(is_tokens, np.cumsum(is_tokens), np.cumsum(~is_tokens)) - 1
    buffers = [None, pa.py_buffer(is_tokens.astype(np.int8)), pa.py_buffer(places.astype(np.int32))]
    return pa.Array.from_buffers(MIXED, len(is_tokens), buffers, children=[texts, tokens])


def _first(values: Sequence[Any], test: Callable[[Any], bool] = lambda value: value is not None) -> int:
    return next(row for row, value in enumerate(values) if test(value))


def _kind_of(python_type: type) -> str:
    kinds = (kind for kind, types in _KINDS.items() if issubclass(python_type, types))
    return next(kinds, f"of type {python_type.__name__}")


def _array(values: Sequence[Any], depth: int) -> pa.Array:
    types = set(map(type, values))
    if np.ndarray in types and any(getattr(value, "ndim", 1) == 0 for value in values):
        values = [value[()] if isinstance(value, np.ndarray) else value for value in values]
        types = set(map(type, values))
    if Missing in types:
        return _array([None if type(value) is Missing else value for value in values], depth)
    valid = None
    if type(None) in types:
        types.remove(type(None))
        valid = np.array([value is not None for value in values])
    kinds = set(map(_kind_of, types))
    if not kinds:
        return pa.nulls(len(values))
    if depth > limits.NESTING:
        raise RowError(_first(values), _TOO_DEEP)
    if kinds == {"text", "a list"} and depth == 0:
        return _mixed(values)
    if len(kinds) > 1:
        raise _clash(values)

    def filled(filler: Any) -> Sequence[Any]:
        return values if valid is None else [filler if value is None else value for value in values]

    match kinds.pop():
        case "text":
            return _strings(filled(""), valid)
        case "true or false":
            return number_array(np.array(filled(False), bool), valid)
        case "a number":
            return _numbers(filled(0), types, valid)
        case "a list":
            return _lists(filled(()), types, valid, depth)
        case "an object":
            return json_array(_strings(_json_texts(filled({})), valid))
    try:
        return pa.array(values)  # Bytes, dates and the like.
    except (pa.ArrowException, OverflowError):
        value = values[row := _first(values)]
        raise RowError(row, f"{show(value)} is {_kind_of(type(value))}, which cannot be stored") from None


def _clash(values: Sequence[Any]) -> RowError:
    earlier = values[_first(values)]
    kind = _kind_of(type(earlier))
    row = _first(values, lambda value: value is not None and _kind_of(type(value)) != kind)
    other = _kind_of(type(values[row]))
    return _Clash(row, f"{show(values[row])} is {other}, but the earlier {show(earlier)} is {kind}")


def _keys_of(objects: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    for number, key in enumerate(keys):
        if not isinstance(key, str):
            cause = f"the key {show(key)} is not a string"
        elif number == limits.KEYS:
            cause = f"there are more than {limits.KEYS:,} different keys; choose what to read with columns="
        else:
            continue
        raise RowError(next(row for row, one in enumerate(objects) if key in one), cause)
    return keys


def _json_texts(objects: Sequence[Any]) -> list[str]:
    texts: list[str] = []
    try:
        for one in objects:
            texts.append(_ENCODER.encode(_plain(one, depth=0)))
    except ValueError as error:
        raise RowError(len(texts), str(error)) from None
    return texts


def _plain(value: Any, depth: int) -> Any:
    """The value in JSON's own types. One that would not survive a round trip is a `ValueError`."""
    if isinstance(value, _SCALARS):
        return value
    if depth >= limits.OBJECT_NESTING:
        raise ValueError(f"an object is nested deeper than the limit of {limits.OBJECT_NESTING} levels")
    if isinstance(value, dict | Mapping):
        for key in value:
            if not isinstance(key, str):
                raise ValueError(f"the key {show(key)} is not a string")
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        return _plain(value.tolist(), depth + 1)
    raise ValueError(f"{show(value)} is {_kind_of(type(value))}, which an object cannot hold, as it is JSON")


def _strings(texts: Sequence[str], valid: Flags | None) -> pa.Array:
    joined = "".join(texts)
    if joined.isascii():
        return string_array(offsets_from(map(len, texts)), joined.encode(), valid)
    try:
        encoded = list(map(str.encode, texts))
    except UnicodeEncodeError as error:
        text = error.object
        raise RowError(texts.index(text), f"{show(text)} holds half a surrogate pair") from None
    return string_array(offsets_from(map(len, encoded)), b"".join(encoded), valid)


def _numbers(numbers: Sequence[Any], types: set[type], valid: Flags | None) -> pa.Array:
    integer_types = tuple(kind for kind in types if issubclass(kind, int | np.integer))
    if len(integer_types) == len(types):
        try:
            return number_array(np.fromiter(map(int, numbers), np.int64, len(numbers)), valid)
        except OverflowError:
            row = _first(numbers, lambda number: not -(2**63) <= int(number) < 2**63)
            raise _Clash(row, f"{show(numbers[row])} does not fit in 64 bits") from None
    for row, number in enumerate(numbers if integer_types else ()):
        if isinstance(number, integer_types) and abs(numbers[row]) > _EXACT_IN_FLOAT:
            raise _Clash(row, f"{show(number)} is too large to be kept exactly beside fractions")
    return number_array(np.array(numbers, np.float64), valid)


def _lists(lists: Sequence[Any], types: set[type], valid: Flags | None, depth: int) -> pa.Array:
    offsets = offsets_from(map(len, lists))
    if types == {np.ndarray} and (numbers := _joined_numbers(lists)) is not None:
        return list_array(offsets, numbers, valid)
    try:
        return list_array(offsets, _array(list(chain.from_iterable(lists)), depth + 1), valid)
    except RowError as error:
        raise error.restated(lambda item: int(np.searchsorted(offsets, item, "right")) - 1) from None


def _joined_numbers(arrays: Sequence[Any]) -> pa.Array | None:
    """NumPy vectors of one kind of number, end to end, without an object for each number."""
    filled = [array for array in arrays if len(array)]
    forms = {(array.ndim, array.dtype) for array in filled}
    if len(forms) != 1:
        return None
    [(dimensions, dtype)] = forms
    wide = np.float64 if dtype.kind == "f" else np.int64
    if dimensions != 1 or dtype.kind not in "iuf" or not np.can_cast(dtype, wide):
        return None
    return number_array(np.concatenate(filled, dtype=wide))


def _mixed(values: Sequence[Any]) -> pa.Array:
    is_tokens = np.array([value is not None and not isinstance(value, str) for value in values])
    # Each side is built at full length first, so that an error has the right row.
    lists = _array([value if flag else None for value, flag in zip(values, is_tokens, strict=True)], 0)
    texts = _array([None if flag else value for value, flag in zip(values, is_tokens, strict=True)], 0)
    if lists.type not in (TOKENS, pa.list_(pa.null())):
        raise _clash(values)
    tokens = lists.filter(number_array(is_tokens)).cast(TOKENS)
    return mixed_array(is_tokens, texts.filter(number_array(~is_tokens)), tokens)

"""JSON objects become Arrow columns level by level, with no Python object for a string, list or object."""

import contextlib
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from textfeed._base.kernels import I32, I64
from textfeed.errors import RowError
from textfeed.reading import limits
from textfeed.reading.formats.json.integers import with_exact_integers
from textfeed.reading.formats.json.kernels import (
    Values,
    index_items,
    index_objects,
    parse_integers,
    unescape_strings,
)
from textfeed.reading.formats.text.blocks import Block, copy_spans
from textfeed.reading.tables.buffers import Flags, json_array, list_array, string_array, table_of
from textfeed.reading.tables.columns import Selection, fold
from textfeed.reading.tables.values import column_at_path, column_from_values, column_of_one_type

_QUOTE, _OPEN_LIST, _OPEN_OBJECT, _NULL = b'"[{n'
_TYPES = bytes.maketrans(
    b'n"[{tf-0123456789', bytes([0, 1, 2, 3, 4, 4, *[5] * 11])
)  # By a value's first byte.


class _Unsure(Exception):
    """The kernels cannot handle this input, so it goes through Python values."""


class _Mixed(Exception):
    """The values have no common type."""


def read_with_kernels(block: Block, starts: I32, ends: I32, selection: Selection | None) -> pa.Table | None:
    """None if the general parser has to decide."""
    try:
        by_key = _values_by_key(block, starts, ends)
        if selection is None:
            columns = {key: _column(block, values, key) for key, values in by_key.items()}
        else:
            columns = {
                name: _asked_column(block, by_key, asked, len(starts)) for name, asked in selection.items()
            }
    except _Unsure:
        return None
    return table_of(columns, len(starts))


def odd_types(block: Block, starts: I32, ends: I32, selection: Selection | None) -> I64:
    """0 for each object whose values are null or of their key's commonest type, else a hash of its types."""
    hashes, asked = np.zeros(len(starts), np.int64), set(map(fold, (selection or {}).values()))
    with contextlib.suppress(_Unsure):
        for key, values in _values_by_key(block, starts, ends).items():
            if selection is None or fold(key) in asked:
                types = np.frombuffer(_TYPES, np.uint8)[block.data[values.starts]] * (values.starts != 0)
                usual = np.bincount(types[types != 0], minlength=1).argmax()
                hashes = 7 * hashes + types * (types != usual)
    return hashes


def _values_by_key(block: Block, starts: I32, ends: I32) -> dict[str, Values]:
    by_spelling = index_objects(block, starts, ends)
    if by_spelling is None:
        raise _Unsure
    by_key = {orjson.loads(spelling): values for spelling, values in by_spelling.items()}
    if len(by_key) < len(by_spelling):
        raise _Unsure
    return by_key


def _asked_column(block: Block, by_key: dict[str, Values], asked: str, rows: int) -> pa.Array:
    heads = {fold(asked[:end]) for end, character in enumerate(f"{asked}.") if character == "."}
    keys = [key for key in by_key if fold(key) in heads]
    if not keys:
        return pa.nulls(rows)
    if len(keys) > 1:
        raise _Unsure  # Which of them is meant can differ from row to row.
    [key] = keys
    if fold(key) == fold(asked):
        return _column(block, by_key[key], asked)
    return column_at_path([{key: value} for value in _python_values(block, by_key[key])], asked)


def _column(block: Block, values: Values, name: str) -> pa.Array:
    try:
        return _array(block, values, depth=0)
    except _Mixed:
        is_valid = _are_valid(block, values)
        return json_array(string_array(*copy_spans(block, *values), None if is_valid.all() else is_valid))
    except _Unsure:
        return column_from_values(_python_values(block, values), name)


def _are_valid(block: Block, values: Values) -> Flags:
    is_valid: Flags = (values.starts != 0) & (block.data[values.starts] != _NULL)
    return is_valid


def _array(block: Block, values: Values, depth: int) -> pa.Array:
    """The column for values that are all strings, all lists, all objects or all scalars. Any may be null."""
    first_bytes = block.data[values.starts]
    is_valid = _are_valid(block, values)
    valid = None if is_valid.all() else is_valid
    kinds = first_bytes if valid is None else first_bytes[valid]
    if not len(kinds):
        return pa.nulls(len(first_bytes))
    if depth > limits.NESTING:
        raise _Unsure
    if (kinds == _QUOTE).all():
        return unescape_strings(block, values, valid)
    if (kinds == _OPEN_LIST).all():
        offsets, items = index_items(block, values)
        return list_array(offsets, _array(block, items, depth + 1), valid)
    if (kinds == _OPEN_OBJECT).all():
        return json_array(string_array(*copy_spans(block, *values), valid))
    if (integers := parse_integers(block, values, valid)) is not None:
        return integers
    if depth == 0 and np.isin(kinds, [_QUOTE, _OPEN_LIST]).all():
        raise _Unsure  # The lists may be of tokens.
    if np.isin(kinds, [_QUOTE, _OPEN_LIST, _OPEN_OBJECT]).any():
        raise _Mixed
    try:
        return column_of_one_type(_python_values(block, values))
    except RowError:
        raise _Mixed from None


def _python_values(block: Block, values: Values) -> list[Any]:
    """Parsed in one call, as the items of one array."""
    present = np.flatnonzero(values.starts)
    offsets, text = copy_spans(block, values.starts[present], values.ends[present] + 1)
    text[offsets[1:] - 1] = ord(",")
    array = b"[%b]" % text[:-1].tobytes()
    parsed: list[Any] = with_exact_integers(orjson.loads(array), array)
    if len(parsed) == len(values.starts):
        return parsed
    return list(map(dict(zip(present.tolist(), parsed, strict=True)).get, range(len(values.starts))))

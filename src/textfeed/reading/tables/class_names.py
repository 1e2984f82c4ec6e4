"""The names that go with a column of class numbers. They travel in the metadata of its Arrow field."""

import contextlib
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from textfeed._base.namings import Namings
from textfeed.reading.tables.columns import match_path

_KEY = b"textfeed.class_names"


def namings_of(field: pa.Field) -> Namings:
    return _parsed((field.metadata or {}).get(_KEY, b"[null]"))


@functools.lru_cache(16)
def _parsed(written: bytes) -> Namings:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return tuple(map(_names, json.loads(written))) or (None,)
    return (None,)


def _names(value: Any) -> tuple[str, ...] | None:
    if not (isinstance(value, list) and value and all(isinstance(name, str | int) for name in value)):
        return None
    "".join(names := tuple(map(str, value))).encode()  # Refuses a lone surrogate, which JSON can hold.
    return names


def with_namings(table: pa.Table, namings: Mapping[str, Iterable[Sequence[str] | None]]) -> pa.Table:
    for name, given in namings.items():
        if any(distinct := list(dict.fromkeys(each and tuple(each) for each in given))):
            place = table.schema.get_field_index(name)
            field = table.field(place).with_metadata({_KEY: json.dumps(distinct)})
            table = table.set_column(place, field, table.column(place))
    return table


def named_like(table: pa.Table, parts: Sequence[pa.Table]) -> pa.Table:
    """`table`, which was joined from `parts`, with their class names."""
    parts = [part for part in parts if len(part)] or parts
    fields = [{field.name: field for field in part.schema} for part in parts]
    named = {name for some in fields for name, field in some.items() if field.metadata}
    return with_namings(table, {
        name: [each for some in fields if name in some for each in namings_of(some[name])]
        for name in named.intersection(table.column_names)
    })  # fmt: skip


def field_after_change(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Field:
    """The field for a column that replaces one of `table`. It keeps the names only if no value changed."""
    old = table.field(name)
    is_same = old.metadata and column.to_pylist() == table[name].to_pylist()
    return pa.field(name, column.type, metadata=old.metadata if is_same else None)


def stored_namings(schema: pa.Schema, paths: Mapping[str, str]) -> dict[str, Namings]:
    """The class names at each column or dotted path, as textfeed or Hugging Face's `datasets` wrote them."""
    fields = {field.name: field for field in schema}
    features = _features_in((schema.metadata or {}).get(b"huggingface", b""))

    def at(path: str) -> Namings:
        found = match_path(path, fields)
        if found and not found[1] and any(own := namings_of(fields[found[0]])):
            return own
        return (_class_label_at(features, path),)

    return {name: at(path) for name, path in paths.items()}


@functools.lru_cache(16)
def _features_in(described: bytes) -> Any:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        return json.loads(described)["info"]["features"]
    return {}


def _class_label_at(feature: Any, path: str) -> tuple[str, ...] | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        while path and (found := match_path(path, feature)):
            feature, path = _item_of(feature[found[0]]), found[1]
        return _names(feature["names"]) if not path and feature["_type"] == "ClassLabel" else None
    return None


def _item_of(feature: Any) -> Any:
    """`datasets` describes a list as `[item]`, or as a Sequence, List or LargeList of a `feature`."""
    if isinstance(feature, list):
        return _item_of(feature[0])
    return _item_of(feature["feature"]) if "_type" in feature and "feature" in feature else feature

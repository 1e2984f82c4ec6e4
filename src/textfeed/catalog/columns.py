"""Plain descriptions of a named dataset's columns. A dict of them describes a nested column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import dtype_of, is_list, is_string
from textfeed.encoding import Label
from textfeed.errors import UsageError, show


@dataclass(frozen=True)
class String:
    pass


@dataclass(frozen=True, init=False)
class ClassLabel:
    """Stored as the place of the name in `names`, or as -1 for a row without a label."""

    names: tuple[str, ...]

    def __init__(self, names: Iterable[str]) -> None:
        object.__setattr__(self, "names", tuple(map(str, names)))
        if isinstance(names, str | set | frozenset) or len(set(self.names)) < len(self.names):
            raise UsageError(f"ClassLabel takes a list of different names, in id order, not {show(names)}")


@dataclass(frozen=True)
class Scalar:
    """A number or truth value of a NumPy type, or `"bytes"`."""

    dtype: str = "int64"

    def __post_init__(self) -> None:
        try:
            name = self.dtype if self.dtype == "bytes" else np.dtype(self.dtype).name
        except TypeError:
            name = ""
        if not name.startswith(("int", "uint", "float", "bool", "bytes")):
            raise UsageError(f"Scalar takes a type such as 'int32' or 'bool', not {show(self.dtype)}")
        object.__setattr__(self, "dtype", name)


@dataclass(frozen=True)
class Sequence:
    """A list. A sequence of a dict is stored as a dict of lists."""

    of: Column


@dataclass(frozen=True, init=False)
class Translation(Mapping[str, String]):
    """A text for each language: one column, or all of an entry's `features`."""

    languages: tuple[str, ...]

    def __init__(self, languages: Iterable[str]) -> None:
        object.__setattr__(self, "languages", tuple(languages))

    def __getitem__(self, language: str) -> String:
        return dict.fromkeys(self.languages, String())[language]

    def __iter__(self) -> Iterator[str]:
        return iter(self.languages)

    def __len__(self) -> int:
        return len(self.languages)


Column: TypeAlias = "String | ClassLabel | Scalar | Sequence | Mapping[str, Column]"


def as_stored(column: Column) -> Column:
    """With every dict outside the sequences that held it."""
    if isinstance(column, Mapping):
        return {name: as_stored(each) for name, each in column.items()}
    if isinstance(column, Sequence):
        inner = as_stored(column.of)
        if isinstance(inner, Mapping):
            return {name: as_stored(Sequence(each)) for name, each in inner.items()}
        return Sequence(inner)
    if not isinstance(column, String | ClassLabel | Scalar):
        raise UsageError(
            f"a feature is a String, ClassLabel, Scalar, Sequence, Translation or dict, not {show(column)}"
        )
    return column


def classes_of(columns: Mapping[str, Column]) -> dict[str, tuple[str, ...]]:
    """The names for each column of classes or tags."""
    items = {name: each.of if isinstance(each, Sequence) else each for name, each in columns.items()}
    return {name: each.names for name, each in items.items() if isinstance(each, ClassLabel)}


def labels_of(columns: Mapping[str, Column]) -> dict[str, Label]:
    return {name: Label(names) for name, names in classes_of(columns).items()}


def arrow_type(column: Column) -> pa.DataType:
    match as_stored(column):
        case String():
            return pa.string()
        case ClassLabel():
            return pa.int64()
        case Scalar(dtype):
            return pa.binary() if dtype == "bytes" else pa.from_numpy_dtype(np.dtype(dtype))
        case Sequence(of):
            return pa.list_(arrow_type(of))
        case fields:
            return pa.struct({name: arrow_type(each) for name, each in fields.items()})


def column_of(kind: pa.DataType) -> Column | None:
    """The description of a stored type, if there is one."""
    if is_string(kind):
        return String()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return Scalar("bool" if pa.types.is_boolean(kind) else dtype_of(kind).name)
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return Scalar("bytes")
    if is_list(kind):
        item = column_of(kind.value_type)
        return None if item is None else Sequence(item)
    if pa.types.is_struct(kind):
        return {field.name: each for field in kind if (each := column_of(field.type)) is not None}
    return None


def in_words(column: Column) -> str:
    match column:
        case String():
            return "text"
        case ClassLabel(names):
            return f"one of {', '.join(names)}"
        case Scalar(dtype):
            return dtype
        case Sequence(of):
            return f"list of ({in_words(of)})" if isinstance(of, ClassLabel) else f"list of {in_words(of)}"
        case fields:
            return "{" + "; ".join(f"{name}: {in_words(each)}" for name, each in fields.items()) + "}"

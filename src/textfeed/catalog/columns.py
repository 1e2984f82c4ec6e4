"""Descriptions of a named dataset's columns.

`textfeed.tfds.features` offers the same classes, so they have TFDS's attributes and print as TFDS's do.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import FilePath
from textfeed._base.ragged import dtype_of, is_list, is_string
from textfeed.encoding import Label
from textfeed.errors import UsageError, show


class Column:
    """The base class of column descriptions. Within another one, a NumPy type or a plain dict will do.

    Attributes:
        shape: The shape of one value, with None for an axis of any length. A dict column has a dict of them.
        dtype: The NumPy type of the values, which is `np.str_` for text. A dict column has a dict of them.
        of: For a column of lists, the description of an item. Otherwise None.
        doc: A description for people.
    """

    shape: Any
    dtype: Any
    of: Any = None
    doc: Any = None

    @property
    def np_dtype(self) -> Any:
        return self.dtype

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def as_column(given: Any) -> Any:
    if isinstance(given, Tensor | Sequence | FeaturesDict):
        return given
    return FeaturesDict(given) if isinstance(given, Mapping) else Scalar(given)


def _numpy_type(dtype: Any) -> Any:
    dtype = getattr(dtype, "as_numpy_dtype", dtype)  # A type of TensorFlow.
    if dtype in (object, np.object_, "object"):  # np.dtype would take any class for `object`.
        return np.str_
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(dtype, str | type | np.dtype) and np.dtype(dtype).kind in "biufSU":
            return np.dtype(dtype).type
    raise UsageError(f"{show(dtype)} is neither a feature, such as String(), nor a type, such as 'int32'")


class Tensor(Column):
    """An array, stored as nested lists. The number of its axes is checked, but not their lengths.

    Args:
        shape: The length of each axis, or None where it varies.
        dtype: A NumPy or TensorFlow type.
        doc: A description for people.
    """

    _title = ""

    def __init__(self, *, shape: Iterable[int | None], dtype: Any, doc: Any = None) -> None:
        self.shape, self.dtype, self.doc = tuple(shape), _numpy_type(dtype), doc
        self.of = Tensor(shape=self.shape[1:], dtype=dtype) if self.shape else None

    def __repr__(self) -> str:
        name = "string" if self.dtype is np.str_ else np.dtype(self.dtype).name
        title = self._title or ("Tensor" if self.shape else "")
        return f"{title}(shape={self.shape}, dtype={name})" if title else name


class Scalar(Tensor):
    """A number, a truth value or a byte string.

    Args:
        dtype: A NumPy type or its name, such as `"int32"`, `"bool"` or `"bytes"`.
        doc: A description for people.
    """

    def __init__(self, dtype: Any = "int64", *, doc: Any = None) -> None:
        super().__init__(shape=(), dtype=dtype, doc=doc)


class String(Tensor):
    """Text.

    Args:
        doc: A description for people.
    """

    _title = "Text"

    def __init__(self, *, doc: Any = None) -> None:
        super().__init__(shape=(), dtype=np.str_, doc=doc)


class ClassLabel(Tensor):
    """A class, stored as its id, or as -1 for an unlabelled row. Give one of the first three arguments.

    Args:
        names: The class names, in id order.
        num_classes: The number of classes, which are then named `"0"`, `"1"` and so on.
        names_file: A text file with one class name on each line.
        doc: A description for people.

    Example:
        ```python
        label = textfeed.catalog.ClassLabel(["negative", "positive"])
        assert label.str2int("positive") == 1 and label.int2str(0) == "negative"
        ```
    """

    def __init__(
        self,
        names: Iterable[str] | None = None,
        *,
        num_classes: int | None = None,
        names_file: FilePath | None = None,
        doc: Any = None,
    ) -> None:
        super().__init__(shape=(), dtype=np.int64, doc=doc)
        if sum(each is not None for each in (num_classes, names, names_file)) != 1:
            raise UsageError("ClassLabel takes one of num_classes=, names= and names_file=")
        if names_file is not None:
            names = filter(None, map(str.strip, Path(names_file).read_text("utf-8").split("\n")))
        self._names = None if names is None else tuple(map(str, names))
        self._ids = {name: number for number, name in enumerate(self._names or ())}
        if isinstance(names, str | set | frozenset) or len(self._ids) < len(self._names or ()):
            raise UsageError(f"ClassLabel takes a list of different names, in id order, not {show(names)}")
        self.num_classes = len(self._ids) if num_classes is None else num_classes

    def __repr__(self) -> str:
        return f"ClassLabel(shape=(), dtype=int64, num_classes={self.num_classes})"

    @property
    def names(self) -> list[str]:
        return list(map(str, range(self.num_classes)) if self._names is None else self._names)

    def str2int(self, str_value: str) -> int:
        if self._names is None and str_value.isdecimal() and int(str_value) < self.num_classes:
            return int(str_value)
        if str_value not in self._ids:
            raise UsageError(f"the label {show(str_value)} is not among the classes {show(self.names)}")
        return self._ids[str_value]

    def int2str(self, int_value: int) -> str:
        if not 0 <= int_value < self.num_classes:
            raise UsageError(f"{int_value} is not among the {self.num_classes} classes")
        return str(int_value) if self._names is None else self._names[int_value]


class FeaturesDict(Mapping[str, Any], Column):
    """A dict.

    Args:
        feature_dict: The description of each key's value.
        doc: A description for people.
    """

    def __init__(self, feature_dict: Mapping[str, Any], *, doc: Any = None) -> None:
        self._features, self.doc = {name: as_column(each) for name, each in feature_dict.items()}, doc
        self.shape = {name: each.shape for name, each in self._features.items()}
        self.dtype = {name: each.dtype for name, each in self._features.items()}

    def __getitem__(self, name: str) -> Any:
        return self._features[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        lines = (f"\n{name!r}: {self[name]!r},".replace("\n", "\n    ") for name in sorted(self))
        return type(self).__name__ + "({" + "".join(lines) + "\n})"


class Translation(FeaturesDict):
    """A dict with a text for each language. It can be one column, or all of an entry's `features`.

    Args:
        languages: The keys, such as `["de", "en"]`.
        doc: A description for people.
    """

    def __init__(self, languages: Iterable[str], *, doc: Any = None) -> None:
        self.languages = list(languages)
        super().__init__(dict.fromkeys(self.languages, String()), doc=doc)


class Sequence(Column):
    """A list. A list of dicts is stored as a dict of lists.

    Args:
        feature: The description of an item.
        length: The length that `shape` shows. It is not checked.
        doc: A description for people.
    """

    def __init__(self, feature: Any, length: int | None = None, *, doc: Any = None) -> None:
        self.of = self.feature = as_column(feature)
        self.length, self.doc = length, doc
        self.shape, self.dtype = self._with_axis(self.of.shape), self.of.dtype

    def _with_axis(self, shape: Any) -> Any:
        if isinstance(shape, dict):
            return {name: self._with_axis(each) for name, each in shape.items()}
        return (self.length, *shape)

    def __getattr__(self, name: str) -> Any:
        if name not in ("names", "num_classes", "int2str", "str2int"):
            raise AttributeError(name)
        return getattr(self.of, name)

    def __getitem__(self, name: str) -> Any:
        return self.of[name]

    def __iter__(self) -> Iterator[str]:
        yield from self.of

    def __repr__(self) -> str:
        return f"Sequence({self.of!r})"


def as_stored(column: Any) -> Any:
    """The description with each list of dicts turned into a dict of lists."""
    if isinstance(column, Mapping):
        return {name: as_stored(each) for name, each in column.items()}
    if column.of is None:
        return column
    if isinstance(item := as_stored(column.of), Mapping):
        return {name: as_stored(Sequence(each)) for name, each in item.items()}
    return Sequence(item)


def fingerprint(column: Any) -> str:
    """What is stored, as text for a digest. Saved loader states depend on this spelling."""
    if isinstance(column := as_stored(column), Mapping):
        return "{" + ", ".join(f"{name!r}: {fingerprint(each)}" for name, each in column.items()) + "}"
    if column.of is not None:
        return f"Sequence(of={fingerprint(column.of)})"
    if isinstance(column, ClassLabel):
        return f"ClassLabel(names={tuple(column.names)!r})"
    return "String()" if column.dtype is np.str_ else f"Scalar(dtype={np.dtype(column.dtype).name!r})"


def classes_of(columns: Mapping[str, Column]) -> dict[str, tuple[str, ...]]:
    """The class names of each column of classes or tags."""
    items = {name: each.of if isinstance(each, Sequence) else each for name, each in columns.items()}
    return {name: tuple(each.names) for name, each in items.items() if isinstance(each, ClassLabel)}


def labels_of(columns: Mapping[str, Column]) -> dict[str, Label]:
    return {name: Label(names) for name, names in classes_of(columns).items()}


def arrow_type(column: Any) -> pa.DataType:
    if isinstance(column := as_stored(column), Mapping):
        return pa.struct({name: arrow_type(each) for name, each in column.items()})
    return pa.from_numpy_dtype(column.dtype) if column.of is None else pa.list_(arrow_type(column.of))


def column_of(kind: pa.DataType) -> Column | None:
    """The description of an Arrow type, or None if there is none."""
    if is_string(kind):
        return String()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return Scalar("bool" if pa.types.is_boolean(kind) else dtype_of(kind))
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return Scalar("bytes")
    if is_list(kind):
        item = column_of(kind.value_type)
        return None if item is None else Sequence(item)
    if pa.types.is_struct(kind):
        return FeaturesDict(
            {field.name: each for field in kind if (each := column_of(field.type)) is not None}
        )
    return None


def in_words(column: Column) -> str:
    if isinstance(column, Mapping):
        return "{" + "; ".join(f"{name}: {in_words(each)}" for name, each in column.items()) + "}"
    if (item := column.of) is not None:
        return f"list of ({in_words(item)})" if isinstance(item, ClassLabel) else f"list of {in_words(item)}"
    if isinstance(column, ClassLabel):
        return f"one of {', '.join(column.names)}"
    return "text" if column.dtype is np.str_ else np.dtype(column.dtype).name

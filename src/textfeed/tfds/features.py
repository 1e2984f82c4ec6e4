"""What TFDS calls features: the description of a dataset's values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from textfeed import catalog
from textfeed._base.identity.digests import FilePath
from textfeed.errors import UsageError, show
from textfeed.tfds import text

__all__ = [
    "ClassLabel", "FeatureConnector", "FeaturesDict", "Scalar", "Sequence", "Tensor", "Text", "Translation",
    "text",
]  # fmt: skip


class FeatureConnector(ABC):
    """`doc` is a description for people."""

    shape: Any
    dtype: Any
    doc: Any = None

    @property
    def np_dtype(self) -> Any:
        return self.dtype

    @property
    @abstractmethod
    def column(self) -> catalog.Column:
        """The same, in the catalog's terms."""


def as_feature(given: Any) -> FeatureConnector:
    if isinstance(given, FeatureConnector):
        return given
    return FeaturesDict(given) if isinstance(given, Mapping) else Tensor(shape=(), dtype=given)


def of_column(column: catalog.Column) -> FeatureConnector:
    match column:
        case catalog.String():
            return Text()
        case catalog.ClassLabel(names):
            return ClassLabel(names=names)
        case catalog.Scalar(dtype):
            return Tensor(shape=(), dtype=dtype)
        case catalog.Sequence(of):
            return Sequence(of_column(of))
        case catalog.Translation(languages):
            return Translation(languages)
        case fields:
            return FeaturesDict({name: of_column(each) for name, each in fields.items()})


class Tensor(FeatureConnector):
    def __init__(self, *, shape: Iterable[int | None], dtype: Any, doc: Any = None) -> None:
        self.shape, self.doc = tuple(shape), doc
        try:
            found = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
        except TypeError:
            raise UsageError(f"{show(dtype)} is neither a feature nor a NumPy type") from None
        self.dtype = np.str_ if found.kind == "O" else found.type

    def __repr__(self) -> str:
        name = "string" if self.dtype is np.str_ else np.dtype(self.dtype).name
        if type(self) is Tensor and not self.shape:
            return name
        return f"{type(self).__name__}(shape={self.shape}, dtype={name})"

    @property
    def column(self) -> catalog.Column:
        column: catalog.Column
        column = catalog.String() if self.dtype is np.str_ else catalog.Scalar(np.dtype(self.dtype).name)
        for _ in self.shape:
            column = catalog.Sequence(column)
        return column


class Scalar(Tensor):
    def __init__(self, dtype: Any, *, doc: Any = None) -> None:
        super().__init__(shape=(), dtype=dtype, doc=doc)


class Text(Tensor):
    def __init__(self, *, doc: Any = None) -> None:
        super().__init__(shape=(), dtype=np.str_, doc=doc)


class ClassLabel(Tensor):
    """-1 means unlabelled. Without names, the classes are called by their numbers."""

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        names: Iterable[str] | None = None,
        names_file: FilePath | None = None,
        doc: Any = None,
    ) -> None:
        super().__init__(shape=(), dtype=np.int64, doc=doc)
        if [num_classes, names, names_file].count(None) != 2:
            raise UsageError("ClassLabel takes one of num_classes=, names= and names_file=")
        if names_file is not None:
            names = filter(None, map(str.strip, Path(names_file).read_text("utf-8").split("\n")))
        self._names = None if names is None else catalog.ClassLabel(names).names
        self._ids = {name: number for number, name in enumerate(self._names or ())}
        self.num_classes = len(self._ids) if num_classes is None else num_classes

    def __repr__(self) -> str:
        return f"ClassLabel(shape=(), dtype=int64, num_classes={self.num_classes})"

    @property
    def names(self) -> list[str]:
        return list(map(str, range(self.num_classes)) if self._names is None else self._names)

    @property
    def column(self) -> catalog.Column:
        return catalog.ClassLabel(self.names)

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


class FeaturesDict(FeatureConnector, Mapping[str, Any]):
    def __init__(self, feature_dict: Mapping[str, Any], *, doc: Any = None) -> None:
        self._features, self.doc = {name: as_feature(each) for name, each in feature_dict.items()}, doc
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

    @property
    def column(self) -> Mapping[str, catalog.Column]:
        return {name: each.column for name, each in self._features.items()}


class Translation(FeaturesDict):
    def __init__(self, languages: Iterable[str], *, doc: Any = None) -> None:
        self.languages = sorted(languages)
        super().__init__(dict.fromkeys(self.languages, Text()), doc=doc)


class Sequence(FeatureConnector):
    """Of a dict, it is a dict of lists."""

    def __init__(self, feature: Any, length: int | None = None, *, doc: Any = None) -> None:
        self.feature: Any = as_feature(feature)
        self.length, self.doc = length, doc
        self.dtype = self.feature.dtype
        self.shape = self._longer(self.feature.shape)

    def _longer(self, shape: Any) -> Any:
        if isinstance(shape, dict):
            return {name: self._longer(each) for name, each in shape.items()}
        return (self.length, *shape)

    def __getattr__(self, name: str) -> Any:
        if name not in ("names", "num_classes", "int2str", "str2int"):
            raise AttributeError(name)
        return getattr(self.feature, name)

    def __getitem__(self, name: str) -> Any:
        return self.feature[name]

    def __iter__(self) -> Iterator[str]:
        yield from self.feature

    def __repr__(self) -> str:
        return f"Sequence({self.feature!r})"

    @property
    def column(self) -> catalog.Column:
        return catalog.Sequence(self.feature.column)

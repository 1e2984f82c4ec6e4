"""Nested settings that take overrides, as TF-NLP's do. Here their types are checked too."""

from __future__ import annotations

import copy
import dataclasses
import difflib
import functools
import math
import os
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from textfeed.errors import UsageError, show


def fixed(default: Any, reason: str) -> Any:
    """A field whose default is the only value that can be honoured."""
    return dataclasses.field(default=default, metadata={"reason": reason})


def within(default: float, least: float, below: float = math.inf) -> Any:
    """A field for a number in a range."""
    return dataclasses.field(default=default, metadata={"range": (least, below)})


@dataclasses.dataclass
class Config:
    """A subclass is a dataclass. `default_params` is a dict of overrides."""

    default_params: dataclasses.InitVar[Mapping[str, Any] | None] = None

    def __post_init__(self, default_params: Mapping[str, Any] | None) -> None:
        self.override(default_params or {})
        for field in dataclasses.fields(self):
            self._set(field.name, getattr(self, field.name))

    def _set(self, name: str, value: Any) -> None:
        """TF-NLP checks no types, so programs give NumPy's numbers, and None for a text that is unset."""
        if value is None and getattr(type(self), name, None) == "":
            value = ""
        setattr(self, name, value.item() if isinstance(value, np.generic) else value)

    def override(self, changes: Mapping[str, Any] | Config, is_strict: bool = True, prefix: str = "") -> None:
        """Dicts merge, and so do lists of as many configs. Any other value replaces the old one.

        Without `is_strict`, an unknown key becomes an attribute, for a program's own use.
        """
        kinds = self._kinds()
        for name, value in (changes.as_dict() if isinstance(changes, Config) else changes).items():
            if is_strict and name not in kinds:
                close = difflib.get_close_matches(str(name), kinds, 1, 0.8)
                advice = f"did you mean {close[0]}?" if close else f"the keys there are {', '.join(kinds)}"
                raise UsageError(f"{prefix}{name} is not a known key; {advice}")
            self._set(name, _merged(self.get(name), value, kinds.get(name, Any), is_strict, prefix + name))

    def replace(self, **changes: Any) -> Self:
        other = copy.deepcopy(self)
        other.override(changes)
        return other

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    @classmethod
    @functools.cache
    def _kinds(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls)
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}

    def _used(self) -> Iterator[dataclasses.Field[Any]]:
        return iter(dataclasses.fields(self))

    def as_dict(self) -> dict[str, Any]:
        return {field.name: _plain(getattr(self, field.name)) for field in self._used()}

    def validate(self, prefix: str = "") -> None:
        """Refuse a value of the wrong type, and one that cannot be honoured."""
        for field in self._used():
            key, value = prefix + field.name, getattr(self, field.name)
            if "reason" in field.metadata and value != field.default:
                raise UsageError(f"{key}: {show(value)} is not supported: {field.metadata['reason']}")
            if not _fits(value, kind := self._kinds()[field.name]):
                raise UsageError(f"{key} takes {_name_of(kind)}, not {show(value)}")
            if (bounds := field.metadata.get("range")) and not bounds[0] <= value < bounds[1]:
                limit = f" and below {bounds[1]}" if bounds[1] < math.inf else ""
                raise UsageError(f"{key} is at least {bounds[0]}{limit}, not {value}")
            for member in value if isinstance(value, list) else [value]:
                if isinstance(member, Config):
                    member.validate(f"{key}.")


@dataclasses.dataclass
class OneOfConfig(Config):
    """`type` names the one field that counts."""

    type: str | None = None

    def _used(self) -> Iterator[dataclasses.Field[Any]]:
        return (field for field in dataclasses.fields(self) if field.name in ("type", self.type))

    def override(self, changes: Mapping[str, Any] | Config, is_strict: bool = True, prefix: str = "") -> None:
        kinds = [field.name for field in dataclasses.fields(self)[1:]]
        if (chosen := changes.get("type")) not in (None, *kinds):
            raise UsageError(f"{prefix}type: {show(chosen)} is not among those supported: {', '.join(kinds)}")
        super().override(changes, is_strict, prefix)

    @property
    def chosen(self) -> Any:
        return self.type and getattr(self, self.type)


def _merged(old: Any, new: Any, kind: Any, is_strict: bool, key: str) -> Any:
    if isinstance(old, Config) and isinstance(new, Mapping | Config):
        old.override(new, is_strict, f"{key}.")
        return old
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **new}
    item = typing.get_args(kind)[0] if typing.get_origin(kind) is list else None
    if isinstance(new, list | tuple) and isinstance(item, type) and issubclass(item, Config):
        olds = old if len(old or ()) == len(new) else [item() for _ in new]
        return [_merged(one, other, item, is_strict, key) for one, other in zip(olds, new, strict=True)]
    if isinstance(new, float) and new.is_integer() and _fits(0, kind) and not _fits(0.5, kind):
        return int(new)  # Such as 1e6 steps.
    return float(new) if kind is float and type(new) is int else copy.deepcopy(new)


def _plain(value: Any) -> Any:
    if isinstance(value, Config):
        return value.as_dict()
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _fits(value: Any, kind: Any) -> bool:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, member) for member in members)
    if origin is typing.Literal:
        return value in members
    if origin is dict:
        return isinstance(value, Mapping) and all(_fits(each, members[1]) for each in value.values())
    if origin is list:
        return isinstance(value, list | tuple) and all(_fits(each, members[0]) for each in value)
    if kind in (int, float):
        return isinstance(value, (int, kind)) and not isinstance(value, bool)
    if origin or kind is Any or not isinstance(kind, type):  # A subclass may declare anything.
        return True
    return isinstance(value, (str, os.PathLike) if kind is str else kind)


def _name_of(kind: Any) -> str:
    members = typing.get_args(kind)
    if typing.get_origin(kind) in (types.UnionType, typing.Union, typing.Literal):
        return " or ".join(map(_name_of, members))
    if not isinstance(kind, type) or members:
        return repr(kind)
    return "keys and values" if issubclass(kind, Config) else kind.__name__.replace("NoneType", "null")

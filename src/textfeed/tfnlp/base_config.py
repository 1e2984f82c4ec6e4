"""Nested settings that take overrides, as TF-NLP's do. Unlike TF-NLP's, their types are checked.

pydantic checks one field at a time. The classes are not pydantic models, because users extend them with plain
dataclasses, and a field may hold a subclass of its declared config.
"""

from __future__ import annotations

import copy
import dataclasses
import difflib
import functools
import os
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from textfeed.errors import UsageError, show


def fixed(default: Any, reason: str) -> Any:
    """A field for which only the default is supported. `reason` is given in the error."""
    return dataclasses.field(default=default, metadata={"reason": reason})


@dataclasses.dataclass
class Config:
    """The base of all configs. Declare a subclass as a dataclass, with a default for each field.

    Args:
        default_params: Overrides to apply to the new config, as a dict.
    """

    default_params: dataclasses.InitVar[Mapping[str, Any] | None] = None

    def __post_init__(self, default_params: Mapping[str, Any] | None) -> None:
        self.override(default_params or {})
        for field in dataclasses.fields(self):
            self._set(field.name, getattr(self, field.name))

    def _set(self, name: str, value: Any) -> None:
        """Accept NumPy scalars, and None for an unset string, as programs written for TF-NLP pass them."""
        if value is None and getattr(type(self), name, None) == "":
            value = ""
        setattr(self, name, value.item() if isinstance(value, np.generic) else value)

    def override(self, changes: Mapping[str, Any] | Config, is_strict: bool = True, prefix: str = "") -> None:
        """Change fields in place.

        Args:
            changes: The new values, as a nested dict or another config. Dicts are merged, and so are two
                lists with the same number of configs. Any other value replaces the old one.
            is_strict: If true, an unknown key is an error. If false, it becomes an attribute.
            prefix: What error messages put before a key, such as `"task.train_data."`.
        """
        fields = self._types()
        for name, value in (changes.as_dict() if isinstance(changes, Config) else changes).items():
            if is_strict and name not in fields:
                close = difflib.get_close_matches(str(name), fields, 1, 0.8)
                advice = f"did you mean {close[0]}?" if close else f"the keys there are {', '.join(fields)}"
                raise UsageError(f"{prefix}{name} is not a known key; {advice}")
            self._set(name, _merged(self.get(name), value, fields.get(name, Any), is_strict, prefix + name))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed.

        Args:
            **changes: The new values, by field name. They are applied as by `override`.
        """
        other = copy.deepcopy(self)
        other.override(changes)
        return other

    def get(self, name: str, default: Any = None) -> Any:
        """Return a field's value.

        Args:
            name: The name of the field.
            default: What to return if there is no such field.
        """
        return getattr(self, name, default)

    @classmethod
    @functools.cache
    def _types(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls, include_extras=True)
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}

    def _active_fields(self) -> Iterator[dataclasses.Field[Any]]:
        return iter(dataclasses.fields(self))

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as nested dicts and lists, ready to be written as YAML."""
        return {field.name: _plain(getattr(self, field.name)) for field in self._active_fields()}

    def validate(self, prefix: str = "") -> None:
        """Raise a `UsageError` that names the key of any value that is mistyped or not supported."""
        for field in self._active_fields():
            key, value = prefix + field.name, getattr(self, field.name)
            if "reason" in field.metadata and value != field.default:
                raise UsageError(f"{key}: {show(value)} is not supported: {field.metadata['reason']}")
            if value is not field.default:  # TF-NLP declares fields such as `x: list[int] = None`.
                _check_type(key, value, self._types()[field.name])
            for member in value if isinstance(value, list) else [value]:
                if isinstance(member, Config):
                    member.validate(f"{key}.")


@dataclasses.dataclass
class OneOfConfig(Config):
    """A choice among its fields: `type` names the one that is used."""

    type: str | None = None

    def _active_fields(self) -> Iterator[dataclasses.Field[Any]]:
        return (field for field in dataclasses.fields(self) if field.name in ("type", self.type))

    def override(self, changes: Mapping[str, Any] | Config, is_strict: bool = True, prefix: str = "") -> None:
        choices = [field.name for field in dataclasses.fields(self)[1:]]
        if (chosen := changes.get("type")) not in (None, *choices):
            raise UsageError(
                f"{prefix}type: {show(chosen)} is not among those supported: {', '.join(choices)}"
            )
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
    numbers = {number for number in (int, float) if number in (kind, *typing.get_args(kind))}
    if numbers == {int} and isinstance(new, float) and new.is_integer():
        return int(new)  # Such as 1e6 steps.
    return float(new) if numbers == {float} and type(new) is int else copy.deepcopy(new)


def _plain(value: Any) -> Any:
    if isinstance(value, Config):
        return value.as_dict()
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _check_type(key: str, value: Any, kind: Any) -> None:
    """Strictly, except that lists and tuples pass for each other, and a path passes for a string."""
    from pydantic import ValidationError

    faults: list[Any] = []
    for form in (_plain(value), tuple(value) if isinstance(value, list) else value, value):
        try:
            _validator(kind).validate_python([form], strict=True)
            return
        except ValidationError as error:
            faults = error.errors() + faults
    # A union has a fault for each of its members. The deepest is that of the member that came closest.
    wrong = max(faults, key=lambda fault: len(fault["loc"]))["input"]
    first, *others = dict.fromkeys(fault["msg"] for fault in faults if fault["input"] is wrong)
    wanted = " or ".join([first, *(each.removeprefix("Input should be ") for each in others)])
    raise UsageError(f"{key}: {wanted}, not {show(wrong)}")


@functools.cache
def _validator(kind: Any) -> Any:
    """Validates a list of `kind`, because pydantic accepts no settings for a bare dataclass."""
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))

"""The `decoders=` that apply to text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from textfeed.errors import UsageError, show

__all__ = ["PartialDecoding", "SkipDecoding"]


class SkipDecoding:
    """Asks for a feature in its stored form. Text, labels and numbers are always given that way."""


@dataclass(frozen=True)
class PartialDecoding:
    """Reads only some of a dataset's features.

    Args:
        features: A set or list of names, or a dict whose values are True or features.
        decoders: `SkipDecoding` for some of them, by name.
    """

    features: Any
    decoders: Any = None


def chosen_columns(decoders: Any, features: Mapping[str, Any]) -> list[str] | None:
    """The columns that `decoders` leaves, or None for all."""
    if not isinstance(decoders, PartialDecoding):
        _check(decoders, features)
        return None
    _check(decoders.decoders, features)
    asked = decoders.features
    asked = asked if isinstance(asked, Mapping) else dict.fromkeys(asked, True)
    for name, part in asked.items():
        whole = _child(features, name)
        keys = getattr(whole, "feature", whole)
        if isinstance(part, Mapping | set | list) and isinstance(keys, Mapping) and set(part) != set(keys):
            raise UsageError(f"PartialDecoding picks whole features; use `map` to pick within {name!r}")
    if not (names := [name for name in features if asked.get(name, False) is not False]):
        raise UsageError("PartialDecoding needs at least one feature")
    return names


def _check(decoders: Any, features: Any) -> None:
    if isinstance(decoders, Mapping):
        for name, each in decoders.items():
            _check(each, _child(features, name))
    elif decoders is not None and not isinstance(decoders, SkipDecoding):
        raise UsageError(f"decoders= takes SkipDecoding and PartialDecoding; for {show(decoders)}, use `map`")


def _child(features: Any, name: str) -> Any:
    features = getattr(features, "feature", features)
    if not isinstance(features, Mapping) or name not in features:
        raise UsageError(f"decoders= names {show(name)}, which is not among the features")
    return features[name]

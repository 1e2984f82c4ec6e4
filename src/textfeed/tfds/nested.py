"""TFDS takes lists and dicts of splits, URLs or paths wherever it takes one."""

from collections.abc import Callable, Mapping
from typing import Any


def map_nested(function: Callable[[Any], Any], given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: map_nested(function, each) for key, each in given.items()}
    if isinstance(given, list | tuple):
        results = [map_nested(function, each) for each in given]
        return results if isinstance(given, list) else getattr(given, "_make", tuple)(results)
    return function(given)


def values_in(given: Any) -> list[Any]:
    values: list[Any] = []
    map_nested(values.append, given)
    return values

"""Checks that fail with the kinds of error that torchtext's functions and transforms raise."""

from itertools import chain
from typing import Any

from textfeed.errors import UsageError, show


class ArgumentError(UsageError, AssertionError):
    """torchtext checks these arguments with `assert`."""


def is_batch(value: Any, depth: int, *kinds: type) -> bool:
    """Whether `value` is a list of examples, and not one. An example is `depth` lists around a `kind`."""
    items = [value]
    for level in range(depth + 2):
        found = set(map(type, items))
        if level >= depth and any(all(issubclass(each, kind) for each in found) for kind in kinds):
            return level > depth
        if level > depth or not all(issubclass(each, list) for each in found):
            break
        items = list(chain.from_iterable(items))
    example = "a list of " * depth + " or of ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"Input type not supported: give {example}, or a list of those, not {show(value)}")

"""An element is a tree: dicts and tuples hold its values. A list is one value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from textfeed.errors import UsageError, show


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(change, child) for key, child in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_leaves(change, child) for child in tree)
    return change(tree)


def keys_of(tree: dict[Any, Any] | tuple[Any, ...]) -> list[Any]:
    return list(tree) if isinstance(tree, dict) else list(range(len(tree)))


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | tuple):
        for key in keys_of(tree):
            yield from leaves(tree[key])
    else:
        yield tree


def zipped(like: dict[Any, Any] | tuple[Any, ...], children: Sequence[Sequence[Any]]) -> list[Any]:
    """Elements shaped as `like`, from all the values of each of its children."""
    rows = zip(*children, strict=True)
    return list(map(dict, map(zip, repeat(list(like)), rows)) if isinstance(like, dict) else rows)


def rebuilt(like: dict[Any, Any] | tuple[Any, ...], children: Iterable[Any]) -> Any:
    """One element shaped as `like`."""
    return dict(zip(like, children, strict=True)) if isinstance(like, dict) else tuple(children)


def unzipped(elements: Sequence[Any]) -> list[list[Any]]:
    """The reverse of `zipped`."""
    first = elements[0]
    kind = dict if isinstance(first, dict) else tuple
    for other in elements:
        if not isinstance(other, kind) or len(other) != len(first) or (kind is dict and first.keys() - other):
            raise UsageError(f"the elements differ in structure: {show(first)} and {show(other)}")
    return [[element[key] for element in elements] for key in keys_of(first)]

"""Trees of values: nested dicts and tuples, whose other members are the leaves.

As in `tf.data`, a list is one value. Pass `nodes=WITH_LISTS` to look into lists and all mappings too.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

from textfeed.errors import UsageError, show

_NODES = (dict, tuple)
WITH_LISTS = (Mapping, tuple, list)


def map_leaves(change: Callable[[Any], Any], tree: Any, nodes: tuple[Any, ...] = _NODES) -> Any:
    if not isinstance(tree, nodes):
        return change(tree)
    if isinstance(tree, (tuple, list)):
        return rebuilt(tree, [map_leaves(change, child, nodes) for child in tree])
    return {key: map_leaves(change, child, nodes) for key, child in tree.items()}


def leaves(tree: Any, nodes: tuple[type, ...] = _NODES) -> Iterator[Any]:
    if isinstance(tree, nodes):
        for child in children_of(tree):
            yield from leaves(child, nodes)
    else:
        yield tree


def children_of(node: Any) -> Iterable[Any]:
    return node if isinstance(node, (tuple, list)) else node.values()


def rebuilt(like: Any, children: Iterable[Any]) -> Any:
    """A node with the keys of `like`, and these children. A named tuple keeps its class."""
    if isinstance(like, tuple):
        return getattr(like, "_make", tuple)(children)
    return list(children) if isinstance(like, list) else dict(zip(like, children, strict=True))


def zipped(like: dict[Any, Any] | tuple[Any, ...], columns: Sequence[Sequence[Any]]) -> list[Any]:
    """Columns to rows: dicts or tuples with the keys of `like`, from a column of values for each key."""
    rows = zip(*columns, strict=True)
    return list(map(dict, map(zip, repeat(list(like)), rows)) if isinstance(like, dict) else rows)


def unzipped(elements: Sequence[Any]) -> list[list[Any]]:
    """Rows to columns, the reverse of `zipped`. All rows must have the keys of the first."""
    first = elements[0]
    kind = dict if isinstance(first, dict) else tuple
    for other in elements:
        if not isinstance(other, kind) or len(other) != len(first) or (kind is dict and first.keys() - other):
            raise UsageError(f"the elements differ in structure: {show(first)} and {show(other)}")
    return [[element[key] for element in elements] for key in (first if kind is dict else range(len(first)))]

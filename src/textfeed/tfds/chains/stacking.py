"""Values into batches: Arrow columns for many batches at once, and Python elements for one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I64, lend
from textfeed._base.ragged import is_list, offsets_from, split_lists
from textfeed.batching.gather import gather_bytes
from textfeed.errors import UsageError, show
from textfeed.tfds.chains.trees import keys_of, rebuilt, unzipped, zipped
from textfeed.tfds.chains.values import flat_array, is_flat, values_of


@dataclass(frozen=True)
class Padding:
    """`shapes` and `values` are trees like the element. A single value serves every part of it."""

    allowed: bool = False
    shapes: Any = None
    values: Any = None
    number: int = 0  # Pads numbers where `values` has nothing.

    def children(self, tree: dict[Any, Any] | tuple[Any, ...]) -> list[Padding]:
        keys = keys_of(tree)
        shapes = _parts("padded_shapes", self.shapes, tree)
        is_tree = isinstance(self.values, Mapping | tuple | list)
        values = _parts("padding_values", self.values, tree) if is_tree else [self.values] * len(keys)
        return [replace(self, shapes=one, values=other) for one, other in zip(shapes, values, strict=True)]

    def inward(self) -> tuple[int | None, Padding]:
        """The length that is asked for on the first axis, and the padding of the other axes."""
        if self.shapes is None:
            return None, self
        sizes = self._sizes()
        if not sizes:
            raise UsageError("padded_shapes= has fewer axes than the values; [None] means any length")
        return None if sizes[0] in (None, -1) else int(sizes[0]), replace(self, shapes=sizes[1:])

    def check_scalar(self) -> None:
        if self.shapes is not None and self._sizes():
            raise UsageError("padded_shapes= has more axes than the values; [] stands for a single value")

    def _sizes(self) -> list[int | None]:
        return list(self.shapes) if hasattr(self.shapes, "__iter__") else [self.shapes]

    def filler(self, values: NDArray[Any]) -> Any:
        is_text = values.dtype == object
        if self.values is None:
            return self.number if not is_text else b"" if isinstance(next(values.flat, ""), bytes) else ""
        if isinstance(self.values, str | bytes) != is_text:
            raise UsageError(f"{self.values!r} cannot pad {'text' if is_text else 'numbers'}")
        return self.values


def _parts(option: str, given: Any, tree: dict[Any, Any] | tuple[Any, ...]) -> list[Any]:
    if given is None:
        return [None] * len(tree)
    if isinstance(tree, dict) and isinstance(given, Mapping) and given.keys() <= tree.keys():
        return [given.get(key) for key in tree]
    if isinstance(tree, tuple) and isinstance(given, tuple | list) and len(given) == len(tree):
        return list(given)
    wanted = f"a dict with keys of {list(tree)}" if isinstance(tree, dict) else f"a tuple of {len(tree)}"
    raise UsageError(f"{option}= must be like the elements, {wanted}, not {show(given)}")


def column_batches(column: pa.Array, borders: I64, padding: Padding) -> list[Any]:
    """Batch `i` has the rows from `borders[i]` to `borders[i + 1]`."""
    if pa.types.is_struct(column.type) and not column.null_count:
        fields = dict(zip(column.type.names, column.flatten(), strict=True))
        pairs = zip(fields.values(), padding.children(fields), strict=True)
        return zipped(fields, [column_batches(field, borders, its) for field, its in pairs])
    if is_list(column.type) and not column.null_count:
        offsets, items = split_lists(column)
        if is_flat(items):
            width, inner = padding.inward()
            inner.check_scalar()
            return _padded(offsets, flat_array(items), borders, width, padding)
    ranges = itertools.pairwise(borders.tolist())
    if is_flat(column):
        padding.check_scalar()
        array = flat_array(column)
        return [array[start:stop] for start, stop in ranges]
    values = values_of(column)
    return [stack(values[start:stop], padding) for start, stop in ranges]


def stack(elements: Sequence[Any], padding: Padding) -> Any:
    """One batch."""
    first = next((element for element in elements if element is not None), None)
    if isinstance(first, dict | tuple):
        pairs = zip(unzipped(elements), padding.children(first), strict=True)
        return rebuilt(first, (stack(values, its) for values, its in pairs))
    if not isinstance(first, list | np.ndarray) or (isinstance(first, np.ndarray) and not first.ndim):
        padding.check_scalar()
        is_numbers = not isinstance(first, str | bytes) and not any(each is None for each in elements)
        return np.array(elements) if is_numbers else np.fromiter(elements, object, len(elements))
    if not all(isinstance(each, list | np.ndarray) for each in elements):
        raise UsageError(f"lists such as {show(first)} cannot share a batch with missing or single values")
    width, inner = padding.inward()
    if all(
        isinstance(each, np.ndarray) and each.ndim == 1 and each.dtype.kind not in "US" for each in elements
    ):
        inner.check_scalar()
        items = np.concatenate([each for each in elements if len(each)] or elements)
    elif flat := list(itertools.chain.from_iterable(elements)):
        items = stack(flat, inner)
    else:
        items = np.empty((0, *np.shape(first)[1:]), getattr(first, "dtype", object))
    if not isinstance(items, np.ndarray):
        raise UsageError(f"lists of dicts or tuples, such as {show(first)}, do not make an array")
    offsets = offsets_from(np.fromiter(map(len, elements), np.int64))
    return _padded(offsets, items, np.array([0, len(elements)]), width, padding)[0]


def _padded(
    offsets: I64, items: NDArray[Any], borders: I64, width: int | None, padding: Padding
) -> list[NDArray[Any]]:
    lengths, heights = np.diff(offsets), np.diff(borders)
    widths = np.maximum.reduceat(lengths, borders[:-1])
    if width is not None:
        if widths.max() > width:
            raise UsageError(
                f"padded_shapes= asks for a length of {width}, but one element has {widths.max()}"
            )
        widths[:] = width
    targets = offsets_from(np.repeat(widths, heights))
    if targets[-1] == offsets[-1]:
        out = items
    elif not padding.allowed:
        raise UsageError(
            "batch needs elements of one shape; for lists of different lengths, use padded_batch"
        )
    elif items.dtype == object:  # Python objects cannot be copied as bytes, but their numbers can.
        filler = np.full((1, *items.shape[1:]), padding.filler(items), object)
        out = np.concatenate([items, filler])[_spread(np.arange(len(items)), offsets, targets, -1)]
    else:
        out = _spread(items, offsets, targets, padding.filler(items))
    starts = targets[borders].tolist()
    return [
        out[start:stop].reshape(height, its_width, *out.shape[1:])
        for start, stop, height, its_width in zip(
            starts, starts[1:], heights.tolist(), widths.tolist(), strict=False
        )
    ]


def _spread(items: NDArray[Any], offsets: I64, targets: I64, filler: Any) -> NDArray[Any]:
    items = np.ascontiguousarray(items)
    out = np.full((targets[-1], *items.shape[1:]), filler, items.dtype)
    count, item_bytes = len(offsets) - 1, items.itemsize * math.prod(items.shape[1:])
    addresses = np.full(count, lend(items.ravel().view(np.uint8)), np.int64)
    gather_bytes(addresses, item_bytes, offsets, np.diff(offsets), targets, count, out.ravel().view(np.uint8))
    return out

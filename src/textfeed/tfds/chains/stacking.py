"""Stacks values into batches: many batches at once from an Arrow column, or one from Python elements."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, offsets_from, split_lists
from textfeed._base.trees import rebuilt, unzipped, zipped
from textfeed.batching.fields import Field
from textfeed.batching.padding import PaddedRows
from textfeed.errors import UsageError, show
from textfeed.tfds.chains.values import flat_array, is_flat, values_of


@dataclass(frozen=True)
class Padding:
    """The arguments of `padded_batch`, for one part of an element. The default forbids padding, for `batch`.

    `shapes` and `values` are trees like that part. A single value pads all its members.
    """

    allowed: bool = False
    shapes: Any = None
    values: Any = None

    def children(self, tree: dict[Any, Any] | tuple[Any, ...]) -> list[Padding]:
        shapes = _parts("padded_shapes", self.shapes, tree)
        is_tree = isinstance(self.values, Mapping | tuple | list)
        values = _parts("padding_values", self.values, tree) if is_tree else [self.values] * len(tree)
        return [replace(self, shapes=one, values=other) for one, other in zip(shapes, values, strict=True)]

    def first_axis(self) -> tuple[int | None, Padding]:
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

    def pad_value(self, items: NDArray[Any], number: int = 0) -> Any:
        """What pads `items`: the value that was given, or else `number` or an empty string."""
        is_text = items.dtype == object
        if self.values is None:
            return number if not is_text else b"" if isinstance(next(items.flat, ""), bytes) else ""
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


def column_batches(column: pa.Array, borders: I64, padding: Padding, text: Field | None = None) -> list[Any]:
    """Batch `i` has the rows from `borders[i]` to `borders[i + 1]`.

    `text` describes a column of token ids, whose rows get its start and end tokens and its `max_length`.
    """
    if pa.types.is_struct(column.type) and not column.null_count:
        fields = dict(zip(column.type.names, column.flatten(), strict=True))
        pairs = zip(fields.values(), padding.children(fields), strict=True)
        return zipped(fields, [column_batches(field, borders, its) for field, its in pairs])
    if is_list(column.type) and not column.null_count:
        offsets, items = split_lists(column)
        if is_flat(items):
            width, inner = padding.first_axis()
            inner.check_scalar()
            return _padded(Ragged(offsets, flat_array(items)), borders, width, padding, text)
    ranges = itertools.pairwise(borders.tolist())
    if is_flat(column):
        padding.check_scalar()
        array = flat_array(column)
        return [array[start:stop] for start, stop in ranges]
    values = values_of(column)
    return [stack(values[start:stop], padding) for start, stop in ranges]


def stack(elements: Sequence[Any], padding: Padding) -> Any:
    """One batch of these elements."""
    first = next((element for element in elements if element is not None), None)
    if isinstance(first, dict | tuple):
        pairs = zip(unzipped(elements), padding.children(first), strict=True)
        return rebuilt(first, (stack(values, its) for values, its in pairs))
    kinds = set(map(type, elements))
    if not isinstance(first, list | np.ndarray) or (isinstance(first, np.ndarray) and not first.ndim):
        padding.check_scalar()
        is_numbers = not isinstance(first, str | bytes) and type(None) not in kinds
        return np.array(elements) if is_numbers else np.fromiter(elements, object, len(elements))
    if not all(issubclass(kind, list | np.ndarray) for kind in kinds):
        raise UsageError(f"lists such as {show(first)} cannot share a batch with missing or single values")
    width, inner = padding.first_axis()
    if all(issubclass(kind, np.ndarray) for kind in kinds) and _can_concatenate(elements, inner):
        inner.check_scalar()
        items = np.concatenate([each for each in elements if len(each)] or elements)
    elif flat := list(itertools.chain.from_iterable(elements)):
        items = stack(flat, inner)
    else:
        items = np.empty((0, *np.shape(first)[1:]), getattr(first, "dtype", object))
    if not isinstance(items, np.ndarray):
        raise UsageError(f"lists of dicts or tuples, such as {show(first)}, do not make an array")
    offsets = offsets_from(np.fromiter(map(len, elements), np.int64))
    return _padded(Ragged(offsets, items), np.array([0, len(elements)]), width, padding)[0]


def _can_concatenate(arrays: Sequence[NDArray[Any]], inner: Padding) -> bool:
    """Whether only the first axis needs padding. NumPy's fixed-width strings must become objects first."""
    if any(dtype.kind in "US" for dtype in {each.dtype for each in arrays}):
        return False
    if (axes := {each.ndim for each in arrays}) == {1}:
        return True
    return 0 not in axes and inner.shapes is None and len({each.shape[1:] for each in arrays}) == 1


def _padded(
    rows: Ragged, borders: I64, width: int | None, padding: Padding, text: Field | None = None
) -> list[NDArray[Any]]:
    items = rows.values
    # The kernel copies plain numbers. For objects and subarrays, it makes a mask of where they go.
    needs_mask = items.dtype == object or items.ndim > 1
    if text is None:
        rows = Ragged(rows.offsets, np.ones(len(items), bool)) if needs_mask else rows
        padded = PaddedRows(rows, borders, width=width)
    else:
        padded = PaddedRows(
            rows, borders, text.template, strip=True, max_length=text.limit, keeps_end=text.keeps_end,
            width=width,
        )  # fmt: skip
    if width is not None and (longest := padded.lengths.max()) > width:
        raise UsageError(f"padded_shapes= asks for a length of {width}, but one element has {longest}")
    if padded.size == padded.lengths.sum():
        return padded.matrices(items if text is None else padded.gather(text.pad))
    if not padding.allowed:
        raise UsageError(
            "batch needs elements of one shape; for lists of different lengths, use padded_batch"
        )
    if text is not None:
        return padded.matrices(padded.gather(int(np.int64(padding.pad_value(items, text.pad)))))
    if not needs_mask:
        return padded.matrices(padded.gather(padding.pad_value(items)))
    flat = np.full((padded.size, *items.shape[1:]), padding.pad_value(items), items.dtype)
    flat[padded.gather(False)] = items
    return padded.matrices(flat)

"""Python elements as a `tf.data.Dataset`. Loaders, chains and TF-NLP's loaders all go through here.

`tf.data` needs every type in advance, and Python's values declare none. So a signature, which is a tree of
`Spec`s, is inferred from the first elements, and every element is then checked against it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.extras import require
from textfeed._base.trees import leaves, map_leaves, rebuilt, unzipped
from textfeed.errors import UsageError, show

_MAX_SAMPLES = 1000


def as_array(value: Any) -> NDArray[Any]:
    """Text becomes an array of objects, and so does an empty list, whose type is unknown."""
    if value is None:
        raise UsageError("a tensor cannot hold a missing value; fill it in with `map`, or `filter` it out")
    if isinstance(value, str | bytes) or (isinstance(value, list) and not value):
        return np.array(value, object)
    try:
        array = np.asarray(value)
    except ValueError:
        raise UsageError(f"a tensor cannot hold lists of different lengths, such as {show(value)}") from None
    if array.dtype.kind in "US":
        array = np.array(value, object)
    if array.dtype == object and not all(isinstance(cell, str | bytes) for cell in array.flat):
        raise UsageError(f"a tensor holds only numbers or only text, not {show(value)}")
    return array


@dataclass(frozen=True)
class Spec:
    """A tensor's type and shape. `object` stands for text, and None for an axis of any length."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]

    @classmethod
    def of(cls, array: NDArray[Any], sizes: Sequence[int | None] = ()) -> Spec:
        """Arrays like this one. `sizes` fixes the lengths of the first axes."""
        return cls(array.dtype, (*sizes, *[None] * array.ndim)[: array.ndim])

    def cast(self, value: Any) -> NDArray[Any]:
        array = as_array(value)
        is_text = self.dtype == object
        fits = array.dtype == object if is_text else np.can_cast(array.dtype, self.dtype, "same_kind")
        if array.size and not fits:
            kind = "text" if is_text else self.dtype
            raise UsageError(f"{show(value)} does not fit {kind}, the type of the first elements")
        if array.ndim != len(self.shape):
            raise UsageError(
                f"{show(value)} has {array.ndim} axes, but the first elements had {len(self.shape)}"
            )
        return array.astype(self.dtype, copy=False)


def infer_signature(elements: Iterator[Any]) -> Any:
    """The first element's types, with no length fixed. Later elements supply the type of an empty list."""

    def is_untyped(array: NDArray[Any]) -> bool:
        return array.dtype == object and not array.size

    if (first := next(elements, None)) is None:
        raise UsageError("there is no element that would show the tensors' types")
    samples, later = map_leaves(as_array, first), itertools.islice(elements, _MAX_SAMPLES)
    while any(map(is_untyped, leaves(samples))) and (element := next(later, None)) is not None:
        samples = _paired(lambda old, new: as_array(new) if is_untyped(old) else old, samples, element)
    return map_leaves(Spec.of, samples)


def conformed(signature: Any, element: Any) -> Any:
    """The element as arrays of the signature's types."""
    return _paired(Spec.cast, signature, element)


def _paired(function: Callable[[Any, Any], Any], tree: Any, other: Any) -> Any:
    if not isinstance(tree, dict | tuple):
        return function(tree, other)
    children = []
    for key, pair in zip(tree, unzipped([tree, other]), strict=True):
        try:
            children.append(_paired(function, *pair))
        except UsageError as error:
            raise UsageError(f"{key!r}: {error}" if isinstance(tree, dict) else str(error)) from None
    return rebuilt(tree, children)


def from_generator(
    elements: Callable[[], Iterable[Any]], signature: Any, cardinality: int | None = None, *, resumable: bool
) -> Any:
    """A `tf.data.Dataset` that calls `elements` for each pass. A `cardinality` of -1 means endless.

    A `resumable` source counts the elements that it has given, so `tf.data` must not prefetch on its own.
    """
    tf = require("tensorflow", "to_tf_dataset")
    specs = map_leaves(
        lambda spec: tf.TensorSpec(spec.shape, tf.string if spec.dtype == object else spec.dtype), signature
    )
    dataset = tf.data.Dataset.from_generator(
        lambda: (conformed(signature, element) for element in elements()), output_signature=specs
    )
    if cardinality is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    if resumable:
        options = tf.data.Options()
        options.experimental_optimization.inject_prefetch = False
        dataset = dataset.with_options(options)
    return dataset

"""Elements as arrays of fixed types, which `tf.data` needs and Python's values do not declare."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed.errors import UsageError, show
from textfeed.tfds.chains.trees import leaves, map_leaves, rebuilt, unzipped

_MOST_LOOKED_AT = 1000


def models_of(elements: Iterator[Any]) -> Any:
    """A tree of arrays with the elements' types. An empty list has none, so later elements are asked."""
    if (first := next(elements, None)) is None:
        raise UsageError("the chain has no element that would show its types")
    models = map_leaves(_as_array, first)
    for _ in range(_MOST_LOOKED_AT):
        if not any(map(_is_untyped, leaves(models))) or (element := next(elements, None)) is None:
            break
        models = _paired(
            lambda model, value: _as_array(value) if _is_untyped(model) else model, models, element
        )
    return models


def arrays_like(models: Any, element: Any) -> Any:
    return _paired(_cast, models, element)


def _paired(function: Callable[[NDArray[Any], Any], Any], models: Any, element: Any) -> Any:
    if not isinstance(models, dict | tuple):
        return function(models, element)
    return rebuilt(models, (_paired(function, *pair) for pair in unzipped([models, element])))


def _is_untyped(array: NDArray[Any]) -> bool:
    return array.dtype == object and not array.size


def _cast(model: NDArray[Any], value: Any) -> NDArray[Any]:
    array = _as_array(value)
    is_alike = (array.dtype == object) == (model.dtype == object)
    if array.size and not (is_alike and np.can_cast(array.dtype, model.dtype, "same_kind")):
        kind = "text" if model.dtype == object else model.dtype
        raise UsageError(f"{show(value)} does not fit {kind}, the type of the first elements")
    return array.astype(model.dtype, copy=False)


def _as_array(value: Any) -> NDArray[Any]:
    if value is None:
        raise UsageError("a tensor cannot hold a missing value; fill it in with `map`, or `filter` it out")
    if isinstance(value, str | bytes) or (isinstance(value, list) and not value):
        return np.array(value, object)
    array = np.asarray(value)
    return np.array(value, object) if array.dtype.kind in "US" else array

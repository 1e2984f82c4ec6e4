"""What either front loaded, as NumPy values or as a table, and how fast it comes."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textfeed._base.extras import require
from textfeed._base.trees import WITH_LISTS, map_leaves
from textfeed.errors import UsageError, check_count
from textfeed.tfds.chains import Chain
from textfeed.tfds.info import DatasetInfo


@dataclass(frozen=True)
class _NumpyElements:
    """The elements of a `tf.data.Dataset`. Unlike its `as_numpy_iterator()`, it serves for many passes."""

    _dataset: Any

    def __iter__(self) -> Iterator[Any]:
        return map(as_numpy, self._dataset)

    def __len__(self) -> int:
        return len(self._dataset)


@dataclass(frozen=True)
class BytesSource(Sequence[Any]):
    """A chain for random access, with its text as bytes, as TFDS gives it."""

    _chain: Chain

    def __len__(self) -> int:
        return len(self._chain)

    def __iter__(self) -> Iterator[Any]:
        return map(_with_bytes, self._chain)

    def __getitem__(self, index: Any) -> Any:
        found = self._chain[index]
        return BytesSource(found) if isinstance(found, Chain) else _with_bytes(found)


def _with_bytes(element: Any) -> Any:
    return map_leaves(lambda value: value.encode() if isinstance(value, str) else value, element, WITH_LISTS)


def as_numpy(dataset: Any) -> Any:
    """Turn tensors into NumPy values, and a `tf.data.Dataset` into an iterable of them.

    Ragged tensors stay as they are. So does a chain, whose elements are NumPy values and strings already.

    Args:
        dataset: What `load` returned, or any dict, list or tuple of datasets and tensors.
    """
    if (tf := sys.modules.get("tensorflow")) is None:
        return dataset

    def converted(value: Any) -> Any:
        if isinstance(value, tf.Tensor):
            return value.numpy()
        return _NumpyElements(value) if isinstance(value, tf.data.Dataset) else value

    return map_leaves(converted, dataset, WITH_LISTS)


def as_dataframe(ds: Any, ds_info: DatasetInfo | None = None) -> Any:
    """All the elements as the rows of a `pandas.DataFrame`. The keys of nested dicts are joined by `/`.

    Args:
        ds: A chain or a `tf.data.Dataset`, usually after `take`.
        ds_info: The dataset's info. It names the columns if `ds` was loaded with `as_supervised=True`.
    """
    pandas, keys = require("pandas", "as_dataframe"), getattr(ds_info, "supervised_keys", None)

    def row(element: Any) -> dict[str, Any]:
        if keys and isinstance(element, tuple) and len(element) == len(keys):
            element = dict(_named(keys, element))
        return dict(_cells(element, ()))

    return pandas.DataFrame(list(map(row, as_numpy(ds))))


def _named(keys: Any, element: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(keys, str):
        yield keys, element
    else:
        for place in keys if isinstance(keys, Mapping) else range(len(keys)):
            yield from _named(keys[place], element[place])


def _cells(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | tuple):
        for key in sorted(value) if isinstance(value, dict) else range(len(value)):
            yield from _cells(value[key], (*path, str(key)))
    else:
        yield "/".join(path), value


@dataclass(frozen=True)
class BenchmarkResult:
    stats: Any


def benchmark(ds: Any, *, num_iter: int | None = None, batch_size: int = 1) -> BenchmarkResult:
    """Time one pass over a dataset, and print how many examples it gave a second.

    Args:
        ds: Anything that can be iterated.
        num_iter: Stop after this many elements.
        batch_size: The number of examples that an element counts as.

    Returns:
        An object whose `stats` is a `pandas.DataFrame`. It has the `duration`, `num_examples` and `avg` of
            the whole pass (`first+lasts`), of the first element (`first`) and of the others (`lasts`).
    """
    pandas, start = require("pandas", "benchmark"), time.perf_counter()
    elements = itertools.islice(ds, None if num_iter is None else check_count("num_iter", num_iter, least=1))
    if not list(itertools.islice(elements, 1)):
        raise UsageError("the dataset has no elements to time")
    first = time.perf_counter()
    later, end = sum(1 for _ in elements), time.perf_counter()
    stats = pandas.DataFrame(
        {"duration": [end - start, first - start, end - first], "num_examples": [1 + later, 1, later]},
        index=["first+lasts", "first", "lasts"],
    )
    stats["num_examples"] *= batch_size
    stats["avg"] = stats["num_examples"] / stats["duration"]
    print(f"Examples a second (avg):\n{stats}")
    return BenchmarkResult(stats)

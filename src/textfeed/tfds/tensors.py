"""Stored rows as a `tf.data.Dataset`, with the specs and the order that TFDS gives.

A call from TensorFlow into Python costs as much as parsing many records. So Python hands over a block of rows
at a time, as a few flat arrays, and TensorFlow's own operations cut it into rows and batches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.extras import require
from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import is_string, offsets_from, one_array, split_lists
from textfeed._base.trees import leaves, map_leaves
from textfeed.catalog import columns
from textfeed.dataset import Dataset
from textfeed.errors import DataError
from textfeed.tfds.chains import INFINITE
from textfeed.tfds.chains.values import flat_array
from textfeed.tfds.chains.view import View
from textfeed.tfds.read_config import ReadConfig

tf = require("tensorflow", "textfeed.tensorflow_datasets")
# AutoGraph would take longer to rewrite a function than a small split takes to read.
_as_written = tf.autograph.experimental.do_not_convert


@dataclass(frozen=True)
class _Leaf:
    """One tensor of an element. `path` is its column's name, then the keys within that column."""

    path: tuple[str, ...]
    dtype: Any
    shape: tuple[int | None, ...]
    sequences: int

    @property
    def ragged_axes(self) -> int:
        """For a `RaggedTensor`, the number of its first axes that have their own offsets. Otherwise 0."""
        free = [axis + 1 for axis, size in enumerate(self.shape) if size is None]
        return max([self.sequences, *free]) if self.sequences > 1 or len(free) > 1 else 0

    @property
    def is_fixed(self) -> bool:
        return not self.ragged_axes and None not in self.shape

    @property
    def types(self) -> list[Any]:
        """The types of `arrays`."""
        kind = tf.string if np.dtype(self.dtype).kind in "SU" else tf.as_dtype(self.dtype)
        return [kind, *[tf.int64] * (0 if self.is_fixed else self.ragged_axes or 1)]

    def arrays(self, table: pa.Table) -> list[NDArray[Any]]:
        """The flat values, then the offsets that divide them into rows."""
        name, column = "/".join(self.path), one_array(table[self.path[0]])
        keys = list(self.path[1:])
        offsets: list[I64] = []
        while not column.null_count and (keys or len(offsets) < len(self.shape)):
            if pa.types.is_struct(column.type):
                column = column.field(keys.pop(0))
                continue
            borders, column = split_lists(column)
            if (size := self.shape[len(offsets)]) is not None and (np.diff(borders) != size).any():
                raise DataError(f"a value of {name!r} does not have the declared shape {self.shape}")
            offsets.append(borders)
        if column.null_count:
            raise DataError(
                f"{name!r} has missing values, which a tensor cannot hold. Leave it out with "
                "decoders=tfds.decode.PartialDecoding(...), or use textfeed.tfds"
            )
        if self.types[0] == tf.string:
            values = flat_array(column.cast(pa.binary()) if is_string(column.type) else column)
        else:
            values = flat_array(column).astype(self.dtype, copy=False)
        if self.is_fixed or self.ragged_axes:
            return [values, *offsets[: self.ragged_axes]]
        for inner in offsets[1:]:
            offsets[0] = inner[offsets[0]]
        return [values, offsets[0]]

    def block(self, values: Any, *offsets: Any) -> Any:
        """One tensor of `arrays`, with the rows on its first axis."""
        values = tf.reshape(values, [-1, *self.shape[self.ragged_axes :]])
        return tf.RaggedTensor.from_nested_row_splits(values, offsets, validate=False) if offsets else values

    def rows(self, values: Any, *offsets: Any) -> Any:
        """A dataset of the rows of `arrays`. It may go on after the last, if that one is empty."""
        if self.is_fixed or self.ragged_axes:
            return tf.data.Dataset.from_tensor_slices(self.block(values, *offsets))
        # `rebatch` cuts pieces of any lengths much faster than a function that is called for each row.
        lengths = offsets[0][1:] - offsets[0][:-1]
        sizes = [-1 if each is None else each for each in self.shape]
        if self.shape[0] is None:
            items = tf.data.Dataset.from_tensors(tf.reshape(values, sizes))
            return items.rebatch(lengths // math.prod(sizes[1:]))
        flat = tf.data.Dataset.from_tensors(values).rebatch(lengths)
        return flat.map(_as_written(lambda row: tf.reshape(row, sizes)))


def _leaves_of(feature: Any, path: tuple[str, ...] = (), lengths: tuple[int | None, ...] = ()) -> Any:
    if isinstance(feature, columns.Sequence):
        return _leaves_of(feature.feature, path, (*lengths, feature.length))
    if isinstance(feature, Mapping):
        return {key: _leaves_of(feature[key], (*path, key), lengths) for key in sorted(feature)}
    return _Leaf(path, feature.dtype, (*lengths, *feature.shape), len(lengths))


class _Reader:
    """Gives ranges of rows as datasets. `open_ranges` of them are read at once, and share a block's room."""

    def __init__(self, rows: Dataset, features: Any, structure: Any, open_ranges: int) -> None:
        described = _leaves_of(features)
        if isinstance(structure, dict):
            structure = dict(sorted(structure.items()))
        self._tree = described if structure is None else map_leaves(described.__getitem__, structure)
        self._leaves: list[_Leaf] = list(dict.fromkeys(leaves(self._tree)))
        self._view = View((rows,), tuple(leaf.path[0] for leaf in self._leaves))
        self._size = max(self._view.rows_at_a_time // open_ranges, 1)
        self.are_fixed = all(leaf.is_fixed for leaf in self._leaves)
        # TensorFlow keeps a plain function callable as long as it lives, and a method only with its graph.
        self._callback = lambda start, stop, _: self._arrays(start, stop)
        # `snapshot` knows a dataset by its graph, so the graph must differ wherever the rows do.
        self._digest = digest_json([rows.rows.recipe(), [leaf.path for leaf in self._leaves]])
        self._arrays(0, 1)  # A fault of the first row is raised here, not later as an error of TensorFlow.

    def _arrays(self, start: int, stop: int) -> list[NDArray[Any]]:
        table = self._view.table(np.arange(start, stop))
        return [array for leaf in self._leaves for array in leaf.arrays(table)]

    def _read(self, start: Any, stop: Any, convert: Callable[..., Any]) -> Any:
        types = [kind for leaf in self._leaves for kind in leaf.types]
        # Being stateless lets `tf.train.Checkpoint` save an iterator.
        arrays = iter(tf.numpy_function(self._callback, [start, stop, self._digest], types, stateful=False))
        converted = {
            leaf: convert(leaf, *(tf.ensure_shape(next(arrays), [None]) for _ in leaf.types))
            for leaf in self._leaves
        }
        return map_leaves(converted.__getitem__, self._tree)

    def blocks(self, start: Any, stop: Any) -> Any:
        """A dataset whose tensors have many rows on their first axis. All shapes must be fixed."""
        block = _as_written(
            lambda first: self._read(first, tf.minimum(first + self._size, stop), _Leaf.block)
        )
        return tf.data.Dataset.range(start, stop, self._size).map(block)

    def rows(self, start: Any, stop: Any) -> Any:
        if self.are_fixed:
            return self.blocks(start, stop).unbatch()

        def of_block(first: Any) -> Any:
            last = tf.minimum(first + self._size, stop)
            return tf.data.Dataset.zip(self._read(first, last, _Leaf.rows)).take(last - first)

        return tf.data.Dataset.range(start, stop, self._size).flat_map(_as_written(of_block))


def tf_dataset(
    rows: Dataset,
    features: Any,
    structure: Any,
    pieces: Sequence[int],
    config: ReadConfig,
    shuffle_files: bool,
    batch_size: int | None,
) -> Any:
    """`pieces` has the lengths of the runs of `rows` that TFDS would read from one file each."""
    cycle, block_length = config.interleaving
    open_ranges = cycle if config.repeat_filenames else min(cycle, len(pieces))
    reader = _Reader(rows, features, structure, open_ranges)
    per_element = len(rows) if batch_size == -1 else batch_size
    borders = offsets_from(np.array(pieces))
    data = tf.data.Dataset.from_tensor_slices((borders[:-1], borders[1:]))
    if shuffle_files:
        # Even one piece is shuffled. That draws a seed, so later shuffles get the same seeds as with TFDS.
        data = data.shuffle(len(pieces), config.shuffle_seed, config.shuffle_reshuffle_each_iteration)
    data = data.repeat() if config.repeat_filenames else data
    if open_ranges == 1 and reader.are_fixed:
        data = data.flat_map(_as_written(reader.blocks))
        data = data.rebatch(per_element) if per_element else data.unbatch()
    else:
        data = data.interleave(_as_written(reader.rows), open_ranges, block_length)
        if per_element:
            data = data.batch(per_element) if reader.are_fixed else data.padded_batch(per_element)
    if config.assert_cardinality:
        count = INFINITE if config.repeat_filenames else -(-len(rows) // (per_element or 1))
        data = data.apply(tf.data.experimental.assert_cardinality(count))
    data = data if config.options is None else data.with_options(config.options)
    if batch_size == -1:
        return data.get_single_element()
    return data if config.skip_prefetch else data.prefetch(tf.data.AUTOTUNE)

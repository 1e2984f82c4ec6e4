"""A loader as a `tf.data.Dataset`, in the form that Keras takes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.extras import require
from textfeed._base.trees import map_leaves
from textfeed.batching.batch import Batch
from textfeed.batching.frameworks import own_keys
from textfeed.encoding import Number
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.loading.feed import Feed
from textfeed.loading.frameworks.tf_adapter import Spec, as_array, from_generator
from textfeed.planning.packed import BestFit, Concatenated

# One key gives a tensor, and a list of keys a dict.
Keys = str | Sequence[str]


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _pick(keys: Keys, values: dict[str, Any]) -> Any:
    return values[keys] if isinstance(keys, str) else values


@dataclass(frozen=True)
class _KerasElements:
    """Turns a batch into `x`, `(x, y)` or `(x, y, weights)`."""

    inputs: Keys
    targets: Keys
    weights: bool
    feed: Feed
    pad_left: bool

    def __call__(self, batch: Batch) -> Any:
        inputs = _pick(self.inputs, {key: self._array(batch, key) for key in _listed(self.inputs)})
        if not self.targets:
            return inputs
        targets = {key: self._target(batch, key) for key in _listed(self.targets)}
        if not self.weights:
            return inputs, _pick(self.targets, targets)
        weights = {}
        for key, target in targets.items():
            targets[key], weights[key] = self._weighted(batch, key, target)
        return inputs, _pick(self.targets, targets), _pick(self.targets, weights)

    def _array(self, batch: Batch, key: str) -> NDArray[Any]:
        if key not in batch:
            raise UsageError(f"the batch has no {key!r}, only {list(batch)}")
        value = batch[key]
        if isinstance(value, list) and all(isinstance(cell, str | None) for cell in value):
            return np.array([cell or "" for cell in value], object)  # Filler rows have None.
        if not isinstance(value, np.ndarray) and not self.feed.is_custom:
            raise UsageError(
                f"{key!r} holds neither arrays nor text; encode a column with Text, Label or Number"
            )
        try:
            return as_array(value)
        except UsageError as error:
            raise UsageError(f"{key!r}: {error}") from None

    def _target(self, batch: Batch, key: str) -> NDArray[Any]:
        target = self._array(batch, key)
        if self.feed.task.model_shifts and key in self.feed.task.targets:  # Keras models do not shift.
            return np.pad(target[:, 1:], [(0, 0), (0, 1)], constant_values=IGNORE)
        return target

    def _weighted(self, batch: Batch, key: str, target: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The target, and weights of 0 for its filler, padding and negative labels."""
        real = batch.real
        if target.shape[:1] != real.shape:
            raise UsageError(
                f"weights need a target with one entry for each of the batch's {len(real)} rows, but {key!r} "
                f"has the shape {target.shape}; pass weights=False"
            )
        if target.dtype.kind != "i" or isinstance(self.feed.schema.features.get(key), Number):
            return target, real.astype(np.float32)
        counted = (target >= 0) & real.reshape(-1, *[1] * (target.ndim - 1))
        if target.ndim == 2 and (lengths := batch.get(f"{key}_lengths")) is not None:
            positions = np.arange(target.shape[1])
            counted &= (positions[::-1] if self.pad_left else positions) < np.asarray(lengths)[:, None]
        # Keras checks a class's range before it applies the weight, so the ignored labels become 0.
        return target * counted, counted.astype(np.float32)


def _spec(feed: Feed, array: NDArray[Any]) -> Spec:
    """Only a built-in task's plan can promise a size. A user's code and kept columns may have any shape."""
    is_packed = isinstance(feed.layout, BestFit | Concatenated)  # Then the number of rows varies.
    if feed.is_custom or feed.keep or (is_packed and array.ndim == 1):
        return Spec.of(array)
    has_one_width = is_packed or len(feed.batching.bucket_lengths) == 1
    axes = zip(array.shape, (feed.batching.drop_last, has_one_width), strict=False)
    return Spec.of(array, [size if is_fixed else None for size, is_fixed in axes])


def tf_dataset(
    feed: Feed,
    epoch: Callable[[], Iterator[Batch]],
    stop_pass_here: Callable[[], None],
    *,
    first: Batch,
    steps: int,
    inputs: Keys | None,
    targets: Keys | None,
    weights: bool,
    pad_left: bool,
) -> Any:
    """Implements `Loader.to_tf_dataset`. The signature comes from `first`, and a pass has `steps` batches.

    `epoch` starts the loader's next pass. After `stop_pass_here`, the next one continues from there.
    """
    tf = require("tensorflow", "to_tf_dataset")
    if targets is None:
        own = [key for key in feed.task.targets if key in first]
        targets = own[0] if len(own) == 1 else own
    if inputs is None:
        arrays = [key for key in own_keys(first) if isinstance(first[key], np.ndarray)]
        inputs = [key for key in arrays if key.removesuffix("_lengths") not in _listed(targets)]
    elements = _KerasElements(inputs, targets, weights, feed, pad_left)

    def run() -> Iterator[Any]:
        # Keras cuts every epoch to the length of the first. Ours may differ in length, so each pass
        # continues where the last one stopped, and no batch is lost.
        batches = itertools.chain.from_iterable(epoch() for _ in range(steps + 1))
        for step, batch in enumerate(itertools.islice(batches, steps), 1):
            if step == steps:
                stop_pass_here()
            yield elements(batch)

    options = tf.data.Options()
    # The loader has taken this rank's share already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    signature = map_leaves(partial(_spec, feed), elements(first))
    return from_generator(run, signature, steps, resumable=True).with_options(options)

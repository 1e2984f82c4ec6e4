"""A loader as a `tf.data.Dataset`, in the form that Keras takes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from textfeed.loading.frameworks.tf_adapter import Spec, from_generator
from textfeed.planning.packed import BestFit, Concatenated

# One key gives a tensor, and a list of keys a dict.
Keys = str | Sequence[str]


def _each(keys: Keys, make: Callable[[str], Any]) -> Any:
    return make(keys) if isinstance(keys, str) else {key: make(key) for key in keys}


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


@dataclass(frozen=True)
class _Elements:
    """Makes `x`, `(x, y)` or `(x, y, weights)` of a batch."""

    inputs: Keys
    targets: Keys
    weights: bool
    feed: Feed
    pad_left: bool

    def __call__(self, batch: Batch) -> Any:
        inputs = _each(self.inputs, lambda key: _array(batch, key))
        if not self.targets:
            return inputs
        targets = {key: self._target(batch, key) for key in _listed(self.targets)}
        if not self.weights:
            return inputs, _each(self.targets, targets.__getitem__)
        weights = {}
        for key, target in targets.items():
            targets[key], weights[key] = self._weighted(batch, key, target)
        return inputs, _each(self.targets, targets.__getitem__), _each(self.targets, weights.__getitem__)

    def _target(self, batch: Batch, key: str) -> NDArray[Any]:
        target = _array(batch, key)
        if self.feed.task.model_shifts and key in self.feed.task.targets:
            return np.pad(target[:, 1:], [(0, 0), (0, 1)], constant_values=IGNORE)
        return target

    def _weighted(self, batch: Batch, key: str, target: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        if target.dtype.kind != "i" or isinstance(self.feed.schema.features.get(key), Number):
            return target, batch.real.astype(np.float32)
        counted = (target >= 0) & batch.real.reshape(-1, *[1] * (target.ndim - 1))
        if (lengths := batch.get(f"{key}_lengths")) is not None:
            places = np.arange(target.shape[1])
            counted &= (places[::-1] if self.pad_left else places) < lengths[:, None]
        # Keras checks a class's range before it applies the weight.
        return target * counted, counted.astype(np.float32)


def _array(batch: Batch, key: str) -> NDArray[Any]:
    if key not in batch:
        raise UsageError(f"the batches have no {key!r}, only {list(batch)}")
    value = batch[key]
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, list) and all(isinstance(cell, str | None) for cell in value):
        return np.array([cell or "" for cell in value], object)
    raise UsageError(f"{key!r} holds neither arrays nor text; encode a column with Text, Label or Number")


def tf_dataset(
    feed: Feed,
    epoch: Callable[[], Iterator[Batch]],
    go_on_later: Callable[[], None],
    *,
    first: Batch,
    steps: int,
    inputs: Keys | None,
    targets: Keys | None,
    weights: bool,
    pad_left: bool,
) -> Any:
    tf = require("tensorflow", "to_tf_dataset")
    if targets is None:
        own = [key for key in feed.task.targets if key in first]
        targets = own[0] if len(own) == 1 else own
    if inputs is None:
        arrays = [key for key in own_keys(first) if isinstance(first[key], np.ndarray)]
        inputs = [key for key in arrays if key.removesuffix("_lengths") not in _listed(targets)]
    elements = _Elements(inputs, targets, weights, feed, pad_left)

    def run() -> Iterator[Any]:
        # Keras cuts every epoch to the length of the first. So that nothing is lost where epochs differ in
        # length, the next pass goes on where this one ends.
        batches = itertools.chain.from_iterable(epoch() for _ in range(steps + 1))
        for step, batch in enumerate(itertools.islice(batches, steps), 1):
            if step == steps:
                go_on_later()
            yield elements(batch)

    has_one_width = isinstance(feed.layout, BestFit | Concatenated) or len(feed.batching.bucket_lengths) == 1
    is_fixed = (feed.batching.drop_last, has_one_width)

    def spec(array: NDArray[Any]) -> Spec:
        return Spec.of(
            array, [size if fixed else None for size, fixed in zip(array.shape, is_fixed, strict=False)]
        )

    options = tf.data.Options()
    # The loader has taken this rank's share already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return from_generator(run, map_leaves(spec, elements(first)), steps, resumable=True).with_options(options)

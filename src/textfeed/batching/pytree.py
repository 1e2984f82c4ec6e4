"""A batch as a JAX pytree. Its attributes are left out, or `jax.jit` would compile anew for each batch."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

from textfeed.batching.batch import Batch
from textfeed.batching.frameworks import own_keys

# Options for the model. They stay Python values, which are neither traced nor sharded.
_STATIC_KEYS = ("use_cache",)
_Structure = tuple[tuple[str, ...], tuple[tuple[str, Any], ...]]


def register_with_jax() -> None:
    if jax := sys.modules.get("jax"):
        _register(jax.tree_util)


@functools.cache
def _register(trees: Any) -> None:
    def flatten(batch: Batch) -> tuple[list[Any], _Structure]:
        keys = tuple(sorted(key for key in own_keys(batch) if key not in _STATIC_KEYS))
        static = tuple((key, batch[key]) for key in _STATIC_KEYS if key in batch)
        return [(trees.DictKey(key), batch[key]) for key in keys], (keys, static)

    def unflatten(structure: _Structure, values: Iterable[Any]) -> Batch:
        keys, static = structure
        return Batch([*zip(keys, values, strict=True), *static])

    trees.register_pytree_with_keys(Batch, flatten, unflatten)

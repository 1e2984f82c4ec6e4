"""A column's token ids, left in the cache's shards until rows are asked for."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64
from textfeed._base.ragged import Ragged
from textfeed.storage.store import Store

# Smaller columns are copied into memory: a store keeps a file open, and there may be thousands of datasets.
MOST_COPIED_VALUES = 1 << 20


def rows_in(store: Store, name: str) -> Ragged:
    rows = _StoredRows(store, name)
    return rows if store.manifest.numbers[name].values > MOST_COPIED_VALUES else rows.whole


class _StoredRows(Ragged):
    """Sorting and batches need only `lengths` and `take`. Anything else reads the whole column."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name

    @cached_property
    def whole(self) -> Ragged:
        return self.take(np.arange(len(self)))

    @cached_property
    def offsets(self) -> I64:
        return self.whole.offsets

    @cached_property
    def values(self) -> I32:
        return self.whole.values

    @cached_property
    def lengths(self) -> NDArray[Any]:
        shards = self._store.shards([self._name])
        lengths = (Ragged.of_lists(shard[self._name].chunk(0)).lengths for shard in shards)
        return np.concatenate([each.astype(np.int32) for each in lengths])

    def __len__(self) -> int:
        return len(self._store)

    def take(self, rows: NDArray[Any], groups: I64 | None = None) -> Ragged:
        taken = self._store.locate(self._name, np.ascontiguousarray(rows, np.int64)).lists()
        ids = taken.values.view(np.int32) if taken.values.itemsize == 4 else taken.values.astype(np.int32)
        return Ragged(taken.offsets if groups is None else taken.offsets[groups], ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self.offsets, self.values)

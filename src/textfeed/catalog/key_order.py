"""TFDS's row order: sorted by the MD5 of each row's key, or by the key itself."""

import functools
import hashlib
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from textfeed._base.kernels import I64
from textfeed.errors import DataError, RowError, show

_SORT_KEY_BYTES = 16


class KeyOrder:
    """Collects a 16-byte sort key for each row while a split is built."""

    def __init__(self, split: str, *, is_hashed: bool) -> None:
        self._sort_key = functools.partial(_hashed, split.encode()) if is_hashed else _ascending
        self._kinds = "an integer or a string" if is_hashed else "an integer"
        self._sort_keys = bytearray()

    def add(self, keys: Iterable[Any]) -> None:
        for row, key in enumerate(keys):
            try:
                self._sort_keys += self._sort_key(key)
            except (TypeError, OverflowError, UnicodeError):
                raise RowError(row, f"a key is {self._kinds}, not {show(key)}") from None

    def rows(self, name: str) -> I64:
        """The row numbers, sorted by key. `name` is the split's, for the error about a duplicate key."""
        halves = np.frombuffer(self._sort_keys, ">u8").astype(np.uint64).reshape(-1, 2)
        order = np.lexsort((halves[:, 1], halves[:, 0])).astype(np.int64)
        if len(duplicates := np.flatnonzero((halves[order[1:]] == halves[order[:-1]]).all(axis=1))):
            first, second = order[duplicates[0] :][:2]
            raise DataError(f"{name}: examples {first} and {second}, counted from 0, have the same key")
        return order


def _hashed(salt: bytes, key: Any) -> bytes:
    if isinstance(key, str):
        key = key.replace("\\", "/").encode()  # A path is the same key on every system.
    elif not isinstance(key, bytes):
        key = b"%d" % operator.index(key)
    return hashlib.md5(salt + key, usedforsecurity=False).digest()


def _ascending(key: Any) -> bytes:
    """Adds an offset, so that negative keys sort first when the bytes are compared."""
    return (operator.index(key) + (1 << 8 * _SORT_KEY_BYTES - 1)).to_bytes(_SORT_KEY_BYTES)

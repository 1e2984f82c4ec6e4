"""Loops over indices into a table of words, of two bytes or four. NumPy would first widen them to eight."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, kernel, scratch
from textfeed._base.kernels.helpers import load_uint
from textfeed._base.kernels.primitives import address_of, store_u16, store_u32


def add_occurrences(counts: I64, indices: NDArray[Any]) -> None:
    _count(indices.view(np.uint8), indices.itemsize, len(indices), counts)


def looked_up(ids: I32, indices: NDArray[Any], dtype: type[np.unsignedinteger[Any]]) -> NDArray[Any]:
    """`ids[indices]`, in a type of two or four bytes."""
    found = scratch(len(indices), dtype)
    _look_up(
        ids, indices.view(np.uint8), indices.itemsize, len(indices), found.view(np.uint8), found.itemsize
    )
    return found


@kernel
def _count(indices: U8, width: int, size: int, counts: I64) -> int:
    for place in range(size):
        counts[load_uint(address_of(indices) + width * place, width)] += 1
    return 0


@kernel
def _look_up(ids: I32, indices: U8, width: int, size: int, found: U8, found_width: int) -> int:
    for place in range(size):
        value = ids[load_uint(address_of(indices) + width * place, width)]
        if found_width == 2:
            store_u16(address_of(found) + 2 * place, value)
        else:
            store_u32(address_of(found) + 4 * place, value)
    return 0

"""A digest of a column's rows in their order that does not depend on how they are cut into shards."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64, U8, kernel
from textfeed._base.kernels.primitives import address_of, load_i64, shift_right
from textfeed._base.ragged import is_list, split_lists, to_numpy

# A polynomial hash, modulo 2**64, of the rows' hashes. So shards' fingerprints combine without a second read.
_BASE = 0x2545F4914F6CDD1D


def fingerprint(column: pa.Array) -> int:
    offsets, values = split_lists(column) if is_list(column.type) else (np.arange(len(column) + 1), column)
    content = to_numpy(values)
    return _fold_rows(offsets, len(column), content.view(np.uint8), content.nbytes, content.itemsize) % 2**64


def join_fingerprints(parts: Iterable[tuple[int, int]]) -> int:
    """From each part's fingerprint and number of rows."""
    whole = 0
    for part, rows in parts:
        whole = (whole * pow(_BASE, rows, 2**64) + part) % 2**64
    return whole


@kernel
def _fold_rows(offsets: I64, rows: int, content: U8, size: int, width: int) -> int:
    low = high = 0  # Added in halves of 32 bits, because signed overflow is undefined in a kernel.
    for row in range(rows):
        position, end = offsets[row] * width, offsets[row + 1] * width
        mixed = end - position + 1
        while position < end:
            word, count = 0, min(end - position, 8)
            if position + 8 <= size:
                word = load_i64(address_of(content) + position) & (1 << 4 * count << 4 * count) - 1
            else:
                for byte in range(count):
                    word |= content[position + byte] + 0 << 8 * byte
            mixed = mixed * 0x5851F42D4C957F2D ^ word
            mixed ^= shift_right(mixed, 29)
            position += 8
        shifted = (high << 32 | low) * _BASE
        low = (shifted & 0xFFFFFFFF) + shift_right(mixed * _BASE, 32)
        high, low = shift_right(shifted, 32) + (low >> 32), low & 0xFFFFFFFF
    return high << 32 | low

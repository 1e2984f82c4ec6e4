"""A 126-bit digest of each row, so that rows can be compared without keeping their text in memory."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I64, U8, kernel
from textfeed._base.kernels.primitives import address_of, load_i64, random_bits
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_numpy

DIGEST_BYTES = 16


def row_digests(rows: pa.RecordBatch) -> I64:
    """Return an array of shape (rows, 2). Rows that are equal in every column have equal digests."""
    of_cells = np.hstack([_cell_digests(column) for column in rows.columns])
    return _digest_slices(np.arange(len(rows) + 1) * rows.num_columns, of_cells, DIGEST_BYTES)


def _cell_digests(cells: pa.Array) -> I64:
    """The digest of each string, list of strings, or list of ids."""
    if pa.types.is_union(cells.type):
        cells = pa.concat_arrays([cells])  # `type_codes` ignores the offset of a slice.
        digests = np.empty((len(cells), 2), np.int64)
        for index, code in enumerate(cells.type.type_codes):
            rows = to_numpy(cells.type_codes) == code
            digests[rows] = _cell_digests(cells.field(index))[to_numpy(cells.offsets)[rows]]
        return digests
    if not is_list(cells.type):
        strings = Ragged.of_strings(cells if is_string(cells.type) else cells.cast(pa.string()))
        return _digest_slices(strings.offsets, strings.values, 1)
    offsets, items = split_lists(cells)
    if pa.types.is_integer(items.type):
        return _digest_slices(offsets, to_numpy(items), items.type.byte_width)
    return _digest_slices(offsets, _cell_digests(items), DIGEST_BYTES)


def _digest_slices(offsets: I64, values: NDArray[np.generic], item_bytes: int) -> I64:
    digests = np.empty((len(offsets) - 1, 2), np.int64)
    _digest_bytes(offsets * item_bytes, values.reshape(-1).view(np.uint8), len(digests), digests)
    return digests


@kernel
def _digest_bytes(offsets: I64, content: U8, count: int, digests: I64) -> int:
    """Hash each slice twice with SplitMix64, from two seeds: first its length, then 8 bytes at a time."""
    for row in range(count):
        position, end = offsets[row], offsets[row + 1]
        one, other = random_bits(1, end - position), random_bits(2, end - position)
        while position + 8 <= end:
            word = load_i64(address_of(content) + position)
            one, other = random_bits(one, word), random_bits(other, word)
            position += 8
        rest = 0
        for index in range(position, end):
            rest = rest << 8 | (content[index] + 0)
        digests[2 * row], digests[2 * row + 1] = random_bits(one, rest), random_bits(other, rest)
    return 0

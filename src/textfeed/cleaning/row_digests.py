"""A 126-bit digest of each row, so that rows can be compared without keeping their text in memory.

A digest follows from the values, whatever their Arrow types: those differ between chunks and formats.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import holds_objects, is_json, python_values
from textfeed._base.kernels import I64, U8, helper, kernel
from textfeed._base.kernels.primitives import address_of, load_i64, random_bits, shift_right
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_numpy
from textfeed.cleaning.texts import is_valid
from textfeed.reading.tables.mixed import by_type, is_mixed

_DIGEST_BYTES = 16
# Values of different kinds differ even if their bytes are equal.
_TEXT, _LIST, _OTHER, _MISSING, _WHOLE, _FRACTION = range(6)
_FIRST, _SECOND = 0x87C37B91114253D5 - (1 << 64), 0x4CF5AD432745937F
_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False, default=str)


def row_digests(columns: Sequence[pa.Array]) -> I64:
    """Return an array of shape (rows, 2). Rows that are equal in every column have equal digests."""
    of_cells = [_cell_digests(column) for column in columns]
    if len(of_cells) == 1:
        return of_cells[0]
    offsets = np.arange(len(of_cells[0]) + 1) * len(of_cells)
    return _digest_slices(_LIST, offsets, np.hstack(of_cells), _DIGEST_BYTES)


def kind_of(kind: pa.DataType) -> str | None:
    """In words. Values of two kinds never get the same digest. None if the type leaves it open."""
    if pa.types.is_null(kind) or pa.types.is_union(kind) or is_json(kind):
        return None
    if is_string(kind):
        return "text"
    if is_list(kind):
        return "lists"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "numbers"
    return "objects" if holds_objects(kind) else "true or false" if pa.types.is_boolean(kind) else None


def _cell_digests(cells: pa.Array) -> I64:
    if pa.types.is_union(cells.type):
        cells = pa.concat_arrays([cells])  # `type_codes` ignores the offset of a slice.
        digests = np.empty((len(cells), 2), np.int64)
        for index, code in enumerate(cells.type.type_codes):
            rows = to_numpy(cells.type_codes) == code
            digests[rows] = _cell_digests(cells.field(index))[to_numpy(cells.offsets)[rows]]
        return digests
    if is_mixed(cells):  # Equal values may have their own type in another chunk.
        digests = np.empty((len(cells), 2), np.int64)
        for some, values in by_type(cells):
            digests[some] = (_value_digests if is_json(values.type) else _cell_digests)(values)
        return digests
    digests = _value_digests(cells)
    if cells.null_count:
        digests[~is_valid(cells)] = _digest_slices(_MISSING, np.zeros(2, np.int64), np.empty(0, np.uint8), 1)
    return digests


def _value_digests(cells: pa.Array) -> I64:
    kind = cells.type
    if is_string(kind):
        strings = Ragged.of_strings(cells)
        return _digest_slices(_TEXT, strings.offsets, strings.values, 1)
    if is_list(kind):
        offsets, items = split_lists(cells)
        return _digest_slices(_LIST, offsets, _cell_digests(items), _DIGEST_BYTES)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _number_digests(to_numpy(cells))
    values = python_values(cells, struct_nulls=False)
    encode = _ENCODER.encode if holds_objects(kind) else repr
    strings = Ragged.of_strings(map(encode, values))
    return _digest_slices(_OTHER, strings.offsets, strings.values, 1)


def _number_digests(numbers: NDArray[Any]) -> I64:
    """1.0 equals 1, since a column of JSON has floats in just those chunks that hold a fraction."""
    offsets = np.arange(len(numbers) + 1)
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int64)
    digests = _digest_slices(_WHOLE, offsets, whole, 8)
    if numbers.dtype.kind == "f" and (others := whole != numbers).any():
        fractions = np.where(np.isnan(numbers), np.nan, numbers)[others].astype(np.float64)
        digests[others] = _digest_slices(_FRACTION, offsets[: len(fractions) + 1], fractions, 8)
    return digests


def _digest_slices(kind: int, offsets: I64, values: NDArray[np.generic], item_bytes: int) -> I64:
    digests = np.empty((len(offsets) - 1, 2), np.int64)
    _digest_bytes(kind, offsets, item_bytes, values.reshape(-1).view(np.uint8), len(digests), digests)
    return digests


@helper
def _rotated(value: int, bits: int) -> int:
    return value << bits | shift_right(value, 64 - bits)


@helper
def _absorbed(one: int, other: int, low: int, high: int) -> tuple[int, int]:
    """A round of MurmurHash3, which takes 16 bytes into a state of 128 bits."""
    one = (_rotated(one ^ _rotated(low * _FIRST, 31) * _SECOND, 27) + other) * 5 + 0x52DCE729
    return one, (_rotated(other ^ _rotated(high * _SECOND, 33) * _FIRST, 31) + one) * 5 + 0x38495AB5


@kernel
def _digest_bytes(kind: int, offsets: I64, item_bytes: int, content: U8, count: int, digests: I64) -> int:
    for row in range(count):
        start, end = offsets[row] * item_bytes, offsets[row + 1] * item_bytes
        address, size = address_of(content) + start, end - start
        one, other = random_bits(2 * kind, size), random_bits(2 * kind + 1, size)
        for at in range(address, address + size - 16, 16):
            one, other = _absorbed(one, other, load_i64(at), load_i64(at + 8))
        low = high = 0
        if size >= 8:  # The last bytes may overlap earlier ones, since the size is part of the digest.
            low, high = load_i64(address + max(size - 16, 0)), load_i64(address + size - 8)
        else:
            for index in range(start, end):
                low = low << 8 | (content[index] + 0)
        one, other = _absorbed(one, other, low, high)
        digests[2 * row], digests[2 * row + 1] = random_bits(one, other), random_bits(other, one)
    return 0

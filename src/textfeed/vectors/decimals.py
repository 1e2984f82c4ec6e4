"""The kernel that reads ordinary lines of a vector file: a token without spaces, then plain decimals."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, U32, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, load_u8
from textfeed.reading.formats.text.blocks import Block

_TAB, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\t +-.0e"
_LARGEST_POWER = 80
_POWERS = np.array([float(f"1e{power}") for power in range(-_LARGEST_POWER, _LARGEST_POWER + 1)])
_FULL = 10**17  # Further digits would overflow, and change the value by less than the margin below.
# digits * 10**power has a relative error below 2**-51. If both ends of this wider margin round to the same
# float32, so does the double that `float` gives. Otherwise the line is left to Python.
_BELOW, _ABOVE = 1 - 2.0**-49, 1 + 2.0**-49


def read_ordinary_lines(block: Block, starts: I32, ends: I32, dim: int) -> tuple[I32, NDArray[np.float32]]:
    """Where each token ends, and the vectors. A line that is not ordinary gets -1, and no values."""
    count = len(starts)
    token_ends, values = scratch(count, np.int32), scratch(count * dim, np.uint32)
    _read_lines(block.data, starts, ends, count, dim, _POWERS.view(np.int64), token_ends, values)
    return token_ends, values.view(np.float32).reshape(count, dim)


@helper
def _is_gap(address: int) -> bool:
    return (load_u8(address) == _SPACE) | (load_u8(address) == _TAB)


@helper
def _is_digit(address: int) -> bool:
    return 0 <= load_u8(address) - _ZERO <= 9


@helper
def _read_number(at: int, powers: I64, values: U32, index: int) -> int:
    """The address after the number, or 0. The block's last line feed ends every loop."""
    is_negative = load_u8(at) == _MINUS
    at += is_negative | (load_u8(at) == _PLUS)
    first = at
    digits = power = 0
    while _is_digit(at):
        if digits >= _FULL:
            return 0
        digits = 10 * digits + load_u8(at) - _ZERO
        at += 1
    if load_u8(at) == _POINT:
        at, first = at + 1, first + 1
        while _is_digit(at):
            if digits < _FULL:
                digits, power = 10 * digits + load_u8(at) - _ZERO, power - 1
            at += 1
    if at == first:
        return 0
    if load_u8(at) | 0x20 == _E:
        sign = -1 if load_u8(at + 1) == _MINUS else 1
        at += 1 + ((sign < 0) | (load_u8(at + 1) == _PLUS))
        first, exponent = at, 0
        while _is_digit(at):
            exponent = 10 * exponent + load_u8(at) - _ZERO
            at += 1
        if not 0 < at - first < 5:
            return 0
        power += sign * exponent
    if abs(power) > _LARGEST_POWER:
        return 0
    value = digits * np.int64(powers[power + _LARGEST_POWER]).view(np.float64)
    rounded = np.float32(value * _BELOW)
    if rounded != np.float32(value * _ABOVE):
        return 0
    values[index] = np.float32(rounded).view(np.int32) | is_negative << 31
    return at


@kernel
def _read_lines(
    data: U8, starts: I32, ends: I32, count: int, dim: int, powers: I64, token_ends: I32, values: U32
) -> int:
    base = address_of(data)
    for row in range(count):
        at, end = base + starts[row], base + ends[row]
        while at < end and not _is_gap(at):
            at += 1
        token_end, column = at - base, 0
        while at and _is_gap(at):
            at += 1
            while _is_gap(at):
                at += 1
            if at < end:
                at = _read_number(at, powers, values, row * dim + column) if column < dim else 0
                column += 1
        is_ordinary = at == end and column == dim and token_end > starts[row]
        token_ends[row] = token_end if is_ordinary else -1
    return 0

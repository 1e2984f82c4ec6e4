"""Helpers that the kernels of several packages call."""

from __future__ import annotations

from textfeed._base.kernels.kernel import helper
from textfeed._base.kernels.primitives import load_u16, load_u32


@helper
def load_uint(address: int, width: int) -> int:
    """An unsigned integer of two or four bytes."""
    return load_u16(address) if width == 2 else load_u32(address)

"""Low-level operations for use inside kernels. `compiler` defines their machine code.

Addresses are integers and need no alignment. Loads are little-endian.
"""

from typing import Any, Protocol


class _Primitive(Protocol):
    def __call__(self, *arguments: Any) -> int: ...


def _declare(name: str) -> _Primitive:
    def primitive(*arguments: Any) -> int:
        raise TypeError(f"{name} can only be called inside a kernel")

    primitive.__name__ = primitive.__qualname__ = name
    return primitive


address_of = _declare("address_of")  # (array)
load_u8 = _declare("load_u8")  # (address)
load_u16 = _declare("load_u16")
load_u32 = _declare("load_u32")
load_i64 = _declare("load_i64")
store_u16 = _declare("store_u16")  # (address, value)
store_u32 = _declare("store_u32")
store_i64 = _declare("store_i64")
copy_bytes = _declare("copy_bytes")  # (to, from, count); the ranges must not overlap
prefetch = _declare("prefetch")  # (address)
shift_right = _declare("shift_right")  # (value, bits), filling with zeros
random_bits = _declare("random_bits")  # (key, draw): 63 bits that depend on these two alone
random_below = _declare("random_below")  # (key, draw, limit): likewise, a number in `range(limit)`
trailing_zeros = _declare("trailing_zeros")  # (value); 64 for zero
bytes_equal = _declare("bytes_equal")  # (address, byte): bit i tells whether byte i of 64 equals it
bytes_with = _declare("bytes_with")  # (address, bits): likewise, whether it has any of these bits
bytes_below = _declare("bytes_below")  # (address, byte): likewise, whether it is smaller

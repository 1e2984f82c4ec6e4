"""A test mode, `TEXTFEED_CHECK_BOUNDS=1`, in which an access out of bounds aborts the process.

An index must lie within its own array. A raw address must lie within an argument, within the array that an
argument is a view of (kernels may read into such padding), or within a buffer that was passed to `lend`.
"""

from __future__ import annotations

import ctypes
import faulthandler
import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

IS_ON = os.environ.get("TEXTFEED_CHECK_BOUNDS") == "1"
REGIONS, MISSED = "textfeed_regions", "textfeed_missed"  # The symbols that checked code uses.
_MAX_REGIONS = 256

# The number of regions, and then the start and end of each. One kernel at a time uses it.
_regions = np.zeros(1 + 2 * _MAX_REGIONS, np.int64)
_running = threading.Lock()
_name = ""
_arrays: list[Any] = []
_lent: dict[int, int] = {}


def lend(buffer: Any) -> int:
    """The address of memory that a kernel will reach by address, without having it as an argument."""
    buffer = pa.py_buffer(buffer) if isinstance(buffer, np.ndarray) else buffer
    if IS_ON:
        _lent[buffer.address] = buffer.address + buffer.size
    return int(buffer.address)


def _region(array: Any) -> tuple[int, int]:
    return (start := pa.py_buffer(array).address), start + array.nbytes


def _whole(array: Any) -> Any:
    return array.base if isinstance(array.base, np.ndarray) and array.base.flags.c_contiguous else array


def _missed(base: int, address: int, size: int) -> None:
    """Called by a kernel for an access outside `_regions`. Adds the region that allows it, or aborts."""
    wholes = (_region(_whole(each)) for each in _arrays)
    for start, end in () if base else itertools.chain(wholes, reversed(_lent.copy().items())):
        if start <= address <= end - size:
            count = _regions[0] = _regions[0] + 1 if _regions[0] < _MAX_REGIONS else len(_arrays) + 1
            _regions[2 * count - 1 : 2 * count + 1] = start, end
            return
    where = f"byte {address - base} of an array" if base else f"the address {address:#x}"
    os.write(2, f"The kernel {_name} is out of bounds: {size} bytes at {where}\n".encode())
    faulthandler.dump_traceback(2, all_threads=False)
    os.abort()  # A kernel cannot raise.


@functools.cache
def define_symbols() -> object:
    """Returns the callback, so that `functools.cache` keeps it alive."""
    import llvmlite.binding as llvm

    llvm.add_symbol(REGIONS, _regions.ctypes.data)
    callback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(_missed)
    llvm.add_symbol(MISSED, ctypes.cast(callback, ctypes.c_void_p).value)
    return callback


def checked(code: Callable[..., int], name: str, values: list[int], arguments: tuple[Any, ...]) -> int:
    global _name, _arrays
    with _running:
        _name, _arrays = name, [each for each in arguments if isinstance(each, np.ndarray) and each.ndim]
        _regions[: 1 + 2 * len(_arrays)] = [len(_arrays), *itertools.chain(*map(_region, _arrays))]
        return code(*values)


def _renew_lock() -> None:
    global _running
    _running = threading.Lock()


if IS_ON and hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)

"""Loops that Numba compiles once per install, and that later runs load without importing Numba.

Importing Numba and loading its own cache costs about 0.5 s a process, more than most jobs here take.
So a kernel is compiled to a plain C function, whose object code is cached and loaded with llvmlite alone.

May import `identity`, `extras` and `files`.
"""

from textfeed._base.kernels.arrays import I32, I64, U8, U32, scratch
from textfeed._base.kernels.bounds import lend
from textfeed._base.kernels.kernel import helper, kernel

__all__ = ["I32", "I64", "U8", "U32", "helper", "kernel", "lend", "scratch"]

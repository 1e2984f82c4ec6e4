"""The `kernel` decorator: find or compile a function's object code, load it, and call it."""

import contextlib
import ctypes
import functools
import os
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
import pyarrow as pa

from textfeed._base.extras import require_tested
from textfeed._base.files import user_cache, write_note
from textfeed._base.identity.bytecode import definition, with_nested
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.identity.origins import version_of
from textfeed._base.kernels import bounds
from textfeed._base.kernels.arrays import element_types

_Parameters = ParamSpec("_Parameters")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_helpers: list[Callable[..., Any]] = []
_loading = threading.Lock()


def helper(function: _Function) -> _Function:
    """Let the kernels of the same module call `function`."""
    _helpers.append(function)
    return function


def kernel(function: Callable[_Parameters, int]) -> Callable[_Parameters, int]:
    """Run `function` as machine code, without the GIL.

    Its module needs `from __future__ import annotations`, and each parameter is `int` or one of the types in
    `arrays`. An array arrives as a bare pointer: it has no length, and only the test mode of `bounds` checks
    an index. A kernel returns an `int`, and can neither allocate nor raise.
    """
    dtypes = [name and np.dtype(name) for name in element_types(function)]
    code = None

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        nonlocal code
        if code is None:
            with _loading:
                code = code or _load(function)
        values = [
            int(argument) if dtype is None else _pointer(argument, dtype)
            for argument, dtype in zip(arguments, dtypes, strict=True)
        ]
        if bounds.IS_ON:
            return bounds.checked(code, function.__name__, values, arguments)
        return cast(int, code(*values))

    return cast(Callable[_Parameters, int], call)


def _pointer(array: Any, dtype: Any) -> int:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise TypeError(f"a kernel needs a contiguous array of {dtype}, not this one of {array.dtype}")
    return cast(int, pa.py_buffer(array).address)  # Several times as fast as `array.ctypes.data`.


def _load(function: Callable[..., int]) -> Any:
    import llvmlite.binding as llvm

    if bounds.IS_ON:
        bounds.define_symbols()
    symbol = f"{function.__name__}_{_cache_key(function)}"
    object_code = _read_cached(symbol)
    if object_code is None:
        require_tested("numba", "Compiling textfeed's kernels")
        from textfeed._base.kernels import compiler

        lowered = compiler.lower_kernel(function, _helpers, symbol)
        object_code = compiler.object_code(lowered, _target_machine(*_processor()), function.__name__)
        _write_cached(symbol, object_code)
    _engine().add_object_file(llvm.ObjectFileRef.from_data(object_code))
    _engine().finalize_object()
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(element_types(function)))
    return prototype(_engine().get_function_address(symbol))


def _cache_key(function: Callable[..., int]) -> str:
    """A digest of everything that affects a kernel's object code."""
    return digest_bytes(repr((_toolchain(), _compiled_in(function, {}))).encode())


def _compiled_in(value: Any, met: dict[Any, int]) -> object:
    """A function's code with the globals and helpers that it names, which Numba compiles in as constants."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, digest_bytes(value.tobytes())
    if isinstance(value, tuple):
        return [each if type(each) in (str, int) else _compiled_in(each, met) for each in value]
    if isinstance(value, types.CodeType):
        return [_compiled_in(each, met) for each in definition(value)]
    if not isinstance(value, types.FunctionType):
        return getattr(value, "__name__", value)
    if value in met:
        return met[value]
    met[value] = len(met)
    names = [name for code in with_nested(value.__code__) for name in code.co_names]
    found = [value.__globals__.get(name) for name in names]
    modules = [vars(each) for each in found if isinstance(each, types.ModuleType)]
    found += [each for module in modules for name in names if isinstance(each := module.get(name), int)]
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    own = value.__code__, value.__defaults__, str(value.__annotations__)
    return _compiled_in((*own, *found, *cells), met)


@functools.cache
def _toolchain() -> object:
    import llvmlite

    names = "arrays.py", "compiler.py", "kernel.py", "numba_settings.py"
    sources = b"".join((_HERE / name).read_bytes() for name in names)
    return digest_bytes(sources), llvmlite.__version__, version_of("numba"), _processor(), bounds.IS_ON


@functools.cache
def _processor() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target_machine(triple: str, name: str, features: str) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "default"  # As Numba's own engine has it.
    return target.create_target_machine(name, features, opt=3, reloc=relocation, jit=True)


@functools.cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(*_processor()))


def _folders() -> Iterator[Path]:
    # Never TEXTFEED_HOME: people share that folder, and what is cached here gets executed.
    yield _HERE / "__pycache__"
    yield user_cache() / "kernels"


def _read_cached(symbol: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / f"{symbol}.o").read_bytes()
            if content[:32] == digest_bytes(content[32:]).encode():
                return content[32:]
    return None


def _write_cached(symbol: str, object_code: bytes) -> None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            write_note(folder / f"{symbol}.o", digest_bytes(object_code).encode() + object_code)
            return


def _renew_lock() -> None:
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):  # A DataLoader may fork while another thread holds the lock.
    os.register_at_fork(after_in_child=_renew_lock)

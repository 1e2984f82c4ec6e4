"""Recognises small, well-known functions by their bytecode, so that a faster equivalent can replace them."""

import builtins
import dis
import types
from collections.abc import Iterator
from typing import Any

from textfeed._base.identity.bytecode import ATTRIBUTE_LOADS, uses_of
from textfeed._base.identity.names import ABSENT, cells_of, stored_value

_OUTER_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF")
_BOOKKEEPING = ("COPY_FREE_VARS", "EXTENDED_ARG", "NOP", "PUSH_NULL", "RESUME")


def reached(function: types.FunctionType) -> Iterator[Any]:
    """The globals, captured values and defaults that it reads; `ABSENT` where code would have to run."""
    uses, cells = uses_of(function.__code__), cells_of(function)
    for routes, names in ((uses.cells, cells), (uses.globals, vars(builtins) | function.__globals__)):
        for name, *steps in sorted(routes):
            value = names.get(name, ABSENT)
            for step in steps:
                value = stored_value(value, step)
            yield value
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()


def is_written_like(function: Any, model: Any) -> bool:
    """Whether two functions differ only in their names, and in the outer values that they load."""
    return type(function) is types.FunctionType and _shape(function.__code__) == _shape(model.__code__)


def _shape(code: types.CodeType) -> list[Any]:
    shape: list[Any] = [code.co_argcount]
    for op in dis.get_instructions(code):
        if op.opname in _BOOKKEEPING or (op.opname in ATTRIBUTE_LOADS and shape[-1] == "outside"):
            continue
        if op.opname in _OUTER_LOADS:
            shape.append("outside")
        elif isinstance(op.argval, types.CodeType):
            shape.append(_shape(op.argval))
        else:
            shape.append((op.opname, op.argval if op.opcode in (*dis.hasname, *dis.hasconst) else op.arg))
    return shape

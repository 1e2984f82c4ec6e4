"""What a code object names outside itself."""

import dis
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

# A name and the steps taken from it: `config.paths["train"]` is ("config", ".paths", "[train").
Route = tuple[str, ...]

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_GLOBAL_STORES = ("STORE_GLOBAL", "DELETE_GLOBAL")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


@dataclass(eq=False, repr=False)
class Uses:
    """What a function names, in its own body and in the code nested there."""

    globals: set[Route] = field(default_factory=set)
    cells: set[Route] = field(default_factory=set)
    imports: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)
    """Each module, with leading dots if it is relative, and the names taken from it."""
    attributes: set[str] = field(default_factory=set)
    assigns: bool = False
    """It sets a global or a captured variable."""


def definition(code: CodeType) -> tuple[object, ...]:
    """All that decides what the code does, without its name, file or line numbers."""
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return code.co_code, code.co_exceptiontable, code.co_consts, signature, names


@functools.lru_cache(maxsize=1024)
def uses_of(code: CodeType) -> Uses:
    uses = Uses()
    for block in with_nested(code):
        operations = [op for op in dis.get_instructions(block) if op.opname not in ("EXTENDED_ARG", "NOP")]
        for at, op in enumerate(operations):
            if op.opname in _GLOBAL_LOADS:
                uses.globals.add(_route(operations, at))
            elif op.opname in _CELL_LOADS and op.argval in code.co_freevars:
                uses.cells.add(_route(operations, at))
            elif op.opname == "IMPORT_NAME":
                level, names = operations[at - 2].argval, operations[at - 1].argval
                uses.imports.add(("." * level + op.argval, names or ()))
            elif op.opname in _GLOBAL_STORES:
                uses.globals.add((op.argval,))
                uses.assigns = True
            elif op.opname in ("STORE_DEREF", "DELETE_DEREF"):
                uses.assigns |= op.argval in code.co_freevars
            elif type(op.argval) is str and op.opname == "LOAD_CONST":
                # pandas looks such names up in its caller's frame.
                uses.globals.update((name,) for name in re.findall(r"@(\w+)", op.argval))
            elif op.opname in ATTRIBUTE_LOADS:
                uses.attributes.add(op.argval)
    return uses


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _route(operations: list[dis.Instruction], at: int) -> Route:
    route = [operations[at].argval]
    while at + 2 < len(operations):
        op, following = operations[at + 1 : at + 3]
        subscripts = following.opname == "BINARY_SUBSCR" or (
            following.opname == "BINARY_OP" and following.argrepr == "[]"
        )
        if op.opname in ATTRIBUTE_LOADS:
            route.append("." + op.argval)
            at += 1
        elif op.opname == "LOAD_CONST" and type(op.argval) is str and subscripts:
            route.append("[" + op.argval)
            at += 2
        else:
            break
    return tuple(route)

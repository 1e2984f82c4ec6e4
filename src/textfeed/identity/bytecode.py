"""What a code object takes from outside itself, and whether it may change any of it."""

import dis
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

# A name and the steps taken from it: `config.paths["train"]` is ("config", ".paths", "[train").
Route = tuple[str, ...]

MUTATING_METHODS = frozenset(
    {"add", "append", "appendleft", "clear", "difference_update", "discard", "extend", "extendleft", "fill"}
    | {"insert", "intersection_update", "move_to_end", "pop", "popitem", "popleft", "remove", "reverse"}
    | {"rotate", "setdefault", "sort", "subtract", "update", "__delitem__", "__setitem__"}
)

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ITEM_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_BUILDS = ("BUILD_LIST", "BUILD_SET", "BUILD_MAP", "LIST_EXTEND")
_CONSTRUCTORS = ("__init__", "__post_init__")


@dataclass
class Uses:
    """What a function does with its surroundings, in its own body and in the code nested there."""

    globals: set[Route] = field(default_factory=set)
    cells: set[Route] = field(default_factory=set)
    imports: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)
    """Each module, with leading dots if it is relative, and the names taken from it."""
    assigns: bool = False
    """It sets a global, a captured variable or an attribute."""
    mutates: bool = False
    """It changes a container that it may not have made itself."""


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
        fresh = _fresh_containers(block, operations)
        # A constructor fills in an object that nothing else holds yet.
        constructing = block.co_name in _CONSTRUCTORS
        for at, op in enumerate(operations):
            if op.opname in _GLOBAL_LOADS:
                uses.globals.add(_route(operations, at))
            elif op.opname in _CELL_LOADS and op.argval in code.co_freevars:
                uses.cells.add(_route(operations, at))
            elif op.opname == "IMPORT_NAME":
                level, names = operations[at - 2].argval, operations[at - 1].argval
                uses.imports.add(("." * level + op.argval, names or ()))
            elif op.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                uses.assigns = True
            elif op.opname in ("STORE_DEREF", "DELETE_DEREF"):
                uses.assigns |= op.argval in code.co_freevars
            elif op.opname in ("STORE_ATTR", "DELETE_ATTR"):
                uses.assigns |= not constructing
            elif op.opname in _ITEM_STORES:
                uses.mutates |= not constructing
            elif op.opname in ATTRIBUTE_LOADS and op.argval in MUTATING_METHODS:
                uses.mutates |= not constructing and _local_loaded(operations[at - 1]) not in fresh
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


def _fresh_containers(code: CodeType, operations: list[dis.Instruction]) -> set[str]:
    """The local variables that only ever hold a list, set or dict written out in this code."""
    built, other = set[str](), set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    for at, op in enumerate(operations):
        if op.opname.startswith("STORE_FAST"):
            first, *second = _locals_named(op)
            is_built = operations[at - 1].opname in _BUILDS and not op.is_jump_target
            (built if is_built else other).add(first)
            if op.opname.endswith("STORE_FAST"):
                other.update(second)
    return built - other


def _local_loaded(op: dis.Instruction) -> str | None:
    return _locals_named(op)[-1] if "LOAD_FAST" in op.opname else None


def _locals_named(op: dis.Instruction) -> tuple[str, ...]:
    # From Python 3.13 on, one instruction can load or store two variables.
    return op.argval if isinstance(op.argval, tuple) else (op.argval,)

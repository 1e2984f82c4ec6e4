"""Resolves names without running any code, and finds the global name of a function or class."""

import contextlib
import functools
import inspect
import sys
import types
from typing import Any

from textfeed._base.identity.origins import is_users

ABSENT: Any = object()
CachedFunction: Any = type(functools.cache(len))


def contents_of(cell: types.CellType) -> object:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return ABSENT


def cells_of(function: types.FunctionType) -> dict[str, object]:
    return dict(zip(function.__code__.co_freevars, map(contents_of, function.__closure__ or ()), strict=True))


def stored_value(holder: Any, step: str) -> object:
    """The value at one step of a `Route`. `ABSENT` if it is missing, or if a property would compute it."""
    name = step[1:]
    if step[0] == "[":
        return holder.get(name, ABSENT) if type(holder) is dict else ABSENT
    if type(type(holder).__getattribute__) is types.FunctionType:
        return ABSENT
    value = inspect.getattr_static(holder, name, ABSENT)
    is_own = not issubclass(type(holder), type) and getattr(holder, "__dict__", {}).get(name) is value
    return value if is_own or not hasattr(type(value), "__get__") else ABSENT


def is_loaded_module(value: Any) -> bool:
    return issubclass(type(value), types.ModuleType) and sys.modules.get(value.__name__) is value


def has_users_code(value: Any) -> bool:
    # `__module__` will not do: `functools.wraps` copies it from the wrapped function.
    return type(value) is types.FunctionType and is_users(value.__globals__.get("__name__"))


def is_library_global(value: Any) -> bool:
    """Whether a function or class is the one that a library defines under its name."""
    if is_users(value.__module__) or has_users_code(value):
        return False
    found: Any = sys.modules.get(value.__module__)
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value


def global_name_of(value: Any) -> tuple[str, str] | None:
    """The module and name of a function or class that is a global of the user's under its own name."""
    if type(value) not in (types.FunctionType, CachedFunction) and not issubclass(type(value), type):
        return None
    namespace = getattr(sys.modules.get(value.__module__), "__dict__", {})
    name = getattr(value, "__qualname__", "")
    return (value.__module__, name) if namespace.get(name) is value and is_users(value.__module__) else None

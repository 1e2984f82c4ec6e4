"""Digests a callable and all that it reaches in memory: the user's code by content, libraries by version.

The result is a dict of named digests, `parts`, so that a cache miss can say what changed. Each of the user's
globals is digested once, in its own or its module's part, and code that uses it holds only a link to it.
Globals that the callable never reaches do not count.
"""

import builtins
import collections
import contextlib
import gc
import importlib
import importlib.util
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from textfeed._base.identity.bytecode import Route, definition, uses_of
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.identity.names import (
    ABSENT,
    CachedFunction,
    cells_of,
    global_name_of,
    has_users_code,
    is_library_global,
    is_loaded_module,
    stored_value,
)
from textfeed._base.identity.origins import (
    PYTHON,
    exists,
    is_self_contained,
    is_users,
    package_of,
    requirements_of,
    version_of,
)
from textfeed._base.identity.states import GlobalName, changed_settings, state_of
from textfeed._base.identity.values import Digested, Digester

_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_C_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_IMMUTABLE_TYPE_FLAG = 1 << 8
# These look up names that are known only at run time, so a walk cannot follow them.
_LOOKUPS = (eval, exec, globals, __import__, importlib.import_module, sys.modules)
# These may behave differently in another process.
_LOCAL_BUILTINS = (id, input, setattr, delattr, vars)
# Reading a clock raises no audit event, so we look for these attributes of `time` and of any date class.
_CLOCKS = frozenset({"monotonic", "perf_counter", "time", "time_ns"})
_PRESENT = frozenset({"now", "today", "utcnow"})
# Entries that Python adds to a class for its own use, some of them on first use.
_CLASS_BOOKKEEPING = frozenset(
    {"__annotate_func__", "__annotations__", "__annotations_cache__", "__classdictcell__", "__dict__"}
    | {"__doc__", "__firstlineno__", "__orig_bases__", "__parameters__", "__slotnames__"}
    | {"__static_attributes__", "__type_params__", "__weakref__", "_abc_impl", "_value2member_map_"}
    # pydantic derives these from the fields, and puts memory addresses in them.
    | {"__pydantic_core_schema__", "__pydantic_serializer__", "__pydantic_validator__"}
)


class Unidentifiable(Exception):
    """A function reaches something whose state cannot be read. The message says what."""


class _Opaque(Exception):
    """Becomes `Unidentifiable` at the nearest name that leads to the value."""

    def __init__(self, value: object) -> None:
        self.value = value

    def explained(self, holder: object, route: Route = ()) -> Unidentifiable:
        kind = type(self.value)
        what = f"a {kind.__module__}.{kind.__qualname__}".replace("a builtins.", "a ")
        if any(self.value is lookup for lookup in _LOOKUPS):
            what = "a look-up by name at run time"
        if not route:
            return Unidentifiable(f"it is {what}" if holder is self.value else f"it holds {what}")
        name = "".join(f"[{step[1:]!r}]" if step[0] == "[" else step for step in route)
        return Unidentifiable(f"it uses `{name}`, {'' if holder is self.value else 'which holds '}{what}")


class Walk(Digester):
    """Describes `function` as it is in memory now, without calling it. Raises `Unidentifiable`."""

    def __init__(self, function: object, digested: Digested | None = None) -> None:
        super().__init__({} if digested is None else digested)
        self.parts = {"python": PYTHON}
        """A digest or version for each thing that the result depends on, under a name that users can read."""
        self.portable = True
        """Whether a copy in a fresh process would start out the same. Any doubt means no."""
        self.reached: list[Any] = []
        """Every object that was reached, apart from numbers, strings and the like."""
        self.reached_in_user_code: list[Any] = []
        """Those of `reached` that are not inside a library's object."""
        self.texts: list[str] = []
        """The strings that globals and attributes hold."""
        self._is_in_library = False
        self.user_modules: set[str] = set()
        self.memos: list[Any] = []
        """The `lru_cache`s that take arguments. What they hold is not in `parts`."""
        self.libraries: set[str] = set()
        self.standard: set[str] = set()
        """The packages of the standard library that are used. `libraries` has the installed ones."""
        self._attributes: set[str] = set()
        self._recorded_modules: set[str] = set()
        self._root = function
        self._linked: set[tuple[str, Route]] = set()
        self._pending: set[tuple[str, Route]] = set()
        try:
            self.parts["code"] = self._named(function, ())
            self._digest_links()
        except RecursionError:
            raise Unidentifiable("it uses values that are nested too deeply") from None
        self.parts = dict(sorted(self.parts.items()))

    @property
    def reads_clock(self) -> bool:
        if "time" in self.standard and self._attributes & _CLOCKS:
            return True
        has_dates = "datetime" in self.standard or self.libraries
        return bool(has_dates and self._attributes & _PRESENT)

    def _digest_new(self, value: Any) -> str:
        kind, outer = type(value), self._is_in_library
        if kind is np.ndarray and value.dtype.kind not in "OVT":  # A shortcut: there may be one per word.
            self._record_module("numpy")
            return f"{value.dtype.str} {value.shape} {digest_bytes(value.ravel().view(np.uint8))}"
        if not outer and kind.__module__ != "builtins":
            self._is_in_library = version_of(kind.__module__) not in (None, PYTHON)
        try:
            return super()._digest_new(value)
        finally:
            self._is_in_library = outer

    def visit(self, values: list[Any]) -> None:
        self.reached += values
        self.reached_in_user_code += [] if self._is_in_library else values

    def describe(self, value: Any) -> object:
        kind = type(value)
        if any(value is lookup for lookup in _LOOKUPS):
            raise _Opaque(value)
        if kind is types.CodeType:
            return "code", definition(value)
        if issubclass(kind, types.ModuleType):
            return self._module(value)
        if kind in (types.FunctionType, CachedFunction) or issubclass(kind, type):
            return self._function_or_class(value)
        if kind is types.MethodType:
            return "method", value.__func__, value.__self__
        if kind in (types.BuiltinFunctionType, types.MethodWrapperType):
            return self._builtin(value)
        if kind in _C_METHODS and is_users(value.__objclass__.__module__):
            raise _Opaque(value)
        if kind in _C_METHODS or kind in _C_FIELDS:
            return "descriptor", value.__objclass__, value.__name__
        return self._instance(value)

    # Names, and the attributes and keys that code reads from them (see `Route`)

    def _named(self, value: object, route: Route) -> str:
        self.texts += [value] if type(value) is str else []
        try:
            return self.digest(value)
        except _Opaque as opaque:
            raise opaque.explained(value, route) from opaque.__cause__

    def _link(self, module: str, route: Route) -> object:
        self.user_modules.add(module)
        if (module, route) not in self._linked:
            self._linked.add((module, route))
            self._pending.add((module, route))
        return "link", module, route

    def _digest_links(self) -> None:
        parts = collections.defaultdict(list)
        while self._pending:
            module, route = link = min(self._pending)  # The same order in every process.
            self._pending.remove(link)
            try:
                value = getattr(sys.modules[module], route[0])  # Unlike `vars`, it resolves a `lazy import`.
            except Exception as error:
                raise Unidentifiable(f"it imports `{route[0]}`, which fails: {error}") from error
            if len(route) == 1 and global_name_of(value) == (module, route[0]):
                digest = self._named(self._definition(value), route)
            else:
                digest = self._follow(value, route)
            name = f"global {route[0]}" if module == "__main__" else f"module {module}"
            parts[name].append((route, digest))
        self.parts.update({name: digest_json(sorted(digests)) for name, digests in parts.items()})

    def _follow(self, value: Any, route: Route) -> str:
        """Digest no more than the route reads: `args.lower` does not depend on `args.learning_rate`."""
        for taken, step in enumerate(route[1:], 1):
            if issubclass(type(value), types.ModuleType) and not is_users(value.__name__):
                inner = self._library_attribute(value, step)
            elif is_loaded_module(value) and step[0] == "." and step[1:] in vars(value):
                return self.digest(self._link(value.__name__, (step[1:], *route[taken + 1 :])))
            else:
                inner = stored_value(value, step)
            if inner is ABSENT or any(value is lookup for lookup in _LOOKUPS):
                return self._named(value, route[:taken])
            if not issubclass(type(value), types.ModuleType):
                # A worker gets the whole object, so its class decides on portability too.
                self._record_module((value if issubclass(type(value), type) else type(value)).__module__)
            value = inner
        return self._named(value, route)

    def _library_attribute(self, module: types.ModuleType, step: str) -> object:
        self._record_module(module.__name__)
        try:
            value = getattr(module, step[1:]) if step[0] == "." else ABSENT
        except (AttributeError, ImportError):
            return ABSENT
        # A worker imports the library afresh, without what the user has put there.
        self.portable &= not has_users_code(value) and type(value) not in (list, dict, set)
        return value

    def _record_module(self, module: str) -> None:
        """Record that code from this module takes part."""
        if module in self._recorded_modules:
            return
        self._recorded_modules.add(module)
        version = version_of(module)
        if version is None:
            self.user_modules.add(module)
            return
        self.portable &= is_self_contained(module)
        package = package_of(module)
        if package in (known := self.standard if version == PYTHON else self.libraries):
            return
        known.add(package)
        if version != PYTHON:
            self.parts[f"library {package}"] = version
            if needed := requirements_of(package):
                self.parts[f"requirements of {package}"] = needed
        if (settings := changed_settings(package)) is not None:
            self.parts[f"settings of {package}"] = self.digest(settings)
            self.portable = False

    # Code

    def _function_or_class(self, value: Any) -> object:
        if is_library_global(value):
            return self._by_name(value.__module__, value.__qualname__)
        if value is not self._root and (found := global_name_of(value)):
            return self._link(found[0], found[1:])
        return self._definition(value)

    def _by_name(self, module: str, name: str) -> object:
        self._record_module(module)
        return "library", module, name

    def _definition(self, value: Any) -> object:
        self._record_module(value.__module__)
        self.visit([value])
        if type(value) is CachedFunction:
            if getattr(getattr(value.__wrapped__, "__code__", None), "co_argcount", 1):
                self.memos.append(value)
                return "cached", value.__wrapped__
            return "loaded on first use", value.__wrapped__, results_in(value)
        if type(value) is types.FunctionType:
            name = None if value is self._root else value.__name__
            return "function", name, self._function(value)
        if not is_users(value.__module__) and value.__flags__ & _IMMUTABLE_TYPE_FLAG:
            return self._by_name(value.__module__, value.__qualname__)
        members = {name: item for name, item in vars(value).items() if name not in _CLASS_BOOKKEEPING}
        return "class", value.__qualname__, type(value), value.__bases__, tuple(members.items())

    def _function(self, function: types.FunctionType) -> object:
        code, cells = function.__code__, cells_of(function)
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        if not has_users_code(function):
            # A library made this function, perhaps as a wrapper around one of the user's.
            source = self._by_name(function.__globals__["__name__"], code.co_qualname)
            if code.co_qualname.startswith("singledispatch."):  # Its cells hold a cache that won't pickle.
                self.portable = False
                return source, vars(function)["registry"]
            return source, code, defaults, tuple(cells.values())
        uses = uses_of(code)
        self._attributes |= uses.attributes
        self._attributes.update(*(members for _, members in uses.imports))
        # `super()` reads its cell without naming it.
        routes = uses.cells | {(name,) for name in cells.keys() - {route[0] for route in uses.cells}}
        return (
            code,
            defaults,
            tuple(vars(function).items()),
            tuple(self._follow(cells[route[0]], route) for route in sorted(routes)),
            tuple(self._global(function, route) for route in sorted(uses.globals)),
            tuple(self._import(function, module, names) for module, names in sorted(uses.imports)),
        )

    def _global(self, function: types.FunctionType, route: Route) -> object:
        namespace = function.__globals__
        if route[0] not in namespace:
            builtin = vars(builtins).get(route[0], ABSENT)
            if builtin is hash and function.__name__ == "__hash__":
                return None  # It serves look-ups, whose results do not depend on the seed.
            return None if builtin is ABSENT else self._follow(builtin, route)
        module = namespace.get("__name__", "")
        if getattr(sys.modules.get(module), "__dict__", None) is namespace:
            return self._link(module, route)
        return self._follow(namespace[route[0]], route)

    def _import(self, function: types.FunctionType, name: str, members: tuple[str, ...]) -> object:
        """An import inside a function. Its description must not depend on whether the function has run."""
        try:
            name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
            if not exists(package_of(name)):
                return "not installed", name
            if not is_users(name):
                return self._by_name(name, "")
            module = __import__(name, fromlist=members)
        except Exception as error:
            raise Unidentifiable(f"it imports `{name}`, which fails: {error}") from error
        self.portable = False  # A worker would import what is on disk.
        routes: list[Route] = [(name, f".{member}") for member in members] or [(module.__name__,)]
        return tuple(self._follow(module, route) for route in routes)

    def _module(self, module: types.ModuleType) -> object:
        """A module that is used as a whole, so that any of its globals may be read."""
        if not is_users(module.__name__):
            return self._by_name(module.__name__, "")
        self._record_module(module.__name__)
        names = sorted(name for name in vars(module) if name[:2] != "__" or name == "__getattr__")
        return "module", tuple((name, self._follow(module, (module.__name__, f".{name}"))) for name in names)

    def _builtin(self, function: Any) -> object:
        owner, module = function.__self__, getattr(function, "__module__", None)
        if function is hash:
            self.parts["hash seed"] = digest_json(hash("text"))
        self.portable &= function is not hash and function not in _LOCAL_BUILTINS
        # `from time import ...` would bypass the hooks.
        if module == "time" and function.__name__ != "sleep":
            self._attributes.add("time")
        if module is None and issubclass(type(owner), types.ModuleType):
            module = owner.__name__
        if module is None:
            return "builtin method", function.__qualname__, owner
        if is_users(module):  # The user's compiled code: unreadable, and without a version.
            raise _Opaque(function)
        return self._by_name(module, function.__qualname__)

    # Objects

    def _instance(self, value: Any) -> object:
        kind = type(value)
        # `observing` sees what a function does with these while it runs.
        if any(value is each for each in (sys.stdout, sys.stderr, os.environ)):
            self.portable = False
            return "surroundings"
        if issubclass(kind, Iterator):
            raise _Opaque(value)
        try:
            state = state_of(value)
        except RecursionError:
            raise
        except Exception as error:
            raise _Opaque(value) from error
        self.portable &= state.portable
        if type(state.value) is not GlobalName:
            return "instance", kind, state.value
        if is_users(state.value.module):
            raise _Opaque(value)
        return self._by_name(*state.value)


def identity_of(value: Any, digested: Digested | None = None) -> dict[str, str] | None:
    """The digests that identify `value`, or None if it cannot be identified."""
    with contextlib.suppress(Unidentifiable):
        return Walk(value, digested).parts
    return None


def results_in(memo: Any) -> list[object]:
    """The keys and results that an `lru_cache` holds. Only the garbage collector can list them."""
    held = [each for each in gc.get_referents(memo) if each is not vars(memo) and not isinstance(each, type)]
    if memo.cache_parameters()["maxsize"] is None:
        return held[:1]  # A dict of them.
    return held[: 2 * memo.cache_info().currsize]

"""Copies the values that functions can reach, to restore them in place after calls that must not count."""

import collections
import contextlib
import operator
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from functools import partial
from typing import Any

import numpy as np

from textfeed._base.identity.bytecode import uses_of
from textfeed._base.identity.names import ABSENT, CachedFunction, contents_of, has_users_code
from textfeed._base.identity.origins import is_users
from textfeed._base.identity.walk import Walk

Undo = Callable[[], object]
# Containers up to this length are compared after each call. Longer ones only after each task.
_SHORT = 32


def global_rngs() -> dict[str, tuple[bytes, Undo]]:
    """The state of each global RNG, and a call that restores it."""
    numpys = np.random.get_state(legacy=False)
    rngs: dict[str, tuple[bytes, Undo]] = {}
    rngs["NumPy"] = pickle.dumps(numpys), partial(np.random.set_state, numpys)
    # Once TensorFlow has a seed, it draws each operation's seed from a `random.Random`.
    eager = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    pythons: dict[str, Any] = {"random": random, "TensorFlow": getattr(eager, "_rng", None)}
    for name, rng in pythons.items():
        if state := rng and rng.getstate():
            rngs[name] = b"%d" % hash(state[1]), partial(rng.setstate, state)
    if hasattr(torch := sys.modules.get("torch"), "default_generator"):
        for rng in (torch.default_generator, *torch.cuda.default_generators):  # type: ignore[union-attr]
            tensor = rng.get_state()
            rngs[f"PyTorch on {rng.device}"] = tensor.numpy().tobytes(), partial(rng.set_state, tensor)
    return rngs


def undos_for(walks: Sequence[Walk]) -> list[Undo]:
    """Calls that restore the present values. They miss compiled classes' inner state, so check afterwards."""
    reached = [value for walk in walks for value in walk.reached]
    undos = [undo for value in _with_parts(reached) for undo in _undos(value)]
    undos += [partial(_reset_globals, names, _picked(names, used)) for names, used in _globals_of(reached)]
    return undos


def quick_check(walks: Sequence[Walk]) -> Callable[[], bool] | None:
    """A test, fast enough for every call, that the user's variables and short containers are unchanged."""
    own = [value for walk in walks for value in walk.reached_in_user_code]
    parts = list(_with_parts(own))
    cells = [each for each in parts if type(each) is types.CellType and contents_of(each) is not ABSENT]
    kinds = dict, list, set, collections.deque, bytearray
    short = [each for each in parts if issubclass(type(each), kinds) and len(each) <= _SHORT]
    classes = [each for each in parts if issubclass(type(each), type) and is_users(each.__module__)]
    containers: list[Any] = [*short, *map(vars, classes)]
    live = [*cells, *containers]
    then = [types.CellType(each.cell_contents) for each in cells] + [each.copy() for each in containers]
    getters: list[Callable[[], object]] = []
    getters += [partial(_picked, *each) for each in _globals_of(own)] if any(map(_assigns, own)) else []
    getters += [partial(_slots_of, each) for each in parts if _slots_of(each)]
    getters += [each.tobytes for each in parts if type(each) is np.ndarray and each.size <= _SHORT]
    if not getters:
        return partial(operator.eq, live, then) if live else None
    values = [get() for get in getters]
    return lambda: live == then and [get() for get in getters] == values


def _assigns(value: Any) -> bool:
    return has_users_code(value) and uses_of(value.__code__).assigns


def _globals_of(values: Iterable[Any]) -> Iterator[tuple[dict[str, Any], set[str]]]:
    """Each function's namespace and the globals that it names. Other threads may be using the rest."""
    for value in filter(has_users_code, values):
        yield value.__globals__, {route[0] for route in uses_of(value.__code__).globals}


def _picked(namespace: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: namespace.get(name, ABSENT) for name in names}


def _with_parts(values: Iterable[Any]) -> Iterable[Any]:
    parts = []
    for value in values:
        if not issubclass(type(value), types.ModuleType) or is_users(value.__name__):
            parts += [value, *(value.__closure__ or () if type(value) is types.FunctionType else ())]
            with contextlib.suppress(AttributeError):
                parts.append(object.__getattribute__(value, "__dict__"))
    return {id(part): part for part in parts}.values()


def _slots_of(value: Any) -> dict[str, Any]:
    if not hasattr(kind := type(value), "__slots__") or not is_users(kind.__module__):
        return {}
    members = (item for base in kind.__mro__ for item in vars(base).items())
    slots = [name for name, member in members if type(member) is types.MemberDescriptorType]
    return {name: getattr(value, name, ABSENT) for name in slots}


def _undos(value: Any) -> Iterator[Undo]:
    kind = type(value)
    if issubclass(kind, dict):
        yield partial(_refill_dict, value, dict(value.items()))
    elif issubclass(kind, set):
        yield partial(_refill_set, value, set(value))
    elif issubclass(kind, MutableSequence):
        yield partial(_refill_sequence, value, list(value))
    elif kind is types.CellType:
        yield partial(_reset, value, {"cell_contents": contents_of(value)})
    elif kind is CachedFunction and not value.cache_info().currsize:
        yield value.cache_clear
    elif issubclass(kind, type) and is_users(value.__module__):
        yield partial(_reset_class, value, dict(vars(value)))
    elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        yield partial(value.setstate, value.getstate())
    elif kind is np.ndarray and value.flags.writeable and not isinstance(value.base, np.memmap):
        yield partial(np.copyto, value, value.copy())
    elif issubclass(kind, np.random.BitGenerator):
        yield partial(setattr, value, "state", value.state)
    elif kind is np.random.RandomState or (kind.__module__, kind.__name__) == ("torch._C", "Generator"):
        yield partial(value.set_state, value.get_state())
    if slots := _slots_of(value):
        yield partial(_reset, value, slots)


def _reset_globals(namespace: dict[str, Any], values: dict[str, Any]) -> None:
    for name, value in values.items():
        namespace.pop(name, None) if value is ABSENT else namespace.update({name: value})


def _refill_dict(value: dict[Any, Any], items: dict[Any, Any]) -> None:
    for key in value.keys() - items.keys():
        del value[key]
    if list(value) != list(items):  # Clear only to fix the order: it may be a module's dict, in use.
        value.clear()
    for key, item in items.items():
        if value.get(key, ABSENT) is not item:
            value[key] = item


def _refill_set(value: set[Any], items: set[Any]) -> None:
    value -= value - items
    value |= items


def _refill_sequence(value: MutableSequence[Any], items: list[Any]) -> None:
    if len(value) != len(items) or not all(map(operator.is_, value, items)):
        MutableSequence.clear(value)
        value.extend(items)


def _reset(value: Any, attributes: dict[str, Any]) -> None:
    for name, item in attributes.items():
        with contextlib.suppress(AttributeError, ValueError):
            object.__delattr__(value, name) if item is ABSENT else object.__setattr__(value, name, item)


def _reset_class(value: type, members: dict[str, Any]) -> None:
    for name in vars(value).keys() - members.keys():
        type.__delattr__(value, name)
    for name, member in members.items():
        if vars(value).get(name, ABSENT) is not member:
            type.__setattr__(value, name, member)

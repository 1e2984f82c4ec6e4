"""Puts objects back as they were, in place, after calls that must leave no trace."""

import contextlib
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from functools import partial
from operator import is_
from typing import Any

import numpy as np

from textfeed.identity.names import ABSENT, CachedFunction, contents_of, has_users_code
from textfeed.identity.origins import is_users

Undo = Callable[[], object]


def global_rngs() -> dict[str, tuple[bytes, Undo]]:
    """The state of each shared generator, and a call that goes back to it."""
    state = random.getstate()
    rngs: dict[str, tuple[bytes, Undo]] = {
        "random": (b"%d" % hash(state[1]), partial(random.setstate, state))
    }
    numpys = np.random.get_state(legacy=False)
    rngs["NumPy"] = pickle.dumps(numpys), partial(np.random.set_state, numpys)
    if hasattr(torch := sys.modules.get("torch"), "default_generator"):
        for rng in (torch.default_generator, *torch.cuda.default_generators):  # type: ignore[union-attr]
            tensor = rng.get_state()
            rngs[f"PyTorch on {rng.device}"] = tensor.numpy().tobytes(), partial(rng.set_state, tensor)
    return rngs


def undos_for(values: Iterable[Any]) -> list[Undo]:
    """They miss what compiled classes keep to themselves, so the caller checks the outcome."""
    distinct = {id(part): part for value in values for part in _with_namespaces(value)}
    return [undo for value in distinct.values() for undo in _undos(value)]


def _with_namespaces(value: Any) -> Iterator[Any]:
    kind = type(value)
    if issubclass(kind, types.ModuleType) and not is_users(value.__name__):
        return
    yield value
    if has_users_code(value):
        yield value.__globals__
    if kind is types.FunctionType:
        yield from value.__closure__ or ()
    with contextlib.suppress(AttributeError):
        yield object.__getattribute__(value, "__dict__")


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
    elif kind is np.ndarray and value.flags.writeable:
        yield partial(np.copyto, value, value.copy())
    elif issubclass(kind, np.random.BitGenerator):
        yield partial(setattr, value, "state", value.state)
    elif kind is np.random.RandomState:
        yield partial(value.set_state, value.get_state(legacy=False))
    if is_users(kind.__module__):
        members = (item for base in kind.__mro__ for item in vars(base).items())
        slots = [name for name, member in members if type(member) is types.MemberDescriptorType]
        yield partial(_reset, value, {name: getattr(value, name, ABSENT) for name in slots})


def _refill_dict(value: dict[Any, Any], items: dict[Any, Any]) -> None:
    for key in value.keys() - items.keys():
        del value[key]
    if list(value) != list(items):  # Else it is left whole: it may be a module's, and in use.
        value.clear()
    for key, item in items.items():
        if value.get(key, ABSENT) is not item:
            value[key] = item


def _refill_set(value: set[Any], items: set[Any]) -> None:
    value -= value - items
    value |= items


def _refill_sequence(value: MutableSequence[Any], items: list[Any]) -> None:
    if len(value) != len(items) or not all(map(is_, value, items)):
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

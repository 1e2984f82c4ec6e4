"""Digests of Python data, cycles included. Equal data gives equal digests in every process."""

import abc
import contextlib
import marshal
from collections.abc import Iterable
from itertools import chain
from typing import Any

from textfeed._base.identity.digests import digest_bytes

_ATOMS = frozenset({str, bytes, int, float, complex, bool, type(None), type(...)})
_ORDERED = frozenset({tuple, list, dict})
_PLAIN_DEPTH = 3
_PLAIN_NESTED_ITEMS = 20_000_000
_LARGE = 1000

# A cache for large containers of atoms (numbers, strings and the like): from id to (container, copy, digest).
# Comparing a container with its copy is far faster than digesting it again.
Digested = dict[int, tuple[object, object, str]]


class Digester(abc.ABC):
    """Digests built-in data, and asks `describe` to put anything else in terms of such data."""

    def __init__(self, digested: Digested) -> None:
        # Holding each object keeps its id from being used again. The digest is None while we are inside it.
        self._seen: dict[int, tuple[object, str | None]] = {}
        self._labels: dict[int, int] = {}  # Numbers for sentinels, and for objects that a cycle returns to.
        self._digested = digested

    @abc.abstractmethod
    def describe(self, value: Any) -> object: ...

    @abc.abstractmethod
    def visit(self, values: list[Any]) -> None:
        """Called with every object that is reached, apart from atoms."""

    def digest(self, value: Any) -> str:
        if type(value) in _ATOMS:
            return _digest_plain(value)
        key = id(value)
        if key in self._seen:
            return self._seen[key][1] or f"back to {self._label(value)}"
        self._seen[key] = value, None
        self.visit([value])
        digest = self._digest_new(value)
        if key in self._labels:
            digest = _digest_plain((digest, self._labels[key]))
        self._seen[key] = value, digest
        return digest

    def _digest_new(self, value: Any) -> str:
        kind = type(value)
        if kind is object:  # A sentinel has no content, but it differs from every other.
            return f"sentinel {self._label(value)}"
        if kind not in (*_ORDERED, set, frozenset):
            return _digest_plain(self.digest(self.describe(value)), "object")
        earlier, copy, digest = self._digested.get(id(value), (None, None, ""))
        if earlier is value and _is_same(copy, value):
            return digest
        digest = self._digest_container(value)
        if len(value) > _LARGE and set(map(type, _members(value))) <= _ATOMS:
            self._digested[id(value)] = value, _copy_of(value), digest
        return digest

    def _digest_container(self, value: Any) -> str:
        kind = type(value)
        if kind in (set, frozenset):
            is_sortable = set(map(type, value)) in ({str}, {int})
            items = sorted(value if is_sortable else map(self._digest_member, value))
            return _digest_plain((items, is_sortable), kind.__name__)
        if self._is_plain(value):
            return _digest_plain(value)
        return _digest_plain([self.digest(item) for item in _members(value)], kind.__name__)

    def _label(self, value: object) -> int:
        return self._labels.setdefault(id(value), len(self._labels))

    def _digest_member(self, member: object) -> str:
        """A set's order is arbitrary, so the labels given inside one member must not affect the next."""
        seen, labels = len(self._seen), len(self._labels)
        digest = self.digest(member)
        if len(self._labels) > labels:
            while len(self._seen) > seen:
                self._seen.popitem()
            while len(self._labels) > labels:
                self._labels.popitem()
        return digest

    def _is_plain(self, container: Any) -> bool:
        """Whether there are only atoms a few levels down, so that no Python loop need visit them."""
        containers = [container]
        for _ in range(_PLAIN_DEPTH):
            values = [each.values() for each in containers if type(each) is dict]
            items = list(chain.from_iterable(containers + values))
            kinds = set(map(type, items)) - _ATOMS
            if not kinds <= _ORDERED:
                return False
            if not kinds:
                return True
            containers = [item for item in items if type(item) in _ORDERED]
            self.visit(containers)
            if sum(map(len, containers)) > _PLAIN_NESTED_ITEMS:
                return False
        return False


def _members(container: Any) -> Iterable[Any]:
    return chain(container, container.values()) if type(container) is dict else container


def _copy_of(container: Any) -> object:
    """A dict is copied as two lists, which compare several times as fast."""
    return (
        (list(container), list(container.values())) if type(container) is dict else type(container)(container)
    )


def _is_same(copy: Any, value: Any) -> bool:
    with contextlib.suppress(Exception):  # A new member, such as an array, may fail to compare.
        return bool(copy == (_copy_of(value) if type(value) is dict else value))
    return False


def _digest_plain(value: Any, tag: str = "") -> str:
    # marshal's later versions also record which objects are shared or interned, which varies by run.
    return digest_bytes(marshal.dumps((tag, value), 2))

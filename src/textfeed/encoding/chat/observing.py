"""Watches what a template does with placeholders, to learn which real texts it would treat in the same way.

A placeholder stands for any text that is not empty, has no white space at either end, and holds none of the
strings that the template searches for. Those strings are called needles. If the template does anything else
that could tell two such texts apart, the placeholders prove nothing.

A stand-in is a dict that stands for any object that is not empty. The template may only pass it to `tojson`.
A made-up number stands for any finite one of its type but zero. The template may test its type and print it.
"""

from __future__ import annotations

import functools
import json
import operator
import re
import secrets
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from jinja2 import Undefined, nodes
from jinja2.runtime import Macro
from jinja2.visitor import NodeTransformer

from textfeed.encoding.chat.messages import Message
from textfeed.encoding.chat.template import CONTAINER_MAKERS, ChatTemplate, Environment, to_json
from textfeed.errors import DataError

# `repr` and JSON escape the ends, but not the random digits, so a placeholder that was escaped is noticed.
# With a last digit of 0, it would then pass for a made-up number.
_DIGITS = f"{secrets.randbelow(9 * 10**14) + 10**14}1"
PLACEHOLDER = re.compile(f"\ue000{_DIGITS}([0-9]+)\ue001")
_HEAD = _DIGITS[:11]  # With four more digits and a half, a float still holds it exactly.
NUMBER = re.compile(rf"(?<!\ue000){_HEAD}([0-9]{{4}})(?:0|\.5)")
SLOT = re.compile(f"{_HEAD}[0-9]+")  # The digits of either.
STAND_IN = "\ue003"  # A key that each stand-in has.
AS_JSON = "\ue002"  # While it is watched, `tojson` writes this after each placeholder.

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "lt": operator.lt,
    "gteq": operator.ge,
    "lteq": operator.le,
    "in": lambda item, whole: item in whole,
    "notin": lambda item, whole: item not in whole,
}
_EQUALITIES = {"eq", "equalto", "==", "ne", "!="}
_TYPE_TESTS = {"defined", "undefined", "none", "string", "mapping", "iterable", "sequence", "callable"}
_TYPE_TESTS |= {"number", "integer", "float", "boolean", "true", "false", "sameas"}
# These pass a container's items on, or hand them to other filters and tests, which are watched.
_ITEM_FILTERS = {"length", "count", "list", "first", "last", "reverse", "items", "join", "map"}
_ITEM_FILTERS |= {"select", "reject", "selectattr", "rejectattr"}
_SEARCHES = {"split", "rsplit", "partition", "rpartition", "startswith", "endswith", "replace", "count"}
_SEARCHES |= {"removeprefix", "removesuffix"}
_ESCAPED = set("<>&'\"")


def placeholder(number: int) -> str:
    return f"\ue000{_DIGITS}{number}\ue001"


def made_up_number(number: int, like: float) -> float:
    digits = int(_HEAD) * 10_000 + number
    return digits + 0.5 if type(like) is float else digits * 10


class Observed(NamedTuple):
    needles: set[str]
    are_json: list[bool]  # For each placeholder in the rendering, whether it went through `tojson`.


class _Unknowable(Exception):
    """The result may depend on the text that a placeholder stands for."""


def _holds(value: Any) -> bool:
    """Whether a placeholder or a made-up number may be in it."""
    if isinstance(value, str | int | float):
        return _HEAD in str(value)
    if isinstance(value, dict | list | tuple):
        return any(map(_holds, value.items() if isinstance(value, dict) else value))
    return not isinstance(value, range | Undefined | None)


def _refuse(*values: Any) -> None:
    if _holds(values):
        raise _Unknowable


def _refuse_numbers(*values: Any) -> None:
    _refuse(*(value for value in values if isinstance(value, int | float)))


def _refuse_stand_in(value: Any) -> None:
    if isinstance(value, dict) and STAND_IN in value:
        raise _Unknowable


def _noting_json(text: str) -> str:
    if "\ue001" + AS_JSON in text:  # It was escaped twice.
        raise _Unknowable
    return PLACEHOLDER.sub(rf"\g<0>{AS_JSON}", text)


def _watched_json(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    _refuse(indent, separators)
    text = to_json(value, ensure_ascii, indent, separators, sort_keys)
    if sort_keys:
        json.loads(to_json(value), object_hook=lambda each: _refuse(*each))
    return _noting_json(text)


def _pieces(text: str) -> list[str]:
    """The text around the placeholders."""
    pieces: list[str] = PLACEHOLDER.split(text)[::2]
    _refuse(pieces)
    return pieces


class _Rewriter(NodeTransformer):  # type: ignore[misc]
    """Sends the operands of Jinja's operators through filters, since the sandbox has no hooks for them."""

    def generic_visit(self, node: nodes.Node) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.Compare) and len(node.ops) == 1:
            left, (right,) = node.expr, node.ops
            if isinstance(left, nodes.Filter) and left.name == "length" and right.expr == nodes.Const(0):
                left.name = "length beside zero"
            return _through("compared", left, nodes.Const(right.op), right.expr)
        if isinstance(node, nodes.Compare):
            for each in (node, *node.ops):
                each.expr = _through("without placeholder", each.expr)
        elif isinstance(node, nodes.Mod):
            node.left, node.right = (
                _through("without placeholder", each) for each in (node.left, node.right)
            )
        elif isinstance(node, nodes.BinExpr) and not isinstance(node, nodes.And | nodes.Or):
            node.left, node.right = _through("operand", node.left), _through("operand", node.right)
        elif isinstance(node, nodes.Neg | nodes.Pos):
            node.node = _through("operand", node.node)
        elif isinstance(node, nodes.Pair):
            node.key = _through("without placeholder", node.key)
        elif isinstance(node, nodes.Slice):
            node.start, node.stop, node.step = (
                each and _through("operand", each) for each in (node.start, node.stop, node.step)
            )
        elif isinstance(node, nodes.For):
            node.iter = _through("taken apart", node.iter)
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice):
            node.node = _through("taken apart", node.node)
        return node


def _through(name: str, value: nodes.Node, *arguments: nodes.Node) -> nodes.Node:
    return nodes.Filter(value, name, list(arguments), [], None, None, lineno=value.lineno)


class _Observer(Environment):
    """A second compilation of one template, in which every operation on a string is watched."""

    filters: dict[str, Any]
    tests: dict[str, Any]

    def __init__(self, source: str) -> None:
        super().__init__(optimized=False)
        self._needles: set[str] = set()
        self._lock = threading.Lock()
        self.filters = {name: _watched(name, each, self._filter) for name, each in self.filters.items()}
        self.tests = {name: _watched(name, each, self._test) for name, each in self.tests.items()}
        self.filters |= {
            "tojson": _watched_json,
            "operand": self._operand,
            "compared": self._compared,
            "length beside zero": len,
            "without placeholder": lambda value: _refuse(value) or value,  # type: ignore[func-returns-value]
            "taken apart": self._taken_apart,
        }
        self._may_escape = self.parse(source).find(nodes.ScopedEvalContextModifier) is not None
        self._program = self.from_string(_Rewriter().visit(self.parse(source)).set_environment(self))

    def observe(self, template: ChatTemplate, messages: list[Message], *, prompt: bool) -> Observed | None:
        with self._lock:
            self._needles = set(_ESCAPED) if self._may_escape else set()
            try:
                text = template.run_by(self._program).render(messages, prompt=prompt)
                pieces = _pieces(NUMBER.sub("0", text))
            except (DataError, _Unknowable):
                return None
            return Observed(self._needles, [piece.startswith(AS_JSON) for piece in pieces[1:]])

    def _search(self, text: str, needle: Any) -> None:
        if not _holds(text):
            _refuse(needle)
            return
        if AS_JSON in text:
            raise _Unknowable
        if not isinstance(needle, str) or _holds(needle) or not needle.strip("0123456789\ue000\ue001"):
            raise _Unknowable
        # A match must not be able to run from the text around a placeholder into it.
        pieces = _pieces(text)
        for cut in range(1, len(needle)):
            head, tail = needle[:cut], needle[cut:]
            if any(piece.endswith(head) for piece in pieces[:-1]) and not tail[0].isspace():
                raise _Unknowable
            if any(piece.startswith(tail) for piece in pieces[1:]) and not head[-1].isspace():
                raise _Unknowable
        if any(piece in needle[1:-1] for piece in pieces[1:-1]):
            raise _Unknowable
        self._needles.add(needle)

    def _equality(self, one: Any, other: Any) -> None:
        if isinstance(one, str) and isinstance(other, str):
            if one and other:
                self._search(*sorted((one, other), key=_holds, reverse=True))
        elif isinstance(one, int | float) and isinstance(other, int | float):
            _refuse_numbers(one, other)
        elif isinstance(one, dict | list | tuple) and type(one) is type(other) and one and other:
            _refuse(one, other)

    def _compared(self, left: Any, name: str, right: Any) -> Any:
        if name in _EQUALITIES:
            self._equality(left, right)
        elif name not in ("in", "notin"):
            _refuse(left, right)
        elif isinstance(right, str):
            self._search(right, left)
        elif isinstance(right, dict | list | tuple):
            for item in self._taken_apart(right):
                self._equality(left, item)
        else:
            _refuse(left, right)
        return _COMPARISONS[name](left, right)

    def _operand(self, value: Any) -> Any:
        _refuse_numbers(value)
        if hasattr(value, "__html__"):  # A string that is marked as safe escapes what is added to it.
            self._needles |= _ESCAPED
        return value

    def _look_up(self, value: Any, key: Any) -> None:
        _refuse(key)
        _refuse_numbers(value)
        _refuse_stand_in(value)
        if isinstance(value, dict):
            for each in filter(_holds, value):
                self._equality(each, key)

    def _taken_apart(self, value: Any) -> Any:
        if isinstance(value, str):
            _refuse(value)
        _refuse_stand_in(value)
        return value

    def _method(self, text: str, name: str, arguments: list[Any]) -> None:
        first = arguments[0] if arguments else None
        _refuse_numbers(*arguments)
        if name in ("strip", "lstrip", "rstrip"):
            for character in "".join((first or "").split()):
                self._search(text, character)
        elif name in _SEARCHES and (len(arguments) == 1 or name in ("split", "rsplit", "replace")):
            for needle in first if isinstance(first, tuple) else [first]:
                self._search(text, needle)
        elif name == "join":
            self._taken_apart(first)
        else:
            _refuse(text, arguments)

    def _filter(self, name: str, value: Any, arguments: list[Any]) -> None:
        if name in ("default", "d") or (isinstance(value, str | int | float) and name in ("string", "safe")):
            return
        _refuse_stand_in(value)
        if isinstance(value, str) and name in ("trim", "replace"):
            self._method(value, "strip" if name == "trim" else name, arguments)
        elif isinstance(value, dict) and name == "dictsort" and not arguments:  # It compares only the keys.
            _refuse(*value)
        elif isinstance(value, str) or name not in _ITEM_FILTERS:
            _refuse(value, arguments)

    def _test(self, name: str, value: Any, arguments: list[Any]) -> None:
        if name in _EQUALITIES or name == "in":
            self._compared(value, "in" if name == "in" else "eq", *arguments)
        elif name == "sameas" and not isinstance(arguments[0], bool | None):
            _refuse_numbers(value, *arguments)
        elif name not in _TYPE_TESTS:
            _refuse(value, arguments)

    def call(self, context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        # Jinja passes its own variables under these names.
        given = {name: each for name, each in named.items() if name not in ("_loop_vars", "_block_vars")}
        owner = getattr(function, "__self__", None)
        _refuse(*given)
        if isinstance(owner, str) and not given:
            self._method(self._operand(owner), function.__name__, list(arguments))
        elif isinstance(owner, dict):
            self._look_up(owner, next(iter(arguments), None))
        elif function in CONTAINER_MAKERS.values():
            for pairs in arguments:
                _refuse_stand_in(pairs)
                _refuse(list(pairs) if isinstance(pairs, dict) else pairs)
        elif not isinstance(function, Macro):
            _refuse(owner, arguments, given)
        return super().call(context, function, *arguments, **named)

    def getattr(self, value: Any, name: str) -> Any:
        self._look_up(value, None if hasattr(dict, name) else name)
        if name.startswith("format"):  # The sandbox wraps these methods, which hides their string.
            self._taken_apart(value)
        return super().getattr(value, name)

    def getitem(self, value: Any, key: Any) -> Any:
        self._look_up(value, key)
        if not isinstance(key, str) or key.startswith("format"):
            self._taken_apart(value)
        return super().getitem(value, key)


_observer_of = functools.lru_cache(4)(_Observer)


def observed(template: ChatTemplate, messages: list[Message], *, prompt: bool) -> Observed | None:
    """None if the rendering of these messages says nothing about other texts."""
    return _observer_of(template.source).observe(template, messages, prompt=prompt)


def _watched(name: str, function: Any, watch: Callable[[str, Any, list[Any]], None]) -> Any:
    own = int(hasattr(function, "jinja_pass_arg"))  # Jinja's context then comes before the value.

    @functools.wraps(function)
    def watched(*arguments: Any, **named: Any) -> Any:
        watch(name, arguments[own], [*arguments[own + 1 :], *named.values()])
        return function(*arguments, **named)

    return watched

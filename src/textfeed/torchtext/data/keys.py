"""Calls a `sort_key` or a `filter_pred` for all examples, mostly without making any.

Nearly all of them look only at lengths and labels. Such a function is called once for each combination,
on a stand-in that refuses to show anything else. If it asks for more, it gets the real examples.
"""

from __future__ import annotations

import contextlib
import itertools
import types
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from textfeed._base.identity.bytecode import uses_of
from textfeed._base.identity.idioms import reached
from textfeed._base.kernels import I64
from textfeed.torchtext.data.sheet import Examples, Sheet
from textfeed.torchtext.data.utils import interleave_keys

Key = Callable[[Any], Any]
Ranks = NDArray[np.integer[Any]]

_PURE = (abs, all, any, bool, float, getattr, int, len, max, min, round, sum, tuple, vars, interleave_keys)
_CONSTANTS = (bool, int, float, str, type(None))
_DEEPEST_CALL = 4


class _NeedsMore(BaseException):
    """Not an Exception, which the user's function might catch."""


def _refuse(*_: Any) -> NoReturn:
    raise _NeedsMore


class _Sealed:
    __eq__ = __ne__ = __hash__ = __repr__ = __setattr__ = __delattr__ = __getattr__ = _refuse
    __iter__ = __getitem__ = __contains__ = __len__ = _refuse
    __class__ = property(_refuse)  # For isinstance.


def _is_pure(value: Any, depth: int = 0) -> bool:
    """Whether it is a constant, or a function that can neither be random nor keep state."""
    if type(value) is tuple:
        return all(type(each) in _CONSTANTS for each in value)
    if type(value) is not types.FunctionType or value in _PURE:
        return type(value) in _CONSTANTS or any(value is each for each in _PURE)
    uses = uses_of(value.__code__)
    if uses.assigns or uses.imports or depth > _DEEPEST_CALL:
        return False
    return all(_is_pure(each, depth + 1) for each in reached(value))


def results_of(function: Key, sheet: Sheet, rows: I64) -> tuple[list[Any], I64]:
    """Some results, and for each row the place of its own among them."""
    if len(rows) and sheet.is_plain and type(function) is types.FunctionType and _is_pure(function):
        with contextlib.suppress(_NeedsMore, Exception):  # A real fault shows again below.
            return _by_kind(function, sheet, rows)
    return list(map(function, Examples.of(sheet, rows))), np.arange(len(rows))


class _Probe:
    """Shows a function one row's lengths and single values, and notes which of them it has asked for."""

    def __init__(self, sheet: Sheet, rows: I64) -> None:
        self._sheet, self._rows = sheet, rows
        self.asked: dict[str, Any] = {}
        self.row = 0
        names = sheet.attribute_names()
        self._lists = {name: _sealed(__len__=lambda _, name=name: self._length(name)) for name in names}
        all_have_them = all(map(sheet.is_stored, names))
        as_dict = _sealed(
            __getitem__=lambda _, name: self._value(name, None),
            __iter__=lambda _: iter(names) if all_have_them else _refuse(),
        )
        attributes = {name: property(partial(self._value, name)) for name in names}
        self.stand_in = _sealed(**attributes, __dict__=property(lambda _: as_dict))

    def _number(self, name: str) -> int:
        if name not in self.asked:
            column = self._sheet.column(name)
            numbers = column.rows.lengths if column.is_list else column.rows.values
            self.asked[name] = numbers if self._rows is self._sheet.all_rows else numbers.take(self._rows)
        return int(self.asked[name][self.row])

    def _length(self, name: str) -> int:
        return self._number(name) if self._sheet.column(name).is_list else _refuse()

    def _value(self, name: str, stand_in: object) -> Any:
        column = self._sheet.column(name) if self._sheet.is_stored(name) else _refuse()
        return self._lists[name] if column.is_list else column.words.objects[self._number(name)]


def _sealed(**members: Any) -> Any:
    return type("StandIn", (_Sealed,), members)()


def _by_kind(function: Key, sheet: Sheet, rows: I64) -> tuple[list[Any], I64]:
    """Rows are of one kind if they agree in all that the function has asked for."""
    probe, known = _Probe(sheet, rows), set[str]()
    firsts, kinds = np.zeros(1, np.int64), np.zeros(len(rows), np.int64)
    while True:
        results = []
        for probe.row in firsts.tolist():
            results.append(function(probe.stand_in))
        if probe.asked.keys() == known:
            return (results, kinds) if all(map(_is_plain, results)) else _refuse()
        for name in probe.asked.keys() - known:
            known.add(name)
            kinds *= int(probe.asked[name].max()) + 1
            kinds += probe.asked[name]
            firsts, kinds = _distinct(kinds)


def _distinct(numbers: I64) -> tuple[I64, I64]:
    """A place of each distinct number, and for each place which of them it holds."""
    if (span := int(numbers.max()) + 1) > len(numbers):
        return np.unique(numbers, return_index=True, return_inverse=True)[1:]
    places = np.full(span, -1)
    places[numbers] = np.arange(len(numbers))
    return places[places >= 0], (np.cumsum(places >= 0) - 1).take(numbers)


def _narrowed(numbers: Ranks) -> Ranks:
    """NumPy sorts 16 bits by radix."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)


def _is_plain(result: Any) -> bool:
    return all(map(_is_plain, result)) if type(result) in (tuple, list) else type(result) in _CONSTANTS


def ranks_of(key: Key, sheet: Sheet, rows: I64) -> Ranks:
    """Small numbers that compare as the rows' keys do."""
    results, kinds = results_of(key, sheet, rows)
    order = sorted(range(len(results)), key=results.__getitem__)
    rises = [bool(results[low] < results[high]) for low, high in itertools.pairwise(order)]
    ranks = np.zeros(len(results), np.int64)
    ranks[order[1:]] = np.cumsum(rises)
    return _narrowed(ranks).take(kinds)


def stable_order(*ranks: Ranks) -> I64:
    """By the first ranks, then by the next."""
    return np.lexsort([_narrowed(each) for each in reversed(ranks)])

"""Evaluates a `sort_key` or a `filter_pred` for all examples, usually without making any.

Nearly all such functions look only at lengths and labels. So a pure function is called once for each distinct
combination of those, on a proxy that exposes nothing else. If it asks for more, it gets the real examples.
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
    """The proxy was asked for more than it has. Not an Exception, which a user's function might catch."""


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
    """A list of results, and for each row the index of its result in that list."""
    if len(rows) and sheet.is_plain and type(function) is types.FunctionType and _is_pure(function):
        with contextlib.suppress(_NeedsMore, Exception):  # A real error is raised again below.
            return _by_group(function, sheet, rows)
    return list(map(function, Examples.of(sheet, rows))), np.arange(len(rows))


class _Probe:
    """A proxy for one row's lengths and single values. `asked` records the attributes that were read."""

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
        self.proxy = _sealed(**attributes, __dict__=property(lambda _: as_dict))

    def _number(self, name: str) -> int:
        if name not in self.asked:
            column = self._sheet.column(name)
            numbers = column.rows.lengths if column.is_list else column.rows.values
            self.asked[name] = numbers if self._rows is self._sheet.all_rows else numbers.take(self._rows)
        return int(self.asked[name][self.row])

    def _length(self, name: str) -> int:
        return self._number(name) if self._sheet.column(name).is_list else _refuse()

    def _value(self, name: str, proxy: object) -> Any:
        column = self._sheet.column(name) if self._sheet.is_stored(name) else _refuse()
        return self._lists[name] if column.is_list else column.words.objects[self._number(name)]


def _sealed(**members: Any) -> Any:
    return type("Proxy", (_Sealed,), members)()


def _by_group(function: Key, sheet: Sheet, rows: I64) -> tuple[list[Any], I64]:
    """Call `function` once for each group of rows that agree in every attribute that it reads.

    All rows start in one group. Whenever a call reads a new attribute, the groups are split by it.
    """
    probe, known = _Probe(sheet, rows), set[str]()
    firsts, groups = np.zeros(1, np.int64), np.zeros(len(rows), np.int64)
    while True:
        results = []
        for probe.row in firsts.tolist():
            results.append(function(probe.proxy))
        if probe.asked.keys() == known:
            return (results, groups) if all(map(_is_plain, results)) else _refuse()
        for name in probe.asked.keys() - known:
            known.add(name)
            groups *= int(probe.asked[name].max()) + 1
            groups += probe.asked[name]
            firsts, groups = _distinct(groups)


def _distinct(numbers: I64) -> tuple[I64, I64]:
    """An index at which each distinct number occurs, and for each element which of those it equals."""
    if (span := int(numbers.max()) + 1) > len(numbers):
        return np.unique(numbers, return_index=True, return_inverse=True)[1:]
    indices = np.full(span, -1)
    indices[numbers] = np.arange(len(numbers))
    return indices[indices >= 0], (np.cumsum(indices >= 0) - 1).take(numbers)


def _narrowed(numbers: Ranks) -> Ranks:
    """In the smallest integer type, since NumPy uses a radix sort for up to 16 bits."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)


def _is_plain(result: Any) -> bool:
    return all(map(_is_plain, result)) if type(result) in (tuple, list) else type(result) in _CONSTANTS


def ranks_of(key: Key, sheet: Sheet, rows: I64) -> Ranks:
    """Small integers that compare as the rows' keys do."""
    results, groups = results_of(key, sheet, rows)
    order = sorted(range(len(results)), key=results.__getitem__)
    rises = [bool(results[low] < results[high]) for low, high in itertools.pairwise(order)]
    ranks = np.zeros(len(results), np.int64)
    ranks[order[1:]] = np.cumsum(rises)
    return _narrowed(ranks).take(groups)


def stable_order(*ranks: Ranks) -> I64:
    """A stable argsort by the first array, with ties broken by the next."""
    return np.lexsort([_narrowed(each) for each in reversed(ranks)])

"""Tokenizes with functions that keep state: each text once, row after row, as a plain loop would."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from textfeed.encoding.columns import number_column
from textfeed.errors import RowError
from textfeed.identity.user_code import UserCode
from textfeed.json_values import python_values
from textfeed.ragged import Ragged, join_lists, offsets_from

if TYPE_CHECKING:
    from textfeed.observing.watch import Watch

_Column = tuple[UserCode, pa.Array]
_Call = tuple[UserCode, str]


def calls_in(columns: Iterable[_Column]) -> list[_Call]:
    by_column = ([(code, cell) for cell in python_values(cells)] for code, cells in columns)
    return [call for row in zip(*by_column, strict=True) for call in row if type(call[1]) is str]


class RowByRow:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.forget()

    def forget(self) -> None:
        """A new chunk begins. Within one, rows that come again get the words that they got before."""
        self._made: list[tuple[_Call, list[str]]] = []

    def words(self, columns: Mapping[str, _Column]) -> dict[str, pa.Array]:
        """Each column as lists of tokens."""
        for name, (_, cells) in columns.items():
            try:
                number_column(cells, _nothing_for, _nothing_for)
            except RowError as error:
                raise type(error)(error.row, f"column {name!r}: {error.cause}") from None
        results = iter(self._watch.run(lambda: self._results(calls_in(columns.values()))))
        rows = zip(*(python_values(cells) for _, cells in columns.values()), strict=True)
        tokens = [next(results) if type(cell) is str else cell for row in rows for cell in row]
        return {name: _lists(tokens[place :: len(columns)]) for place, name in enumerate(columns)}

    def _results(self, calls: list[_Call]) -> list[list[str]]:
        earlier = defaultdict(list)
        for call, words in reversed(self._made):
            earlier[call].append(words)
        results = []
        for call in calls:
            if not earlier or not earlier[call]:
                self._made.append((call, self._watch.result(*call)))
                results.append(self._made[-1][1])
            else:
                results.append(earlier[call].pop())
        return results


def _nothing_for(strings: Ragged) -> Ragged:
    return Ragged(np.zeros(len(strings) + 1, np.int64), np.empty(0, np.int32))


def _lists(rows: list[Any]) -> pa.Array:
    offsets = offsets_from(np.fromiter(map(len, rows), np.int64, len(rows)))
    return join_lists(offsets, Ragged.of_strings(itertools.chain.from_iterable(rows)).as_strings())

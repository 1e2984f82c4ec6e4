"""Calls tokenizer functions that keep state as a plain loop would: once for each text, in row order."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.user_code import Call, UserCode
from textfeed._base.json_values import python_values
from textfeed._base.ragged import Ragged
from textfeed.encoding.word_cache.columns import number_column
from textfeed.encoding.word_cache.pipelines import marked_words, token_lists
from textfeed.errors import RowError

if TYPE_CHECKING:
    from textfeed._base.observing.watch import Watch

_Column = tuple[UserCode, pa.Array]


@contextlib.contextmanager
def naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise error.restated(prefix=f"column {name!r}: ") from None


def calls_in(columns: Iterable[_Column]) -> list[Call]:
    return [call for call in _cells(columns) if type(call[1]) is str]


def _cells(columns: Iterable[_Column]) -> Iterator[Call]:
    """Each cell with its function, row by row."""
    by_column = (zip(itertools.repeat(code), python_values(cells)) for code, cells in columns)
    return itertools.chain.from_iterable(zip(*by_column, strict=True))


class RowByRow:
    """Tokenizes one chunk after another.

    While `skip_bad_rows` searches a chunk for bad rows, the same rows come several times. They then get the
    words of the first time, so that the function is still called only once for each.
    """

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.forget()

    def forget(self) -> None:
        """Begin a new chunk."""
        self._first: tuple[Mapping[str, _Column], list[bytes]] | None = None
        self._known: dict[Call, list[bytes]] = defaultdict(list)

    def words(self, columns: Mapping[str, _Column]) -> dict[str, pa.Array]:
        """Each column as lists of tokens. Bad cells are refused first, before any function is called."""
        for name, (_, cells) in columns.items():
            with naming_column(name):
                number_column(cells, _nothing_for, _nothing_for)
        result = self._replaying(*self._first) if self._first else self._watch.result
        rows = self._watch.run(
            lambda: [
                result(code, cell) if type(cell) is str else marked_words(list, cell)
                for code, cell in _cells(columns.values())
            ]
        )
        self._first = self._first or (columns, rows)
        return {name: token_lists(rows[place :: len(columns)]) for place, name in enumerate(columns)}

    def _replaying(
        self, columns: Mapping[str, _Column], rows: list[bytes]
    ) -> Callable[[UserCode, str], bytes]:
        """Gives a text's nth occurrence the words that its nth occurrence got before, if there was one."""
        if not self._known:
            for (code, cell), words in zip(_cells(columns.values()), rows, strict=True):
                self._known[code, cell if type(cell) is str else None].append(words)
        met: Counter[Call] = Counter()

        def result(*call: Any) -> bytes:
            met[call] += 1
            if len(known := self._known[call]) < met[call]:
                known.append(self._watch.result(*call))
            return known[met[call] - 1]

        return result


def _nothing_for(strings: Ragged) -> Ragged:
    return Ragged(np.zeros(len(strings) + 1, np.int64), np.empty(0, np.int32))

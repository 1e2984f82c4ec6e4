"""One attribute of all examples, dictionary-encoded: rows of indices into a list of words."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding import Vocab
from textfeed.encoding.strings.hash_table import StringTable

# Small enough that the lists of a block are freed before they trigger a garbage collection.
_ROWS_AT_A_TIME = 256


class Words:
    """A column's dictionary: distinct strings in one buffer, or any Python values. Decoded on first use."""

    def __init__(self, given: Ragged | list[Any]) -> None:
        self._given = given
        self._learned: tuple[Vocab, list[Ragged]] | None = None
        self._decoded = 0

    @classmethod
    def of_learned(cls, ranking: Vocab, counted: list[Ragged]) -> Words:
        """The strings of a vocabulary that the core learned from the rows in `counted`."""
        words = cls(ranking.strings)
        words._learned = ranking, counted
        return words

    def ranking_for(self, numbers: list[Ragged]) -> Vocab | None:
        """That vocabulary, if `numbers` are the same row objects, so that they need no second count."""
        if self._learned is None or sorted(map(id, numbers)) != sorted(map(id, self._learned[1])):
            return None
        return self._learned[0]

    @classmethod
    def of_distinct(cls, values: list[Any]) -> Words:
        try:
            return cls(Ragged.of_strings(values))
        except (TypeError, UnicodeEncodeError):  # Numbers, or a lone surrogate.
            return cls(values)

    def __len__(self) -> int:
        return len(self._given)

    def __reduce__(self) -> tuple[Any, ...]:
        return Words, (self._given,)

    @cached_property
    def objects(self) -> NDArray[np.object_]:
        values = self._given.decode() if isinstance(self._given, Ragged) else self._given
        return np.fromiter(values, object, len(values))

    @property
    def strings(self) -> Ragged | None:
        return self._given if isinstance(self._given, Ragged) else None

    def take(self, numbers: NDArray[Any]) -> Words:
        strings = self.strings
        return Words(self.objects[numbers].tolist() if strings is None else strings.take(numbers))

    def values(self, numbers: NDArray[Any]) -> list[Any]:
        """The words at these indices. All words are decoded only once that is cheaper than one by one."""
        self._decoded += len(numbers)
        is_few = self._decoded < len(self) and "objects" not in vars(self)
        values: list[Any] = (self.take(numbers).objects if is_few else self.objects[numbers]).tolist()
        return values


@dataclass(frozen=True)
class Column:
    """Each row has indices into `words`. With `is_list` it stands for a list, else for its one word."""

    rows: Ragged
    words: Words
    is_list: bool
    # Whether the next run is likely to have the same column, so that its counts are worth caching.
    recurs: bool = False

    @classmethod
    def of(cls, values: Iterable[Any]) -> Column:
        """Encode Python values. Strings or integers are deduplicated; other values each get an index."""
        values, indices = iter(values), defaultdict[Any, int](itertools.count().__next__)
        lengths, numbers = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
        kinds, is_list = set[type](), None
        while block := list(itertools.islice(values, _ROWS_AT_A_TIME)):
            has_lists, items, counts = _flattened(block)
            kinds.update(map(type, items))
            if is_list not in (None, has_lists) or not (kinds <= {str} or kinds == {int}):
                break
            is_list = has_lists
            lengths.append(counts)
            numbers.append(np.fromiter(map(indices.__getitem__, items), np.int32, len(items)))
        rows = Ragged(offsets_from(np.concatenate(lengths)), np.concatenate(numbers))
        column = cls(rows, Words.of_distinct(list(indices)), bool(is_list))
        if not block:
            return column
        is_list, items, counts = _flattened([*column, *block, *values])
        return cls(Ragged(offsets_from(counts), np.arange(len(items), dtype=np.int32)), Words(items), is_list)

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _ROWS_AT_A_TIME):
            yield from self.values(np.arange(start, min(start + _ROWS_AT_A_TIME, len(self))))

    def __len__(self) -> int:
        return len(self.rows)

    def lengths(self, rows: I64) -> I64:
        return self.rows.offsets[rows + 1] - self.rows.offsets[rows]

    def values(self, rows: I64 | None = None) -> list[Any]:
        """The Python values of `rows`, or of all rows. Each list is a new object."""
        chosen = self.rows if rows is None else self.rows.take(rows)
        items = self.words.values(chosen.values)
        if not self.is_list:
            return items
        return [items[start:stop] for start, stop in itertools.pairwise(chosen.offsets.tolist())]

    def take(self, rows: NDArray[Any]) -> Column:
        """Rows out of order come from a random split, which the next run is unlikely to repeat."""
        recurs = self.recurs and bool((rows[1:] > rows[:-1]).all())
        return Column(self.rows.take(rows), self.words, self.is_list, recurs)

    def mapped(self, function: Callable[[Any], Any]) -> Column:
        """Apply `function` to a column of single values, calling it once for each word."""
        results = Column.of(map(function, self.words.objects))
        if results.is_list:
            return results.take(self.rows.values)
        return Column(Ragged(self.rows.offsets, results.rows.values[self.rows.values]), results.words, False)

    def without(self, unwanted: Collection[Any]) -> Column:
        is_kept = ~np.fromiter(map(unwanted.__contains__, self.words.objects), bool)[self.rows.values]
        rows = Ragged(offsets_from(is_kept)[self.rows.offsets], self.rows.values[is_kept])
        return Column(rows, self.words, self.is_list, self.recurs)

    def joined(self, after_each: str | None) -> Column:
        """All rows as one, with the token `after_each` at the end of each."""
        numbers, words = self.rows.values, self.words
        if after_each is not None:
            if words.strings is None:
                mark, words = len(words), Words([*words.objects, after_each])
            else:
                table = StringTable()
                mark = table.add(Ragged.concat([words.strings, Ragged.of_strings([after_each])]))[-1]
                words = Words(table.strings)
            numbers = np.insert(numbers, self.rows.offsets[1:], mark)
        return Column(Ragged(np.array([0, len(numbers)]), numbers), words, True, self.recurs)

    def compacted(self) -> Column:
        """The same rows, without the words that none of them uses."""
        is_used = np.zeros(len(self.words), bool)
        is_used[self.rows.values] = True
        numbers = (np.cumsum(is_used, dtype=np.int32) - 1)[self.rows.values]
        words = self.words.take(np.flatnonzero(is_used))
        return Column(Ragged(self.rows.offsets, numbers), words, self.is_list)


def _flattened(values: list[Any]) -> tuple[bool, list[Any], I64]:
    """Whether all values are lists, their items (else the values themselves), and each one's length."""
    if set(map(type, values)) != {list}:
        return False, values, np.ones(len(values), np.int64)
    return True, list(itertools.chain.from_iterable(values)), np.fromiter(map(len, values), np.int64)

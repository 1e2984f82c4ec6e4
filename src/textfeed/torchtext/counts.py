"""Token counts, and the order of a vocabulary that follows from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from textfeed._base.kernels import I32, I64
from textfeed._base.ragged import Ragged
from textfeed.encoding import Vocab
from textfeed.encoding.strings.bulk import Tally
from textfeed.torchtext.columns import Column
from textfeed.torchtext.ranking import ranking_of

_NO_STRINGS = Vocab.of_strings(Ragged.of_strings([]), np.zeros(0, np.int64), None, None)


class Counts:
    """Strings are counted in bulk. Tokens of other types, such as a JSON file's labels, go in a Counter."""

    def __init__(self, others: Mapping[Any, float] | None = None, ranking: Vocab = _NO_STRINGS) -> None:
        self._ranking: Any = ranking
        self._others: Any = Counter() if others is None else others

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Counts:
        of_strings, others = [], Counter[Any]()
        for column in columns:
            if column.words.strings is not None:
                of_strings.append(column)
                continue
            for item in column.words.values(column.rows.values):
                others.update(item if isinstance(item, list) else [item])
        return cls(others, ranking_of(of_strings))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._ranking.strings, self._ranking.counts, self._others)

    def counter(self) -> Any:
        if not len(self._ranking):
            return self._others
        tokens, counts = self._ranking.strings.decode(), self._ranking.counts.tolist()
        counter = Counter(dict(zip(tokens, counts, strict=True)))
        counter.update(self._others)
        return counter

    def ranked(self, specials: Sequence[Any], min_freq: int, max_size: int | None) -> Vocab | list[Any]:
        """The specials, then the other tokens from the most frequent down, with ties in sorted order."""
        if not self._others and all(type(token) is str for token in specials):
            return _Head(self._ranking, specials, min_freq, max_size)
        # The core ranks only strings with integer counts. So each token is replaced by its zero-padded
        # position in sorted order, and each count by its rank.
        counter = self.counter()
        tokens = sorted(
            each for each in counter if counter[each] >= max(min_freq, 1) and each not in specials
        )
        levels = np.unique([counter[token] for token in tokens], return_inverse=True)[1]
        tally = Tally()
        tally.add_counts(Ragged.of_strings(f"{place:010}" for place in range(len(tokens))), levels + 1)
        return [*specials, *(tokens[int(place)] for place in Vocab.learn(tally, [], None, None, 1, max_size))]


class _Head(Vocab):
    """The specials, then the tokens of a ranking that pass `min_freq` and `max_size`.

    The ids of the ranking's own strings follow from their positions, so finding them needs no hash table.
    """

    def __init__(self, ranking: Any, specials: Sequence[str], min_freq: int, max_size: int | None) -> None:
        self._ranked, self._specials = ranking.strings, Vocab(specials, pad=None, unk=None)
        ids = self._ids_by_rank = self._specials.find(self._ranked)
        self._is_kept = (ids < 0) & (ranking.counts >= min_freq)
        if max_size is not None:
            self._is_kept[np.flatnonzero(self._is_kept)[max_size:]] = False
        self._size = len(specials) + int(np.count_nonzero(self._is_kept))
        ids[self._is_kept] = np.arange(len(specials), self._size, dtype=np.int32)
        self.counts = self.pad = self.unk = None

    @cached_property
    def _strings(self) -> Ragged:  # type: ignore[override]
        return Ragged.concat([self._specials.strings, self._ranked.take(np.flatnonzero(self._is_kept))])

    def __len__(self) -> int:
        return self._size

    def find(self, tokens: Ragged) -> I32:
        if tokens is self._ranked:
            return self._ids_by_rank
        if len(tokens) <= len(self._specials) and (ids := self._specials.find(tokens)).min(initial=0) >= 0:
            return ids
        return super().find(tokens)


def _restored(strings: Ragged, occurrences: I64, others: Mapping[Any, float]) -> Counts:
    """Unpickles `Counts`. Only `counter` is called after that, so the order of the strings is free."""
    return Counts(others, Vocab.of_strings(strings, occurrences, None, None))

"""How often tokens occur, and from that their order in a vocabulary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from textfeed.encoding import Vocab
from textfeed.encoding.strings import Tally
from textfeed.native import I64
from textfeed.ragged import Ragged
from textfeed.torchtext.columns import Column, Words


class Counts:
    """Strings are counted in bulk. Tokens of other types, such as a JSON file's labels, go in a Counter."""

    def __init__(self, others: Mapping[Any, float] | None = None) -> None:
        self._tally = Tally()
        self._others: Any = Counter() if others is None else others

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Counts:
        counts, by_words = cls(), dict[Words, Any]()
        for column in columns:
            by_words.setdefault(column.words, []).append(column.rows.values)
        for words, parts in by_words.items():
            if words.strings is not None:
                counts._tally.add(words.strings, *parts)
                continue
            for part in parts:
                for item in words.values(part):
                    counts._others.update(item if isinstance(item, list) else [item])
        return counts

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (*self._strings(), self._others)

    def _strings(self) -> tuple[Ragged, I64]:
        seen = np.flatnonzero(self._tally.counts)
        return self._tally.table.strings.take(seen), self._tally.counts[seen]

    def counter(self) -> Any:
        strings, counts = self._strings()
        if not len(strings):
            return self._others
        counter = Counter(dict(zip(strings.decode(), counts.tolist(), strict=True)))
        counter.update(self._others)
        return counter

    def ranked(self, specials: Sequence[Any], min_freq: int, max_size: int | None) -> Vocab | list[Any]:
        """The specials, and then the other tokens in the core's order."""
        if not self._others and all(type(token) is str for token in specials):
            return Vocab.learn(self._tally, specials, None, None, max(min_freq, 1), max_size)
        # The core ranks stand-ins: strings that sort as the tokens do, with counts that compare as theirs do.
        counter = self.counter()
        tokens = sorted(
            each for each in counter if counter[each] >= max(min_freq, 1) and each not in specials
        )
        levels = np.unique([counter[token] for token in tokens], return_inverse=True)[1]
        tally = Tally()
        tally.add_counts(Ragged.of_strings(f"{place:010}" for place in range(len(tokens))), levels + 1)
        return [*specials, *(tokens[int(place)] for place in Vocab.learn(tally, [], None, None, 1, max_size))]


def _restored(strings: Ragged, occurrences: I64, others: Mapping[Any, float]) -> Counts:
    counts = Counts(others)
    counts._tally.add_counts(strings, occurrences)
    return counts

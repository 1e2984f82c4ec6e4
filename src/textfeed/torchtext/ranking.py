"""Ranks the strings of some columns by frequency, and caches the result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.kernels import I32
from textfeed._base.ragged import Ragged
from textfeed.dataset import Dataset
from textfeed.encoding import Vocab
from textfeed.encoding.strings.bulk import Tally
from textfeed.torchtext.columns import Column, Words


def ranking_of(columns: Sequence[Column]) -> Vocab:
    """All strings that occur, with their counts. The columns must hold only strings."""
    parts: dict[Words, list[Ragged]] = {}
    for column in columns:
        parts.setdefault(column.words, []).append(column.rows)
    if len(parts) == 1 and (learned := columns[0].words.ranking_for(*parts.values())) is not None:
        return learned
    source = _Counting({words: [rows.values for rows in counted] for words, counted in parts.items()})
    if columns and all(column.recurs for column in columns):
        with contextlib.suppress(OSError):  # If the cache is read-only, count without it.
            return Vocab.from_table(Dataset(source).rows.store.shard(0, ["token", "count"]), None, None)
    return source.count()


@dataclass(frozen=True)
class _Counting:
    """The count as a source of one chunk, so that it is cached like a dataset, keyed by what it counts."""

    counted: Mapping[Words, list[I32]]
    name = "counts of tokens"
    size = 0

    def recipe(self) -> dict[str, Any]:
        digests = [
            [digest_bytes(np.ascontiguousarray(each)) for each in (strings.offsets, strings.values, *numbers)]
            for strings, numbers in self._pairs()
        ]
        return {"content": digest_json(digests), "torchtext": "counts"}

    def chunks(self, chunk_bytes: int) -> Iterator[_Counting]:
        yield self

    def locate(self, row: int) -> str:
        return self.name

    def load(self) -> pa.Table:
        return self.count().to_table()

    def count(self) -> Vocab:
        tally = Tally()
        for strings, numbers in self._pairs():
            tally.add(strings, *numbers)
        return Vocab.learn(tally, [], None, None, 1, None)

    def _pairs(self) -> list[tuple[Ragged, list[I32]]]:
        return [(words.strings, numbers) for words, numbers in self.counted.items()]  # type: ignore[misc]

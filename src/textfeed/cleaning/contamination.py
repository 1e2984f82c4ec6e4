"""Finds the rows that share a run of words with a benchmark, by an index of all the benchmarks' runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64, helper, kernel
from textfeed._base.kernels.primitives import shift_right
from textfeed._base.ragged import offsets_from
from textfeed.cleaning.folding import FOLDING
from textfeed.cleaning.matches import ColumnsJob, Matches, stored_matches, table_of_matches
from textfeed.cleaning.scanning import scan
from textfeed.cleaning.shingles import Words, power_for, shingle
from textfeed.cleaning.texts import texts_in
from textfeed.storage.build.jobs import Step
from textfeed.storage.build.prepare import prepare
from textfeed.storage.options import Build
from textfeed.storage.removals import Compared
from textfeed.storage.rows import Rows

DEFAULT_RUN = 13  # As for GPT-3.
# An item's label, id or one-word answer would match much of any corpus. So of its texts that are shorter than
# a run, only the longest counts, and those with this many words.
_FEWEST_WORDS = 5
_FILTER_BITS_PER_RUN = 16
_INDEXED_BYTES = 40 << 20
_VERSION = 1  # Raise it if rows get other matches.


def find_contamination(
    data: Compared, benchmarks: Sequence[Compared], n: int, build: Build, *, short_items: bool = True
) -> Matches:
    """Match each row with the first item that it shares `n` words with. Items are the benchmarks' rows.

    With `short_items`, also match the rows that hold all the words of a shorter text.
    """
    groups = list(_groups_of(benchmarks))

    def search(group: list[Compared]) -> Matches:
        store, report = prepare(data.rows, _Search(data.columns, group, n, short_items), build)
        return Matches(Rows.all_of(store, data.rows.name), report)

    def merged() -> Iterator[I64]:
        found = list(map(search, groups))
        firsts = offsets_from(np.array([sum(len(each.rows) for each in group) for group in groups]))
        for start, matches in found[0].parts():
            for later, first in zip(found[1:], firsts[1:], strict=False):
                items = later.of_rows(start, start + len(matches)).whole()
                matches = np.where((matches < 0) & (items >= 0), first + items, matches)
            yield matches

    if len(groups) == 1:
        return search(groups[0])
    whole = _Search(data.columns, benchmarks, n, short_items)
    recipe = {"content": digest_json(data.rows.recipe())} | whole.recipe()
    return stored_matches(f"contamination in {data.rows.name}", recipe, merged, build)


def _groups_of(benchmarks: Sequence[Compared]) -> Iterator[list[Compared]]:
    """Consecutive items whose index fits in memory. Each group takes one pass over the data."""
    group: list[Compared] = []
    size = 0
    for rows, columns in benchmarks:
        for chunk in rows.chunks(_INDEXED_BYTES):
            if group and size + chunk.size > _INDEXED_BYTES:
                yield group
                group, size = [], 0
            group.append(Compared(rows.select(slice(chunk.start, chunk.stop)), columns))
            size += chunk.size
    yield group


class _Index(NamedTuple):
    """The sorted hashes of runs, with the item that each is from."""

    lengths: I64  # The numbers of words that runs have.
    hashes: I64
    items: I64
    filter: I64  # A Bloom filter of the hashes, which spares nearly all searches.

    @classmethod
    def of(cls, benchmarks: Sequence[Compared], n: int, short_items: bool) -> _Index:
        parts = list(_runs_in(benchmarks, n, short_items)) or [(np.empty(0, np.int64),) * 3]
        lengths, hashes, items = (np.concatenate(each) for each in zip(*parts, strict=True))
        del parts
        order = np.argsort(hashes)
        hashes = hashes[order]
        items = items[order]
        del order
        bits = np.zeros(1 << (len(hashes) * _FILTER_BITS_PER_RUN // 64 | 1).bit_length(), np.int64)
        count = _compact(hashes, items, len(hashes), bits, _filter_shift(bits))
        return cls(np.array(sorted(set(lengths.tolist())), np.int64), hashes[:count], items[:count], bits)

    def search(self, words: Words, texts: I64) -> I64:
        matches = np.full(len(texts) - 1, -1, np.int64)
        for length in self.lengths.tolist():
            _search(
                *words, texts, len(matches), length,
                self.hashes, self.items, len(self.hashes), self.filter, _filter_shift(self.filter), matches,
            )  # fmt: skip
        return matches


def _filter_shift(bits: I64) -> int:
    return 65 - len(bits).bit_length()


def _runs_in(benchmarks: Sequence[Compared], n: int, short_items: bool) -> Iterator[tuple[I64, I64, I64]]:
    """In parts: the lengths that occur, the hash of each run, and its item."""
    first_item = 0
    for benchmark in benchmarks:
        for _, batch in scan(benchmark, benchmark.columns):
            for words, texts in texts_in(batch.columns).in_parts():
                sizes = np.diff(words.offsets)
                items = np.repeat(np.arange(len(texts) - 1), np.diff(texts))
                longest = np.zeros(len(texts) - 1, np.int64)
                np.maximum.at(longest, items, sizes)
                fewest = np.minimum(longest[items], min(_FEWEST_WORDS, n)).clip(1) if short_items else n
                lengths = np.minimum(sizes, n)
                counts = np.where(sizes >= fewest, sizes - lengths + 1, 0)
                offsets = offsets_from(counts)
                hashes = np.empty(offsets[-1], np.int64)
                _hash_runs(*words, lengths, offsets, len(sizes), hashes)
                yield (
                    np.flatnonzero(np.bincount(lengths[counts > 0])),
                    hashes,
                    np.repeat(first_item + items, counts),
                )
                first_item += len(texts) - 1


class _Search(ColumnsJob):
    def __init__(
        self, columns: Sequence[str], benchmarks: Sequence[Compared], n: int, short_items: bool
    ) -> None:
        super().__init__(columns)
        self._benchmarks, self._n, self._short_items = benchmarks, n, short_items
        self._index: _Index | None = None

    def _indexed(self) -> _Index:
        """Made only after a cache miss."""
        self._index = self._index or _Index.of(self._benchmarks, self._n, self._short_items)
        return self._index

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        self._indexed()  # Before the threads start.
        return super().running(processes)

    def __getstate__(self) -> dict[str, Any]:
        """A node gets the index, and need not reach the benchmarks."""
        return super().__getstate__() | {"_benchmarks": (), "_index": self._indexed()}

    def recipe(self) -> dict[str, Any]:
        against = digest_json([[rows.recipe(), columns] for rows, columns in self._benchmarks])
        settings = {"n": self._n, "short items": self._short_items, "folding": FOLDING, "version": _VERSION}
        return {"decontaminate": {"columns": self.columns, "against": against} | settings}

    def compute(self, cells: list[pa.Array]) -> pa.Table:
        parts = texts_in(cells).in_parts()
        return table_of_matches(np.concatenate([self._indexed().search(*part) for part in parts]))


@helper
def _bits_of(run: int) -> int:
    """A hash's bits in the filter. They are all in one number, which its highest bits choose."""
    return 1 << (run & 63) | 1 << (run >> 6 & 63) | 1 << (run >> 12 & 63)


@kernel
def _hash_runs(offsets: I64, prefixes: I64, lengths: I64, run_offsets: I64, count: int, hashes: I64) -> int:
    for text in range(count):
        power = power_for(lengths[text])
        for run in range(run_offsets[text + 1] - run_offsets[text]):
            hashes[run_offsets[text] + run] = shingle(prefixes, offsets[text] + run, lengths[text], power)
    return 0


@kernel
def _compact(hashes: I64, items: I64, count: int, bits: I64, shift: int) -> int:
    """Keep each sorted hash once, with its first item, and set its bits. Returns how many are left."""
    kept = 0
    for index in range(count):
        if kept and hashes[kept - 1] == hashes[index]:
            items[kept - 1] = min(items[kept - 1], items[index])
            continue
        hashes[kept], items[kept] = hashes[index], items[index]
        bits[shift_right(hashes[kept], shift)] |= _bits_of(hashes[kept])
        kept += 1
    return kept


@kernel
def _search(
    offsets: I64, prefixes: I64, texts: I64, count: int, length: int,
    hashes: I64, items: I64, size: int, bits: I64, shift: int, matches: I64,
) -> int:  # fmt: skip
    """Match each row with the first item that has one of its runs of `length` words."""
    power = power_for(length)
    for row in range(count):
        for text in range(texts[row], texts[row + 1]):
            for first in range(offsets[text], offsets[text + 1] - length + 1):
                run = shingle(prefixes, first, length, power)
                if _bits_of(run) & ~bits[shift_right(run, shift)] == 0:
                    low, left = 0, size
                    while left > 1:
                        half = left >> 1
                        low, left = low + half * (hashes[low + half] <= run), left - half
                    if hashes[low] == run and not 0 <= matches[row] <= items[low]:
                        matches[row] = items[low]
    return 0

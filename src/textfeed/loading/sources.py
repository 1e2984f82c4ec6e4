"""Recognizes a state's sources: under another name, after they gained rows, or where they are stored."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textfeed._base.files import home
from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import one_array, ranges
from textfeed.dataset import Dataset
from textfeed.errors import TextfeedError
from textfeed.loading.dates import on_date
from textfeed.loading.history import Settings, Source
from textfeed.loading.mix import content_of, identity
from textfeed.storage.cache.read_locks import DATASETS
from textfeed.storage.format.fingerprints import fingerprint, join_fingerprints
from textfeed.storage.format.manifest import FILE_NAME, Manifest
from textfeed.storage.rows import Rows
from textfeed.storage.view import View, open_rows

Ranges = list[tuple[int, int]]
# Small files share a shard, so in a small dataset new rows may begin at any row.
_SMALL_ROWS = 1 << 16
_MOST_GUESSES = 1 << 16
_HASHED_ROWS = 1 << 18
_RANGE = re.compile(r"range\((-?\d+, -?\d+(, -?[1-9]\d*)?)\)")


def is_same(saved: Settings, dataset: Dataset) -> bool:
    own = identity(dataset)
    return all(saved[key] == own[key] for key in ("rows", "selection", "content"))


def find_dataset(source: Source, given: Sequence[Dataset], present: Sequence[Dataset]) -> Dataset | None:
    """Among the given ones, in the cache, or beside the present ones. A state has no paths, only content."""
    candidates = itertools.chain(
        (on_date(each, source.date) for each in given if len(each) == source.identity["rows"]),
        _stored_like(source.identity, present),
    )
    return next((each for each in candidates if is_same(source.identity, each)), None)


def _stored_like(saved: Settings, present: Sequence[Dataset]) -> Iterator[Dataset]:
    """Only manifests are read until one fits. The source may be a slice of it, or some of its columns."""
    if not (span := _RANGE.fullmatch(saved["selection"])):
        return
    chosen, stores = range(*map(int, span[1].split(", "))), [each.rows.store for each in present]
    beside = [each.base.folder.parent for each in stores if isinstance(each.base.folder, Path)]
    roots = dict.fromkeys([home() / DATASETS, *beside])
    for path in (path for root in roots for path in root.glob(f"*/{FILE_NAME}")):
        with contextlib.suppress(TextfeedError, OSError):  # It may be damaged, or no dataset at all.
            if not path.is_file():
                continue
            manifest = Manifest.parse(path.read_bytes(), path)
            numbers = (manifest.chosen or manifest).numbers
            for wanted in (numbers, *(each.manifest.numbers for each in stores)):
                kept = {name: each for name, each in numbers.items() if name in wanted}
                if content_of(kept) != saved["content"]:
                    continue
                rows = open_rows(path.parent)
                if all(0 <= row < len(rows) for row in (*chosen[:1], *chosen[-1:])):
                    lacked, columns = numbers.keys() - kept.keys(), rows.store.manifest.columns
                    view = View(rows, {name: name for name in columns if name not in lacked})
                    yield Dataset(Rows(view, rows.name, chosen), view.features())


def absent_rows(source: Source, rows: int) -> I64:
    """Those of the source's present rows that it lacked when it had so many."""
    absent = np.empty(0, np.int64)
    for before, gained in source.growths:
        if before >= rows:
            starts, stops = np.array(gained, np.int64).T
            new = ranges(starts, stops - starts)
            moved = absent + np.searchsorted(new - np.arange(len(new)), absent, "right")
            absent = np.sort(np.append(moved, new))
    return absent


def gained_rows(source: Source, dataset: Dataset, given: Sequence[Dataset]) -> Ranges | None:
    """The ranges without which the dataset has the saved one's ids, or None if none are found.

    Fingerprints combine, so one read of the dataset serves for many guesses, and the right one proves itself.
    """
    rows, saved, before = dataset.rows, source.identity, source.identity["rows"]
    if not rows.is_whole or len(rows) <= before:
        return None
    if saved["selection"] != repr(range(before)) or not rows.store.manifest.numbers:
        return None
    gain, borders = len(rows) - before, _shard_borders(rows)
    starts = {0, before, *borders, *(border - gain for border in borders)}
    likely = [[(start, start + gain)] for start in sorted(starts) if 0 <= start <= before]
    likely += itertools.islice(_whole_shards(borders, gain), _MOST_GUESSES)
    if (found := _first_right(likely, rows, saved["content"])) or before > _SMALL_ROWS:
        return found
    guesses = [[(start, start + gain)] for start in range(before)]
    if len(rows) <= _HASHED_ROWS and (earlier := find_dataset(source, given, [dataset])) is not None:
        guesses = [_not_among(earlier.rows, rows)]
    return _first_right(guesses, rows, saved["content"])


def _not_among(earlier: Rows, rows: Rows) -> Ranges:
    """The ranges of `rows` that are left when each earlier row is matched with the next one like it."""

    def cells(own: Rows) -> Iterator[Any]:
        table = own.take(np.arange(len(own)), sorted(own.store.manifest.numbers))
        return zip(*(column.to_pylist() for column in table.columns), strict=True)

    wanted, is_new = cells(earlier), []
    following = next(wanted, None)
    for row in cells(rows):
        is_new.append(row != following)
        following = following if is_new[-1] else next(wanted, None)
    borders = np.flatnonzero(np.diff(is_new, prepend=False, append=False)).tolist()
    return list(zip(borders[::2], borders[1::2], strict=True))


def _shard_borders(rows: Rows) -> list[int]:
    if not rows.is_ascending:
        return [0, len(rows)]
    chosen, firsts = rows.in_base().selection, rows.store.base.first_rows
    if isinstance(chosen, range):
        borders = np.clip(-((chosen.start - firsts) // chosen.step), 0, len(rows))
    else:
        borders = np.searchsorted(chosen, firsts)
    return sorted(set(borders.tolist()))


def _whole_shards(borders: Sequence[int], gain: int) -> Iterator[Ranges]:
    """Runs of shards with `gain` rows in all, those with the fewest runs first."""
    known, tries = set(borders), itertools.count()
    for runs in range(1, len(borders) // 2):
        for *cuts, last in itertools.combinations(borders, 2 * runs + 1):
            if next(tries) > 16 * _MOST_GUESSES:
                return
            rest = gain - sum(cuts[1::2]) + sum(cuts[::2])
            if rest > 0 and last + rest in known:
                yield [*zip(cuts[::2], cuts[1::2], strict=True), (last, last + rest)]


def _first_right(guesses: Sequence[Ranges], rows: Rows, content: str) -> Ranges | None:
    if not guesses:
        return None
    cuts = {cut for guess in guesses for pair in guess for cut in pair}
    prefixes = {name: _prefixes(rows, name, cuts) for name in rows.store.manifest.numbers}

    def joined(prefix: dict[int, int], kept: Iterable[tuple[int, int]]) -> int:
        # The fingerprint of a range is that of its end's prefix, less its start's moved along.
        return join_fingerprints(
            (join_fingerprints([(-prefix[start], 0), (prefix[stop], stop - start)]), stop - start)
            for start, stop in kept
        )

    for guess in guesses:
        ends = [0, *itertools.chain.from_iterable(guess), len(rows)]
        kept = list(zip(ends[::2], ends[1::2], strict=True))
        if digest_json({name: joined(prefix, kept) for name, prefix in prefixes.items()}) == content:
            return guess
    return None


def _prefixes(rows: Rows, column: str, cuts: set[int]) -> dict[int, int]:
    """The fingerprint of the rows before each cut."""
    prefixes = {0: 0}
    for start, stop in itertools.pairwise(sorted({*cuts, *range(0, len(rows), _HASHED_ROWS), len(rows)})):
        if not (skip := start % _HASHED_ROWS):
            block = one_array(rows.take(np.arange(start, min(start + _HASHED_ROWS, len(rows))), [column])[0])
        own = fingerprint(block.slice(skip, stop - start))
        prefixes[stop] = join_fingerprints([(prefixes[start], 0), (own, stop - start)])
    return prefixes

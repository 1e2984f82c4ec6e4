"""Divides stored rows into parts along their shards, so that a step can reuse its work on equal shards."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.kernels import I64
from textfeed.reading.parts import runs_of
from textfeed.storage.rows import Rows, RowsChunk

_ROWS_AT_A_TIME = 1 << 16
_SPARSE = 4  # Shards of which less than one row in this many is chosen share a part with their neighbours.
_LARGEST_IN_CHUNKS = 3  # A shard is somewhat larger than the chunk that it was made of, and stays one chunk.


@dataclass(eq=False, repr=False)
class RowsPart:
    """A source of the chosen rows of one shard, or of a few."""

    rows: Rows
    size: int
    described: dict[str, Any]

    @property
    def name(self) -> str:
        return self.rows.name

    def recipe(self) -> dict[str, Any]:
        return self.described

    def chunks(self, chunk_bytes: int) -> Iterator[RowsChunk]:
        rows = len(self.rows)
        count = min(rows, self.size // chunk_bytes) if self.size >= _LARGEST_IN_CHUNKS * chunk_bytes else 1
        for index in range(count):
            yield RowsChunk(self.rows, rows * index // count, rows * (index + 1) // count)


@dataclass(eq=False, repr=False)
class _Piece:
    """The chosen rows of one shard, by their numbers in the store."""

    numbers: range | I64
    digest: str
    size: int
    is_sparse: bool


def parts_along_shards(rows: Rows) -> Iterator[RowsPart]:
    """The rows must be in the order of the shards. They are looked up only as parts are asked for."""
    store, first = rows.store.in_base_order, 0
    columns = {"columns": list(store.names_in_base.items()), "features": digest_json(store.manifest.features)}
    columns = {"columns": digest_json(columns)}
    for run in _runs(_pieces(rows)):
        numbers = run[0].numbers if len(run) == 1 else np.concatenate([_array(each.numbers) for each in run])
        recipe = {"content": digest_json([piece.digest for piece in run])} | columns
        yield RowsPart(Rows(store, rows.name, numbers, first), sum(piece.size for piece in run), recipe)
        first += len(numbers)


def _array(numbers: range | I64) -> I64:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def _runs(pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
    for is_sparse, group in itertools.groupby(pieces, lambda piece: piece.is_sparse):
        if is_sparse:
            some = list(group)
            runs = runs_of([piece.digest for piece in some], [piece.size for piece in some])
            yield from (some[run] for run in runs)
        else:
            yield from ([piece] for piece in group)


def _pieces(rows: Rows) -> Iterator[_Piece]:
    base = rows.store.base
    for shard, group in itertools.groupby(_by_shard(rows), lambda each: each[0]):
        found, record = [numbers for _, numbers in group], base.manifest.shards[shard]
        numbers = found[0] if len(found) == 1 else np.concatenate(found)
        start = int(base.first_rows[shard])
        if not isinstance(numbers, range) and (np.diff(numbers) == 1).all():
            numbers = range(int(numbers[0]), int(numbers[-1]) + 1)
        if isinstance(numbers, range):
            chosen = f"{numbers.start - start}:{numbers.stop - start}"
        else:
            chosen = digest_bytes(numbers - start)
        size = record.size * len(numbers) // record.rows
        digest = digest_bytes((record.checksums + chosen).encode())
        yield _Piece(numbers, digest, size, _SPARSE * len(numbers) < record.rows)


def _by_shard(rows: Rows) -> Iterator[tuple[int, range | I64]]:
    """Numbers in the base store with their shard, which may come several times in a row."""
    store, borders = rows.store, rows.store.base.first_rows
    if rows.is_consecutive:
        whole = store.in_base(rows.selection)
        for shard, (start, stop) in enumerate(itertools.pairwise(borders.tolist())):
            if numbers := range(max(start, whole[0]), min(stop, whole[-1] + 1)):
                yield shard, numbers
        return
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        some = np.asarray(
            store.in_base(rows.numbers_at(np.arange(start, min(start + _ROWS_AT_A_TIME, len(rows)))))
        )
        cuts = np.searchsorted(some, borders)
        for shard in np.flatnonzero(np.diff(cuts)).tolist():
            yield shard, some[cuts[shard] : cuts[shard + 1]]

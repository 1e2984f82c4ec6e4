"""Divides stored rows into runs along their shards, so that a step can reuse its work on equal shards."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.kernels import I64
from textfeed.reading.parts import runs_of
from textfeed.storage.store import Store

_ROWS_AT_A_TIME = 1 << 16
_SPARSE = 4  # Shards of which less than one row in this many is chosen share a part with their neighbours.


@dataclass(eq=False, repr=False)
class _Piece:
    """The chosen rows of one shard, by their numbers in the store."""

    numbers: range | I64
    digest: str
    size: int
    is_sparse: bool


def runs_along_shards(store: Store, chosen: range | I64) -> Iterator[tuple[range | I64, str, int]]:
    """Each run's row numbers in `store.base`, a digest of those rows, and their size.

    The `chosen` rows must be in the order of the shards. They are looked up only as runs are asked for.
    """
    for run in _runs(_pieces(store, chosen)):
        numbers = (
            run[0].numbers if len(run) == 1 else np.concatenate([as_array(each.numbers) for each in run])
        )
        yield numbers, digest_json([piece.digest for piece in run]), sum(piece.size for piece in run)


def as_array(numbers: range | I64) -> I64:
    return np.arange(numbers.start, numbers.stop, numbers.step) if isinstance(numbers, range) else numbers


def _runs(pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
    for is_sparse, group in itertools.groupby(pieces, lambda piece: piece.is_sparse):
        if is_sparse:
            some = list(group)
            runs = runs_of([piece.digest for piece in some], [piece.size for piece in some])
            yield from (some[run] for run in runs)
        else:
            yield from ([piece] for piece in group)


def _pieces(store: Store, chosen: range | I64) -> Iterator[_Piece]:
    base = store.base
    for shard, group in itertools.groupby(_by_shard(store, chosen), lambda each: each[0]):
        found, record = [numbers for _, numbers in group], base.manifest.shards[shard]
        numbers = found[0] if len(found) == 1 else np.concatenate(found)
        start = int(base.first_rows[shard])
        if not isinstance(numbers, range) and (np.diff(numbers) == 1).all():
            numbers = range(int(numbers[0]), int(numbers[-1]) + 1)
        if isinstance(numbers, range):
            which = f"{numbers.start - start}:{numbers.stop - start}"
        else:
            which = digest_bytes(numbers - start)
        size = record.size * len(numbers) // record.rows
        digest = digest_bytes((record.checksums + which).encode())
        yield _Piece(numbers, digest, size, _SPARSE * len(numbers) < record.rows)


def _by_shard(store: Store, chosen: range | I64) -> Iterator[tuple[int, range | I64]]:
    """Numbers in the base store with their shard, which may come several times in a row."""
    borders = store.base.first_rows
    if store.is_consecutive and isinstance(chosen, range) and chosen.step == 1:
        whole = store.in_base(chosen)
        for shard, (start, stop) in enumerate(itertools.pairwise(borders.tolist())):
            if numbers := range(max(start, whole[0]), min(stop, whole[-1] + 1)):
                yield shard, numbers
        return
    for start in range(0, len(chosen), _ROWS_AT_A_TIME):
        some = as_array(store.in_base(chosen[start : start + _ROWS_AT_A_TIME]))
        cuts = np.searchsorted(some, borders)
        for shard in np.flatnonzero(np.diff(cuts)).tolist():
            yield shard, some[cuts[shard] : cuts[shard + 1]]

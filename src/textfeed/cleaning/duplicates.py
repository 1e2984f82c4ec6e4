"""Exact and near duplicates: one build gives every row its keys, and a second clusters the rows by them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import to_arrow, to_numpy
from textfeed.cleaning.clusters import Clusters
from textfeed.cleaning.folding import FOLDING
from textfeed.cleaning.matches import ColumnsJob, Matches, stored_matches
from textfeed.cleaning.minhash import Bands, band_keys
from textfeed.cleaning.row_digests import row_digests
from textfeed.cleaning.texts import texts_in
from textfeed.storage.build.prepare import prepare
from textfeed.storage.options import Build
from textfeed.storage.removals import Compared
from textfeed.storage.store import Store

_VERSION = 1  # Raise it if rows get other keys.


def find_duplicates(datasets: Sequence[Compared], bands: Bands | None, build: Build) -> Matches:
    """Match each row of the datasets, taken as one, with the first row of its cluster.

    Without `bands`, a cluster is all equal rows.
    """
    jobs = [(rows, _Keys(columns, bands)) for rows, columns in datasets]

    def clustered() -> Iterator[I64]:
        stores = [prepare(rows, job, build)[0] for rows, job in jobs]
        names = stores[0].manifest.columns
        with Clusters(sum(map(len, stores)), 1 if bands else len(names)) as clusters:
            for columns in [[name] for name in names] if bands else [names]:
                clusters.join(partial(_shards_of, stores, columns))
            yield from clusters.firsts()

    recipe = {"content": digest_json([rows.recipe() for rows, _ in jobs])}
    settings = {f"dataset {number}": job.recipe() for number, (_, job) in enumerate(jobs)}
    name = f"{'near ' if bands else ''}duplicates in {datasets[-1].rows.name}"
    return stored_matches(name, recipe | settings, clustered, build)


class _Keys(ColumnsJob):
    """Gives a column for each band, or two columns for the halves of the digest."""

    def __init__(self, columns: Sequence[str], bands: Bands | None) -> None:
        super().__init__(columns)
        self._bands = bands

    def recipe(self) -> dict[str, Any]:
        near = {"bands": list(self._bands), "folding": FOLDING} if self._bands else {}
        return {"dedup keys": {"columns": self.columns, "version": _VERSION} | near}

    def compute(self, cells: list[pa.Array]) -> pa.Table:
        keys = self._band_keys(cells, self._bands) if self._bands else row_digests(cells).T
        return pa.table(list(map(to_arrow, keys)), list(map(str, range(len(keys)))))

    def _band_keys(self, cells: list[pa.Array], bands: Bands) -> I64:
        of_rows = (
            words._replace(offsets=words.offsets[texts]) for words, texts in texts_in(cells).in_parts()
        )
        parts = [(band_keys(words, bands), np.diff(words.offsets)) for words in of_rows]
        keys, lengths = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        if len(wordless := np.flatnonzero(lengths == 0)):  # Folding leaves nothing to tell these apart by.
            keys[:, wordless] = row_digests(cells)[wordless, 0]
        return keys


def _shards_of(stores: list[Store], columns: list[str]) -> Iterator[list[I64]]:
    for store in stores:
        for shard in range(len(store.manifest.shards)):
            yield [to_numpy(each.chunk(0)) for each in store.shard(shard, columns).columns]

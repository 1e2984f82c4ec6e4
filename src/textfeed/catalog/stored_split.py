"""A split in the cache.

It is two cache entries: the rows in file order, and the permutation that sorts them by key. Each build has a
new cache key, so a small index file in `named/`, under the digest of the split's content, points to the two.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from textfeed._base.files import write_whole
from textfeed._base.identity.differences import DIGEST
from textfeed._base.identity.digests import digest_json
from textfeed._base.observing.reads import READS, changed_in
from textfeed._base.ragged import one_array, to_arrow, to_numpy
from textfeed.catalog.split_source import SplitSource
from textfeed.errors import DamagedError
from textfeed.reading import open_source
from textfeed.storage.build import prepare
from textfeed.storage.build.jobs import Job
from textfeed.storage.cache.entries import Entry as CacheEntry
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows
from textfeed.storage.store import Store

_ORDER_COLUMN = "row"


@dataclass(frozen=True)
class StoredSplit:
    name: str
    store: Store
    order_store: Store | None
    is_official: bool

    def rows(self, *, file_order: bool) -> Rows:
        if file_order or self.order_store is None:
            return Rows.all_of(self.store, self.name)
        order = self.order_store.take(np.arange(len(self.order_store)), [_ORDER_COLUMN])[_ORDER_COLUMN]
        return Rows(self.store, self.name, to_numpy(one_array(order)))


def stored_split(source: SplitSource, folder: Path, build: Build, force: bool) -> StoredSplit:
    """Open the split from the cache, or build it. `force` keeps the old entries, which may be in use."""
    found = _found_or_built(source, folder, build, force)
    if source.job.watch and build.cache is not False:
        source.job.watch.warn()
    return found


def _found_or_built(source: SplitSource, folder: Path, build: Build, force: bool) -> StoredSplit:
    if build.cache is False or source.job.obstacle:
        return _built(source, dataclasses.replace(build, cache=False))
    index = folder / "named" / digest_json([prepare.ENCODING_VERSION, source.content()])
    if not force and (found := _opened(index, source.name, folder)):
        return found
    with CacheEntry(folder, index.name).lock():
        if not force and (found := _opened(index, source.name, folder)):
            return found  # Another process has built it meanwhile.
        built = _built(source, dataclasses.replace(build, cache=folder))
        if source.job.obstacle:
            return built
        keys = [store.folder.name for store in (built.store, built.order_store) if store is not None]
        index.parent.mkdir(exist_ok=True)
        write_whole(index, json.dumps({"keys": keys, "is_official": built.is_official}).encode())
    return built


def _opened(index: Path, name: str, folder: Path) -> StoredSplit | None:
    with contextlib.suppress(FileNotFoundError, DamagedError, ValueError, KeyError, TypeError):
        written = json.loads(index.read_bytes())
        entries = [CacheEntry(folder, key) for key in written["keys"] if DIGEST.fullmatch(key)]
        rows, *order = stores = [Store(entry.folder, in_cache=True) for entry in entries]
        if changed_in(rows.manifest.recipe.get(READS, {})):
            return None
        for entry, store in zip(entries, stores, strict=True):
            entry.note_use(name, store.manifest.recipe)
        return StoredSplit(name, rows, order[0] if order else None, written["is_official"] is True)
    return None


def _built(source: SplitSource, build: Build) -> StoredSplit:
    _ = source.locations  # Downloads come first, with their own progress bars.
    store, order = _stored_rows(source, build), None
    if source.keys and len(store):
        rows = open_source(pa.table({_ORDER_COLUMN: to_arrow(source.keys.rows(source.name))}))
        order_build = dataclasses.replace(build, cache=False) if source.job.obstacle else build
        order = prepare.prepare(rows, Job({}), order_build)[0]
    if (is_official := source.is_official()) and (size := source.split.size) not in (None, len(store)):
        warnings.warn(f"{source.name} has {len(store):,} rows, but {size:,} are declared", stacklevel=2)
    return StoredSplit(source.name, store, order, is_official)


def _stored_rows(source: SplitSource, build: Build) -> Store:
    if not source.job.watch:
        return prepare.prepare(source, source.job, build)[0]
    from textfeed.storage.build.generating import prepare_watched

    return prepare_watched(source, source.job.watch, build)[0]

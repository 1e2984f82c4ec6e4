"""A split in the cache: its rows in file order, the order to show them in, and a note that names both."""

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
from textfeed._base.observing.reads import changed_in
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
    """Out of the cache if it is there, else built. A new build leaves the old one to those who read it."""
    found = _found_or_built(source, folder, build, force)
    if source.watch and build.cache is not False:
        source.watch.warn()
    return found


def _found_or_built(source: SplitSource, folder: Path, build: Build, force: bool) -> StoredSplit:
    if build.cache is False or _obstacle(source):
        return _built(source, dataclasses.replace(build, cache=False))
    note = folder / "named" / digest_json([prepare.ENCODING_VERSION, source.content()])
    if not force and (found := _opened(note, source.name, folder)):
        return found
    with CacheEntry(folder, note.name).lock():
        if not force and (found := _opened(note, source.name, folder)):
            return found  # Another process has built it meanwhile.
        built = _built(source, dataclasses.replace(build, cache=folder))
        if _obstacle(source):
            return built
        keys = [store.folder.name for store in (built.store, built.order_store) if store is not None]
        note.parent.mkdir(exist_ok=True)
        write_whole(note, json.dumps({"keys": keys, "is_official": built.is_official}).encode())
    return built


def _obstacle(source: SplitSource) -> str | None:
    return source.watch.obstacle if source.watch else None


def _opened(note: Path, name: str, folder: Path) -> StoredSplit | None:
    with contextlib.suppress(FileNotFoundError, DamagedError, ValueError, KeyError, TypeError):
        noted = json.loads(note.read_bytes())
        entries = [CacheEntry(folder, key) for key in noted["keys"] if DIGEST.fullmatch(key)]
        rows, *order = stores = [Store(entry.folder, in_cache=True) for entry in entries]
        if changed_in(rows.manifest.recipe.get(prepare.READS, {})):
            return None
        for entry, store in zip(entries, stores, strict=True):
            entry.note_use(name, store.manifest.recipe)
        return StoredSplit(name, rows, order[0] if order else None, noted["is_official"] is True)
    return None


def _built(source: SplitSource, build: Build) -> StoredSplit:
    _ = source.locations  # Downloads come first, with their own progress bars.
    store, order = _stored_rows(source, build), None
    if source.keys and len(store):
        rows = open_source(pa.table({_ORDER_COLUMN: to_arrow(source.keys.rows(source.name))}))
        kept_alike = dataclasses.replace(build, cache=False) if _obstacle(source) else build
        order = prepare.prepare(rows, Job({}), kept_alike)[0]
    if (is_official := source.is_official()) and (size := source.declared_size) not in (None, len(store)):
        warnings.warn(f"{source.name} has {len(store):,} rows, but {size:,} are declared", stacklevel=2)
    return StoredSplit(source.name, store, order, is_official)


def _stored_rows(source: SplitSource, build: Build) -> Store:
    if not source.watch:
        return prepare.prepare(source, Job({}), build)[0]
    from textfeed.storage.build.generating import prepare_watched

    return prepare_watched(source, source.watch, build)[0]

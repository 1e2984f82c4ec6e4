"""From a source and a job to a store: out of the cache if it is there, else built."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shutil
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed.encoding.chat import Conversations
from textfeed.errors import DamagedError, DataError, MissingFileError
from textfeed.files import Place, place_of
from textfeed.identity.differences import leaves
from textfeed.identity.digests import digest_json
from textfeed.identity.user_code import NOT_REUSABLE
from textfeed.overwriting import inputs_of
from textfeed.reading import CHUNK_BYTES, Source, concat_tables
from textfeed.reading.skipping import glance
from textfeed.reading.titles import Title, tell_stored
from textfeed.remote import is_url
from textfeed.storage.cache import Cache, entry_folder
from textfeed.storage.executors import hash_ahead
from textfeed.storage.jobs import Job
from textfeed.storage.manifest import FILE_NAME, FORMAT_VERSION
from textfeed.storage.options import Build
from textfeed.storage.saving import check_free, dropped_if_hopeless, publish
from textfeed.storage.store import Store
from textfeed.temporary import temporary_folder

# Raise this whenever the same recipe comes to give other values, so that no earlier result is served.
ENCODING_VERSION = 1
_SAMPLE_ROWS = 8

_log = logging.getLogger("textfeed")
# What each store that depends on the date was prepared from, so that a loader can have it as of another day.
lineage: weakref.WeakKeyDictionary[Store, tuple[Source, Job, Build]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Report:
    """How a dataset came to be. After a miss, `changes` compares it with the previous build of its kind.

    `skipped` counts the input's rows that `skip_bad_rows` left out, and `skipped_file` lists them.
    `titles` has what was skipped above the header of each file that had a title.
    """

    hit: bool
    changes: tuple[str, ...]
    seconds: float
    folder: Place
    skipped: int = 0
    skipped_file: Place | None = None
    titles: tuple[Title, ...] = ()


def prepare(source: Source, job: Job, options: Build) -> tuple[Store, Report]:
    began = time.perf_counter()
    inputs = inputs_of(source, *job.features.values())
    hash_ahead(source, options)
    recipe = _recipe(source, job)
    root = _cache_root(options)
    if not (entry_folder(root, recipe) / FILE_NAME).exists() and job.adapt(source):
        recipe = _recipe(source, job)
    changes = [value for key, value in leaves(recipe) if key[-1] == NOT_REUSABLE]
    hit = False
    store: Store | None
    if changes or options.cache is False:
        store = _build_for_now(source, job, recipe, options)
        changes = changes or ["cache=False"]
    elif not isinstance(root, Path):
        store = _open(folder := entry_folder(root, recipe), job)
        hit = store is not None
        if store is None:
            changes = [f"it is not in {root}"]
            store = _build_remotely(source, job, recipe, folder, options)
    else:
        entry = Cache(root).entry(recipe)
        store = _open(entry.folder, job)
        if store is None:
            with entry.lock():
                store = _open(entry.folder, job)  # Another process may have built it meanwhile.
                if store is None:
                    changes = entry.explain_miss(source.name, recipe)
                    entry.note_use(source.name, recipe)
                    _log.info("Building %s: %s", source.name, "; ".join(changes))
                    _build(source, job, recipe, entry.folder, options)
                    store = Store(entry.folder, in_cache=True)
        if hit := not changes:
            entry.note_use(source.name, recipe)
    store.made_from, titles = inputs, tell_stored(source, store.manifest.titles)
    if any(isinstance(each, Conversations) and each.date for each in job.features.values()):
        lineage[store] = source, job, options
    seconds, skipped = time.perf_counter() - began, store.manifest.skipped
    return store, Report(
        hit, tuple(changes), seconds, store.folder, skipped.rows if skipped else 0, store.skipped_file, titles
    )


def _cache_root(options: Build) -> Place:
    if isinstance(options.cache, str) and is_url(options.cache):
        return place_of(options.cache)
    return options.cache_folder


def save(source: Source, job: Job, path: Place, options: Build, overwrite: bool) -> None:
    check_free(path, overwrite, inputs_of(source))
    hash_ahead(source, options)
    _publish(source, job, _recipe(source, job), path, options)


def _publish(source: Source, job: Job, recipe: dict[str, Any], path: Place, options: Build) -> None:
    key = digest_json([recipe, options.chunk_bytes_for(source.size)])
    publish(path, key, lambda folder: _build(source, job, recipe, folder, options))


def _recipe(source: Source, job: Job) -> dict[str, Any]:
    @functools.cache
    def sample() -> pa.Table:
        table = glance(next(iter(source.chunks(CHUNK_BYTES))))
        job.check_first(table)
        rows = np.unique(np.linspace(0, len(table) - 1, min(len(table), _SAMPLE_ROWS), dtype=int))
        return concat_tables([table.slice(row, 1) for row in rows.tolist()] or [table])

    versions = {"format": FORMAT_VERSION, "encoding": ENCODING_VERSION}
    return {"textfeed": versions, "source": source.recipe()} | job.recipe(sample)


def _open(folder: Place, job: Job) -> Store | None:
    with contextlib.suppress(MissingFileError, DamagedError):
        store = Store(folder, in_cache=isinstance(folder, Path))  # One reader does not withdraw a shared one.
        job.adopt(store.features())
        return store
    return None


def _build(source: Source, job: Job, recipe: dict[str, Any], folder: Place, options: Build) -> None:
    from textfeed.storage.builder import Builder  # A hit needs none of it.

    folder.mkdir(parents=True, exist_ok=True)
    builder = Builder(source, job, folder, options)
    with dropped_if_hopeless(folder):
        try:
            outcomes = builder.write_shards(recipe)
        finally:
            if source.recipe() != recipe["source"]:
                raise DataError(
                    f"{source.name} changed while it was being read; run again once it is written"
                )
    builder.write_manifest(outcomes, recipe)
    if len(outcomes) > 1:  # Else the pool would keep each worker's room, which NumPy and the user cannot use.
        pa.default_memory_pool().release_unused()


def _build_remotely(source: Source, job: Job, recipe: dict[str, Any], folder: Place, options: Build) -> Store:
    """A store has no locks. Builds side by side write the same files, and the first to end tidies up."""
    try:
        _publish(source, job, recipe, folder, options)
    except (DamagedError, MissingFileError):
        if (store := _open(folder, job)) is None:
            raise
        return store
    return Store(folder)


def _build_for_now(source: Source, job: Job, recipe: dict[str, Any], options: Build) -> Store:
    folder = temporary_folder()
    owner = os.getpid()

    def remove() -> None:
        if os.getpid() == owner:  # A forked worker only borrows it.
            shutil.rmtree(folder, ignore_errors=True)

    try:
        _build(source, job, recipe, folder, options)
        store = Store(folder)
    except BaseException:
        remove()
        raise
    weakref.finalize(store, remove)
    return store

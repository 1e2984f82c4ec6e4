"""From a source and a job to a store: out of the cache if it is there, else built."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shutil
import tempfile
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed.errors import DamagedError, DataError, MissingFileError, UsageError
from textfeed.files import sync, temporary_name
from textfeed.identity.differences import leaves
from textfeed.identity.user_code import NOT_REUSABLE
from textfeed.reading import CHUNK_BYTES, Source, concat_tables
from textfeed.storage.builder import Builder
from textfeed.storage.cache import Cache
from textfeed.storage.jobs import Job
from textfeed.storage.manifest import FILE_NAME, FORMAT_VERSION
from textfeed.storage.options import Build
from textfeed.storage.store import Store

# Raise this whenever the same recipe comes to give other values, so that no earlier result is served.
ENCODING_VERSION = 1
_SAMPLE_ROWS = 8

_log = logging.getLogger("textfeed")


@dataclass(frozen=True)
class Report:
    """How a dataset came to be. After a miss, `changes` compares it with the previous build of its kind."""

    hit: bool
    changes: tuple[str, ...]
    seconds: float
    folder: Path


def prepare(source: Source, job: Job, options: Build) -> tuple[Store, Report]:
    began = time.perf_counter()
    recipe = _recipe(source, job)
    cache = Cache(options.cache_folder)
    if not cache.entry(recipe).is_finished and job.adapt(source):
        recipe = _recipe(source, job)
    changes = [value for key, value in leaves(recipe) if key[-1] == NOT_REUSABLE]
    hit = False
    store: Store | None
    if changes or options.cache is False:
        store = _build_for_now(source, job, recipe, options)
        changes = changes or ["cache=False"]
    else:
        entry = cache.entry(recipe)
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
    return store, Report(hit, tuple(changes), time.perf_counter() - began, store.folder)


def save(source: Source, job: Job, path: Path, options: Build, overwrite: bool) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if not overwrite:
            raise UsageError(f"{path} exists; to replace a saved dataset, pass overwrite=True")
        ours = {FILE_NAME, *(record.name for record in Store(path).manifest.files)}
        if foreign := sorted({each.name for each in path.iterdir()} - ours):
            raise UsageError(f"{path} also holds {foreign[0]!r}, which replacing the dataset would delete")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    new, old = temporary_name(path), temporary_name(path)
    try:
        _build(source, job, _recipe(source, job), new, options)
        if path.exists():
            path.rename(old)
        new.rename(path)
        sync(path.parent)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _recipe(source: Source, job: Job) -> dict[str, Any]:
    @functools.cache
    def sample() -> pa.Table:
        table = next(iter(source.chunks(CHUNK_BYTES))).load()
        job.check_first(table)
        rows = np.unique(np.linspace(0, len(table) - 1, min(len(table), _SAMPLE_ROWS), dtype=int))
        return concat_tables([table.slice(row, 1) for row in rows.tolist()] or [table])

    versions = {"format": FORMAT_VERSION, "encoding": ENCODING_VERSION}
    return {"textfeed": versions, "source": source.recipe()} | job.recipe(sample)


def _open(folder: Path, job: Job) -> Store | None:
    with contextlib.suppress(MissingFileError, DamagedError):
        store = Store(folder, in_cache=True)
        job.adopt(store.features())
        return store
    return None


def _build(source: Source, job: Job, recipe: dict[str, Any], folder: Path, options: Build) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    builder = Builder(source, job, folder, options)
    try:
        try:
            outcomes = builder.write_shards(recipe)
        finally:
            if source.recipe() != recipe["source"]:
                raise DataError(
                    f"{source.name} changed while it was being read; run again once it is written"
                )
    except (DataError, UsageError):
        shutil.rmtree(folder, ignore_errors=True)  # This recipe cannot be finished.
        raise
    builder.write_manifest(outcomes, recipe)


def _build_for_now(source: Source, job: Job, recipe: dict[str, Any], options: Build) -> Store:
    folder = Path(tempfile.mkdtemp(prefix="textfeed-"))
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

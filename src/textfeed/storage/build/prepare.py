"""Runs a job on a source: opens the result from the cache if it is there, and builds it otherwise."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shutil
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from textfeed._base.files import Place, place_of
from textfeed._base.identity.digests import digest_json
from textfeed._base.observing.reads import READS, changed_in
from textfeed._base.overwriting import inputs_of
from textfeed._base.remote import is_url
from textfeed._base.temporary import temporary_folder
from textfeed.encoding import Feature
from textfeed.errors import DamagedError, DataError, MissingFileError
from textfeed.reading import Source
from textfeed.reading.titles import Title, tell_stored
from textfeed.storage.build.choosing import Choose, Choosing
from textfeed.storage.build.executors import hash_ahead
from textfeed.storage.build.jobs import Job
from textfeed.storage.build.watching import get_ready, watching
from textfeed.storage.cache.entries import Cache, Entry, entry_folder
from textfeed.storage.format.manifest import FILE_NAME, FORMAT_VERSION
from textfeed.storage.options import Build
from textfeed.storage.removals import Removal
from textfeed.storage.rows import Rows
from textfeed.storage.saving import check_free, dropped_if_hopeless, publish
from textfeed.storage.store import Store

# Part of every cache key. Raise it whenever a change to a reader, a feature or a named dataset makes the same
# recipe give other values or chunks, so that no earlier result is served.
ENCODING_VERSION = 5

_log = logging.getLogger("textfeed")
# How each store whose values depend on the date was built, so that a loader can rebuild it for another day.
lineage: weakref.WeakKeyDictionary[Store, tuple[Source, Job, Build]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class BuildReport:
    """How a dataset was prepared. It is in `Dataset.report`.

    Attributes:
        hit: Whether the dataset was found in the cache.
        changes: After a miss, why it had to be built, such as what differs from the previous build.
        seconds: How long it took to find or build.
        folder: Where its files are.
        skipped: The number of input rows that `skip_bad_rows` left out.
        skipped_file: The JSON Lines file that lists those rows, if there are any.
        titles: The lines that were skipped above the header, for each file that had a title.
        removed: A `Removal` for each `filter`, `dedup` and `decontaminate` that led here, in order.
        paths: After a build, how each column's pretrained tokenizer ran, and why if that was the slow way.
    """

    hit: bool
    changes: tuple[str, ...]
    seconds: float
    folder: Place
    skipped: int = 0
    skipped_file: Place | None = None
    titles: tuple[Title, ...] = ()
    removed: tuple[Removal, ...] = ()
    paths: dict[str, str] = field(default_factory=dict, hash=False)


def prepare(source: Source, job: Job, options: Build) -> tuple[Store, BuildReport]:
    is_picked = isinstance(source, Rows) and not isinstance(source.selection, range)
    if (job.needs_stored_rows and not isinstance(source, Rows)) or (is_picked and isinstance(job, Choosing)):
        return _on_stored_rows(source, job, options)
    began = time.perf_counter()
    inputs = inputs_of(source, *job.features.values())
    built, changes, has_state = _stored(job.input(source), job, options)
    store = job.result(source, built)
    store.made_from, titles = inputs, tell_stored(source, store.manifest.titles)
    if not has_state and any(each.date for each in job.features.values()):
        lineage[store] = source, job, options
    seconds, skipped = time.perf_counter() - began, store.manifest.skipped
    skipping = skipped.rows if skipped else 0, store.skipped_file
    report = BuildReport(not changes, tuple(changes), seconds, store.folder, *skipping, titles)
    return store, replace(report, paths=job.tokenizer_paths() if changes else {})


def _on_stored_rows(source: Source, job: Job, options: Build) -> tuple[Store, BuildReport]:
    """First store the rows, or the numbers of picked ones, so that the job's entry can refer to them."""
    if isinstance(source, Rows):
        picked = np.asarray(source.selection)
        picking = Choose(job.source_features, {"picked": source.recipe()["rows"]}, lambda _: picked)
        copy, first = prepare(Rows.all_of(source.store, source.name), picking, options)
    else:
        copy, first = prepare(source, Job(job.source_features), options)
    store, second = prepare(Rows.all_of(copy, source.name), job, options)
    changes, seconds = first.changes or second.changes, first.seconds + second.seconds
    return store, replace(second, hit=not changes, changes=changes, seconds=seconds, titles=first.titles)


def _stored(source: Source, job: Job, options: Build) -> tuple[Store, list[str], bool]:
    """What `_found_or_built` gives, and whether a user's function has shown state."""
    hash_ahead(source, options)
    recipe = _recipe(source, job)  # This comes first, because it reports a missing input.
    with watching(source, job, options) as of_functions:
        root, recipe = _cache_root(options), recipe | of_functions
        if not (entry_folder(root, recipe) / FILE_NAME).exists() and job.adapt(source):
            recipe = _recipe(source, job) | of_functions
        return *_found_or_built(source, job, recipe, root, options), bool(job.watch and job.watch.has_state)


def _found_or_built(
    source: Source, job: Job, recipe: dict[str, Any], root: Place, options: Build
) -> tuple[Store, list[str]]:
    """The store, and the reasons why it had to be built. A hit has none."""
    while options.cache is not False and not job.obstacle:
        store, recipe, stale = _look_up(job, recipe, root)
        folder = entry_folder(root, recipe)
        entry = Cache(root).entry(recipe) if isinstance(root, Path) else None
        if store is not None:
            if entry:
                entry.note_use(source.name, recipe)
            return store, []
        get_ready(job, options)
        if job.obstacle:
            break
        with entry.lock() if entry else contextlib.nullcontext():
            if entry and _open(folder):  # Another process built it while this one waited for the lock.
                continue
            changes = stale or (
                entry.explain_miss(source.name, recipe) if entry else [f"it is not in {root}"]
            )
            _log.info("Building %s: %s", source.name, "; ".join(changes))
            store = _built_in_cache(source, job, recipe, root, entry, options)
        return store, [job.obstacle] if job.obstacle else changes
    get_ready(job, options)
    store = _temporary_store(lambda folder: _build(source, job, recipe, folder, options))
    return store, ["cache=False" if options.cache is False else str(job.obstacle)]


def _look_up(job: Job, recipe: dict[str, Any], root: Place) -> tuple[Store | None, dict[str, Any], list[str]]:
    """The cached store, or else None with the recipe to build and the reasons why an entry was stale.

    An entry is stale if a file or variable that the user's functions read has changed. The next key to try
    then includes that change, so each version of the file keeps an entry of its own.
    """
    stale: list[str] = []
    while found := _open(entry_folder(root, recipe)):
        store, features = found
        if not (changed := changed_in(store.manifest.recipe.get(READS, {}))):
            job.adopt(features)
            return store, recipe, []
        stale = [f"{name} changed" for name in changed]
        recipe = recipe | {"after": digest_json([recipe.get("after"), changed])}
    return None, recipe, stale


def _cache_root(options: Build) -> Place:
    if isinstance(options.cache, str) and is_url(options.cache):
        return place_of(options.cache)
    return options.cache_folder


class _Undivided(Rows):
    def parts(self) -> Iterator[Source]:
        yield self


def save(source: Source, job: Job, path: Place, options: Build, overwrite: bool) -> None:
    check_free(path, overwrite, inputs_of(source))
    hash_ahead(source, options)
    recipe = _recipe(source, job)
    if options.chunk_bytes and isinstance(source, Rows):  # The shards are to be cut anew, and not linked.
        source = _Undivided(source.store, source.name, source.selection)
    key = _publishing_key(source, recipe, options)
    publish(path, key, lambda folder: _build(source, job, recipe, folder, options))


def _publishing_key(source: Source, recipe: dict[str, Any], options: Build) -> str:
    return digest_json([recipe, options.chunk_bytes_for(source.size)])


def _recipe(source: Source, job: Job) -> dict[str, Any]:
    versions = {"format": FORMAT_VERSION, "encoding": ENCODING_VERSION}
    return {"textfeed": versions, "source": source.recipe()} | job.recipe()


def _open(folder: Place) -> tuple[Store, dict[str, Feature]] | None:
    with contextlib.suppress(MissingFileError, DamagedError):
        # A damaged local entry is removed. A remote cache is shared, so one reader leaves it alone.
        store = Store(folder, in_cache=isinstance(folder, Path))
        return store, store.features()
    return None


class _NotReusable(Exception):
    """A function turned out to keep state. `finish` completes the build in a folder outside the cache."""

    def __init__(self, finish: Callable[[Path], None]) -> None:
        self.finish = finish


def _build(
    source: Source,
    job: Job,
    recipe: dict[str, Any],
    folder: Place,
    options: Build,
    cache: Place | None = None,
) -> None:
    from textfeed.storage.build.builder import Builder  # Imported here, so that a cache hit is spared it.

    folder.mkdir(parents=True, exist_ok=True)
    builder = Builder(source, job, folder, options, cache)
    with dropped_if_hopeless(folder):
        try:
            builder.write_shards(recipe)
        finally:
            if source.recipe() != recipe["source"]:
                raise DataError(
                    f"{source.name} changed while it was being read; run again once it is written"
                )
    if job.watch and (reads := job.watch.end()):
        recipe = recipe | {READS: reads}
    if cache and job.obstacle:

        def finish(elsewhere: Path) -> None:
            builder.move_to(elsewhere)
            builder.write_manifest(recipe)

        raise _NotReusable(finish)
    builder.offer_parts()
    builder.write_manifest(recipe)


def _built_in_cache(
    source: Source, job: Job, recipe: dict[str, Any], root: Place, entry: Entry | None, options: Build
) -> Store:
    folder = entry_folder(root, recipe)
    build = functools.partial(_build, source, job, recipe, options=options, cache=root)
    try:
        if entry:
            entry.note_use(source.name, recipe)
            build(folder)
            return Store(folder, in_cache=True)
        # Object stores have no locks. Concurrent builds write the same files, and the first to end removes
        # the unused ones, so a build that fails may find the finished entry.
        try:
            publish(folder, _publishing_key(source, recipe, options), build)
        except (DamagedError, MissingFileError):
            if (found := _open(folder)) is None:
                raise
            job.adopt(found[1])
            return found[0]
        return Store(folder)
    except _NotReusable as result:
        return _temporary_store(result.finish)


def _temporary_store(write: Callable[[Path], None]) -> Store:
    """A store outside the cache, whose folder is deleted once nothing refers to it."""
    folder = temporary_folder()
    owner = os.getpid()

    def remove() -> None:
        if os.getpid() == owner:  # A forked worker must not delete its parent's files.
            shutil.rmtree(folder, ignore_errors=True)

    try:
        write(folder)
        store = Store(folder)
    except BaseException:
        remove()
        raise
    weakref.finalize(store, remove)
    return store

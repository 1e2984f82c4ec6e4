"""Stores the rows of a user's generator function."""

import contextlib

from textfeed._base.identity.user_code import UserCode
from textfeed._base.observing.io_monitor import io_hooks
from textfeed._base.observing.watch import Watch
from textfeed.errors import UsageError
from textfeed.reading import Source
from textfeed.reading.generators import GeneratorSource
from textfeed.storage.build.jobs import Job
from textfeed.storage.build.prepare import BuildReport, prepare
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows
from textfeed.storage.store import Store


def store_generated(code: UserCode, build: Build) -> tuple[Rows, BuildReport]:
    """The rows of `read(function)`: from the cache if they are there, else from running the function."""
    if build.executor == "ray":
        raise UsageError("a generator runs in this process, so executor='ray' does not apply to it")
    source = GeneratorSource(code)
    with contextlib.closing(source.items):
        store, report = prepare_watched(source, source.items.watch, build)
    if build.cache is not False:
        source.items.watch.warn()
    return Rows.all_of(store, source.name), report


def prepare_watched(source: Source, watch: Watch, build: Build) -> tuple[Store, BuildReport]:
    """Copies a source that runs a user's generator. The copy is cached only if `watch` finds that safe."""
    job = Job({})
    job.watch = watch
    with io_hooks():
        watch.go_on(may_reorder=False)
        return prepare(source, job, build)

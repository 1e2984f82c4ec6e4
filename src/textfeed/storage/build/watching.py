"""Puts the user's functions in a job under a `Watch`. A job without any does not import `observing`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from textfeed._base.identity.user_code import Call
from textfeed.errors import ClusterError, RowError
from textfeed.reading import Source
from textfeed.storage.build.jobs import Job
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed._base.observing.watch import Watch


@contextlib.contextmanager
def watching(source: Source, job: Job, options: Build) -> Iterator[dict[str, Any]]:
    """Makes the first calls, and gives the functions' part of the recipe."""
    if not job.codes:
        yield {}
        return
    from textfeed._base.observing.first_calls import KEY_CALLS
    from textfeed._base.observing.io_monitor import io_hooks
    from textfeed._base.observing.watch import FIRST_CALLS, Watch
    from textfeed.storage.build.streams import parts_for

    # The build's own chunks, so that these calls get the very rows that it would give them.
    chunks = (chunk for part in parts_for(source, options) for chunk in part.chunks())
    heads: list[pa.Table] = []

    def calls() -> Iterator[Call]:
        for index in itertools.count():
            if index == len(heads):
                if sum(map(len, heads)) >= FIRST_CALLS or (chunk := next(chunks, None)) is None:
                    return
                heads.append(chunk.load().slice(0, FIRST_CALLS))
                if not index:
                    job.check_first(heads[0])
            with contextlib.suppress(RowError):  # The build will meet this row, and knows its line.
                yield from job.calls(heads[index])

    with io_hooks():
        job.watch = watch = Watch(job.codes, job.apply, calls)
        job.head = _joined(heads, KEY_CALLS)
        try:
            yield watch.recipe
        finally:
            job.watch = job.head = None
    if options.cache is not False:
        watch.warn()


def _joined(heads: list[pa.Table], rows: int) -> pa.Table | None:
    """None if joining them would change a row."""
    some = [head for head in heads if len(head)]
    is_alike = some and all(head.schema.equals(some[0].schema) for head in some)
    return pa.concat_tables(some).slice(0, rows) if is_alike else None


def get_ready(job: Job, options: Build) -> None:
    """After a cache miss, decide whether the functions may run out of order. On a cluster, they must."""
    if not (job.codes and (watch := job.watch)):
        return
    is_cluster = options.executor == "ray"
    may_reorder = watch.is_portable if is_cluster else job.may_reorder(watch, options.threads)
    watch.go_on(may_reorder=may_reorder, is_remote=is_cluster, assume_stateless=options.assume_stateless)
    if is_cluster and watch.in_order:
        raise refusal(watch, watch.in_order)


def refusal(watch: Watch | None, reason: str) -> ClusterError:
    return ClusterError(
        f"a cluster could give other results for the function {watch and watch.name}: {reason}. Run this "
        "step without executor='ray'; or, if a row's result is the same in any process and any order, pass "
        "assume_stateless=True"
    )

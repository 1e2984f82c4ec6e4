"""What `dedup` and `decontaminate` build: a table that says, for each row, which other row it matched."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import one_array, to_arrow, to_numpy
from textfeed.cleaning.scanning import scan
from textfeed.storage.build.jobs import Job, Step
from textfeed.storage.build.prepare import BuildReport, prepare
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows

MATCH = "match"


class Matches(NamedTuple):
    """`rows` has one column, `MATCH`: -1, or a row's number among all the rows that it was compared with."""

    rows: Rows
    report: BuildReport

    def of_rows(self, start: int, stop: int | None = None) -> Matches:
        return self._replace(rows=self.rows.select(slice(start, stop)))

    def parts(self) -> Iterator[tuple[int, I64]]:
        return ((first, to_numpy(part[MATCH])) for first, part in scan(self, [MATCH]))

    def whole(self) -> I64:
        return np.concatenate([np.empty(0, np.int64), *(part for _, part in self.parts())])


def table_of_matches(matches: I64) -> pa.Table:
    return pa.table([to_arrow(matches)], [MATCH])


def stored_matches(
    name: str, recipe: dict[str, Any], compute: Callable[[], Iterator[I64]], build: Build
) -> Matches:
    """The blocks that `compute` yields on this machine, or else those that the cache has for `recipe`."""
    here = dataclasses.replace(
        build, executor="threads", address=None, assume_stateless=False, progress=False
    )
    store, report = prepare(_Computed(name, recipe, compute), Job({}), here)
    return Matches(Rows.all_of(store, name), report)


class _Computed:
    """Matches as a `reading.Source`."""

    size = 0

    def __init__(self, name: str, recipe: dict[str, Any], compute: Callable[[], Iterator[I64]]) -> None:
        self.name, self._recipe, self._compute = name, recipe, compute

    def recipe(self) -> dict[str, Any]:
        return self._recipe

    def chunks(self, chunk_bytes: int) -> Iterator[_Block]:
        blocks = self._compute()
        yield _Block(next(blocks, np.empty(0, np.int64)))
        yield from map(_Block, blocks)


class _Block(NamedTuple):
    matches: I64
    size: int = 0

    def load(self) -> pa.Table:
        return table_of_matches(self.matches)

    def locate(self, row: int) -> str:
        return f"row {row}"


class ColumnsJob(Job):
    """Computes a table, with a row for each row of a chunk, from some of its columns."""

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__({})
        self.columns = list(columns)

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        return contextlib.nullcontext(self._step)

    def _step(self, table: pa.Table) -> pa.Table:
        """A chunk may span two shards, whose text need not be copied into one array."""
        table = table.select(self.columns)
        parts = [batch.columns for batch in table.to_batches()] or [list(map(one_array, table.columns))]
        return pa.concat_tables(map(self.compute, parts))

    def compute(self, cells: list[pa.Array]) -> pa.Table:
        raise NotImplementedError

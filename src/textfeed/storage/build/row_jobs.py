"""`map` and `filter`: the jobs that call a user's function on each row."""

from __future__ import annotations

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from textfeed._base.identity.user_code import Call, UserCode
from textfeed._base.json_values import python_values
from textfeed._base.ragged import is_list, split_lists, to_arrow, to_numpy
from textfeed.encoding import Feature
from textfeed.encoding.companion import Companion
from textfeed.encoding.feature import IGNORE
from textfeed.errors import DataError, RowError, UsageError, show
from textfeed.reading import concat_tables, table_from_rows
from textfeed.reading.tables.class_names import field_after_change
from textfeed.storage.build.choosing import Choosing
from textfeed.storage.build.jobs import Job, Step

if TYPE_CHECKING:
    from textfeed._base.observing.watch import Watch

Row = dict[str, Any]
_PART_ROWS = 1000


def rows_of(table: pa.Table, encoded: Mapping[str, object]) -> list[Row]:
    """Rows as users see them: dicts, with a NumPy array for each list in an `encoded` column."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in encoded and is_list(column.type):
            offsets, values = split_lists(column.combine_chunks())
            ids = to_numpy(values)
            ids = ids.astype(np.int64 if ids.dtype.kind in "iu" else ids.dtype)
            columns.append([ids[start:stop] for start, stop in itertools.pairwise(offsets.tolist())])
        else:
            columns.append(python_values(column))
    return list(map(dict, map(zip, itertools.repeat(table.column_names), zip(*columns, strict=True))))


class RowBatch:
    """Some rows of a chunk, to be worked on here or in another process."""

    def __init__(self, table: pa.Table, first_row: int, encoded: Mapping[str, object]) -> None:
        self.table = table
        self.first_row = first_row
        self.encoded = encoded

    def __reduce__(self) -> tuple[Any, ...]:
        # Copy the rows, since pickling a slice would send the whole chunk's buffers.
        return RowBatch, (self.table.take(to_arrow(np.arange(len(self.table)))), self.first_row, self.encoded)


class RowJob(Job, ABC):
    """Splits a chunk into parts, runs `work` on each, and joins the results."""

    option: str

    def __init__(self, features: Mapping[str, Feature], code: UserCode) -> None:
        super().__init__(features)
        self._code = code
        self._encoded = dict.fromkeys(features)

    @property
    def codes(self) -> dict[str, UserCode]:
        return {self.option: self._code}

    def calls(self, table: pa.Table) -> list[Call]:
        return [(self._code, row) for row in rows_of(table, self._encoded)]

    def may_reorder(self, watch: Watch, threads: int) -> bool:
        """Every row needs a call, so the only gain is from running them in several processes."""
        return threads > 1 and watch.is_portable

    @contextlib.contextmanager
    def running(self, processes: int) -> Iterator[Step]:
        watch = cast("Watch", self.watch)
        if watch.in_order:
            work = partial(self.work, partial(watch.result, self._code))
            yield partial(self._step, lambda parts: watch.run(lambda: [work(part) for part in parts]))
            return
        with watch.spread(self._code, processes) as function:
            yield partial(self._step, partial(function.map, self._work_with))

    @classmethod
    def _work_with(cls, function: Callable[[Row], Any], part: RowBatch) -> Any:
        return cls.work(partial(cls.apply, function), part)

    def _step(self, work_on: Callable[[list[RowBatch]], list[Any]], table: pa.Table) -> pa.Table:
        if len(table) and not table.num_columns:  # Arrow miscounts the rows in a slice of such a table.
            raise DataError(f"{self.option} met a whole chunk of rows that have no columns, such as `{{}}`")
        starts = range(0, len(table), _PART_ROWS)
        parts = [RowBatch(table.slice(start, _PART_ROWS), start, self._encoded) for start in starts]
        return self._join(table, work_on(parts) if parts else [])

    @staticmethod
    def work(call: Callable[[Row], Any], part: RowBatch) -> Any:
        """One part's result, where `call(row)` calls the user's function. It may run in another process."""
        return [call(row) for row in rows_of(part.table, part.encoded)]

    @abstractmethod
    def _join(self, table: pa.Table, results: list[Any]) -> pa.Table: ...


def _name_row(error: Exception, row: Row) -> None:
    error.add_note(f"The function was given {show(row)}.")


class Filter(RowJob, Choosing):
    option = "filter"

    @staticmethod
    def apply(function: Callable[[Row], Any], row: Row) -> bool:
        try:
            return bool(function(row))
        except Exception as error:
            _name_row(error, row)
            raise

    def _join(self, table: pa.Table, results: list[list[bool]]) -> pa.Table:
        kept = itertools.chain.from_iterable(results)
        return self.chosen(table, np.flatnonzero(np.fromiter(kept, bool)))


class Map(RowJob):
    option = "map"

    def __init__(self, features: Mapping[str, Feature], code: UserCode) -> None:
        super().__init__(features, code)
        self._valid_ids = {name: feature.valid_ids for name, feature in features.items()}
        self._companions = {name: each for name, each in features.items() if isinstance(each, Companion)}

    @staticmethod
    def apply(function: Callable[[Row], Any], row: Row) -> Row:
        try:
            result = function(row)
        except Exception as error:
            _name_row(error, row)
            raise
        if type(result) is not dict and not isinstance(result, Mapping):
            raise UsageError(f"map's function returns a dict of new or changed columns, not {show(result)}")
        return dict(result)  # A copy, since the function may reuse its dict.

    @staticmethod
    def work(call: Callable[[Row], Row], part: RowBatch) -> pa.Table:
        return _changed(part, RowJob.work(call, part))

    def _join(self, table: pa.Table, results: list[pa.Table]) -> pa.Table:
        changed = concat_tables(results or [table])
        for name, valid in self._valid_ids.items():
            if valid is not None:
                check_ids(name, changed[name], valid)
        for name, companion in self._companions.items():
            companion.check_change(name, table, changed)
        return changed


def _changed(part: RowBatch, results: list[Row]) -> pa.Table:
    """The part's table with the columns that the function returned."""
    table = part.table
    # Where only some results have a column, the other rows keep their value.
    for name in set(table.column_names) & set().union(*results):
        if not all(name in result for result in results):
            old = rows_of(table.select([name]), part.encoded)
            results = [kept | result for kept, result in zip(old, results, strict=True)]
    try:
        changes = table_from_rows(results) if any(results) else table.select([])
    except RowError as error:
        raise RowError(part.first_row + error.row, f"map's result: {error.cause}") from None
    for name, column in zip(changes.column_names, changes.columns, strict=True):
        if name in part.encoded:
            column = still_encoded(name, column, table[name].type)
        place = table.schema.get_field_index(name)
        if place < 0:
            table = table.append_column(name, column)
        else:
            table = table.set_column(place, field_after_change(table, name, column), column)
    return table


def still_encoded(name: str, column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    with contextlib.suppress(pa.ArrowException):
        converted = column.combine_chunks().cast(kind)
        if not converted.null_count and not (is_list(kind) and converted.values.null_count):
            return converted
    raise UsageError(
        f"column {name!r} is encoded, so map must leave {kind} in it; give new values a new name"
    )


def check_ids(name: str, column: pa.ChunkedArray, valid: range) -> None:
    for chunk in column.chunks:
        ids = to_numpy(split_lists(chunk)[1] if is_list(chunk.type) else chunk)
        ids = ids[ids != IGNORE]
        for extreme in (int(ids.min()), int(ids.max())) if len(ids) else ():
            if extreme not in valid:
                raise UsageError(f"map put {extreme} in the column {name!r}, which has no such id")

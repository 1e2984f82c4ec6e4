"""`map_batches`: a user's function from a table of rows to a new one.

The job's source packs each batch into one row. So batches do not depend on chunk borders, and the function is
watched, cached and spread over processes just as that of `map` is.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_bytes
from textfeed._base.identity.user_code import Call, UserCode
from textfeed._base.json_values import is_json
from textfeed._base.ragged import is_list, is_string, join_lists, one_array, split_lists, to_arrow
from textfeed.encoding import Feature
from textfeed.encoding.companion import Companion
from textfeed.errors import DataError, RowError, UsageError, show, show_all
from textfeed.reading import Source, concat_tables
from textfeed.reading.memory import UNNAMED_INDEX, compact_copy
from textfeed.reading.tables.class_names import stored_namings, with_namings
from textfeed.reading.tables.joining import holds_json, plain_array, plain_type
from textfeed.reading.tables.slices import serialise
from textfeed.reading.tables.values import column_from_values
from textfeed.storage.build.row_jobs import RowBatch, RowJob, check_ids, still_encoded
from textfeed.storage.rows import Rows, RowsChunk

_FIRST_ROW, _BATCH = "first row", "batch"


class _InBatches:
    def __init__(self, rows: Rows, batch_size: int) -> None:
        self._rows, self._batch_size = rows, batch_size
        self.name, self.size, self.recipe = rows.name, rows.size, rows.recipe
        self.sources = [rows]  # The build keeps their list of skipped rows.

    def chunks(self, chunk_bytes: int) -> Iterator[_BatchesChunk]:
        starts = {each.start - each.start % self._batch_size for each in self._rows.chunks(chunk_bytes)}
        rows = self._rows.in_base()
        for start, stop in itertools.pairwise([*sorted(starts), len(rows)]):
            yield _BatchesChunk(RowsChunk(rows, start, stop), self._batch_size)


class _BatchesChunk(NamedTuple):
    chunk: RowsChunk
    batch_size: int

    @property
    def size(self) -> int:
        return self.chunk.size

    def load(self) -> pa.Table:
        table = self.chunk.load()
        if not table.num_columns:
            raise UsageError("map_batches needs a dataset that has a column")
        rows = pa.StructArray.from_arrays(list(map(one_array, table.columns)), fields=list(table.schema))
        starts = np.arange(0, len(table), self.batch_size)
        batches = join_lists(np.append(starts, len(table)), rows)
        return pa.Table.from_arrays([to_arrow(starts + self.chunk.start), batches], [_FIRST_ROW, _BATCH])

    def locate(self, row: int) -> str:
        return f"the batch that begins at {self.chunk.locate(row * self.batch_size)}"


class _Batch(NamedTuple):
    first_row: int
    table: pa.Table

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies the rows, since a slice would bring the whole chunk along."""
        return _Batch, (self.first_row, compact_copy(self.table))


def _batches_in(packed: pa.Table) -> list[_Batch]:
    offsets, rows = split_lists(one_array(packed[_BATCH]))
    table = pa.Table.from_struct_array(rows)
    spans = zip(packed[_FIRST_ROW].to_pylist(), itertools.pairwise(offsets.tolist()), strict=True)
    return [_Batch(first, table.slice(start, stop - start)) for first, (start, stop) in spans]


@dataclass(eq=False)
class _Result:
    table: pa.Table

    def __repr__(self) -> str:
        """The first results are compared by this, and are part of the cache key."""
        return digest_bytes(serialise(compact_copy(self.table)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A column that the function passed on is still a slice, and would bring its whole chunk along."""
        return _Result, (compact_copy(self.table),)


class MapBatches(RowJob):
    option = "map_batches"
    needs_stored_rows = True

    def __init__(self, features: Mapping[str, Feature], code: UserCode, batch_size: int) -> None:
        super().__init__(features, code)
        self._batch_size = batch_size
        self._valid_ids = {name: feature.valid_ids for name, feature in features.items()}
        self._companions = {name: each for name, each in features.items() if isinstance(each, Companion)}
        self._together = [{name, *each.companions(name)} for name, each in features.items()]
        self._shards: list[tuple[int, list[str]]] = []

    def recipe(self) -> dict[str, Any]:
        return {"batch_size": self._batch_size}

    def input(self, source: Source) -> Source:
        return _InBatches(cast(Rows, source), self._batch_size)

    def calls(self, table: pa.Table) -> list[Call]:
        return [(self._code, batch) for batch in _batches_in(table)]

    @staticmethod
    def apply(function: Callable[[pa.Table], Any], batch: _Batch) -> _Result:
        try:
            table = _table_from(function(batch.table))
            table.validate(full=True)  # Kernels will trust its offsets.
            return _Result(table)
        except Exception as error:
            error.add_note(
                f"The function was given the {len(batch.table):,} rows from row {batch.first_row} on, as an "
                'Arrow table. For a list of Python values, write batch["name"].to_pylist().'
            )
            raise

    @staticmethod
    def work(call: Callable[[Any], _Result], part: RowBatch) -> list[_Result]:
        return list(map(call, _batches_in(part.table)))

    def _join(self, table: pa.Table, results: list[list[_Result]]) -> pa.Table:
        given = pa.Table.from_struct_array(split_lists(one_array(table[_BATCH]))[1])
        objects = [each.name for each in given.schema if holds_json(each.type)]
        tables = [self._typed_like(given, objects, each.table) for each in itertools.chain(*results)]
        tables = list(filter(len, tables)) or tables[:1] or [given]
        self._kept_in(each.column_names for each in tables)
        joined = concat_tables(tables)
        for name in self._valid_ids.keys() & joined.column_names:
            if (valid := self._valid_ids[name]) is not None:
                check_ids(name, joined[name], valid)
            if name in self._companions:
                try:
                    self._companions[name].check_change(name, joined, joined)
                except RowError as error:  # It counts the rows of the result, which have no line in a file.
                    raise DataError(error.cause) from None
        return joined

    def _typed_like(self, given: pa.Table, objects: list[str], table: pa.Table) -> pa.Table:
        """Gives encoded columns, and the columns of `objects`, the types that they have in `given`."""
        names = table.column_names
        for together in self._together:
            if (present := together.intersection(names)) and present != together:
                raise UsageError(
                    f"map_batches must keep all of {show_all(sorted(together))}, or none of them"
                )
        for name in (each for each in objects if each in names):
            table = table.set_column(names.index(name), name, _objects_again(table[name], given[name]))
        for name in self._encoded.keys() & names:
            table = table.set_column(
                names.index(name), name, still_encoded(name, table[name], given[name].type)
            )
        return table

    def _kept_in(self, columns: Iterable[Iterable[str]]) -> set[str]:
        """The encoded columns among these lists of names. A gap in such a column could not be stored."""
        first, *others = (self._encoded.keys() & each for each in columns)
        for name in (min(first ^ each) for each in others if each != first):
            raise UsageError(f"map_batches left the encoded column {name!r} out of some batches only")
        return first

    def count(self, draft: pa.Table) -> tuple[int, list[str]]:
        return len(draft), draft.column_names

    def tally(self, counts: tuple[int, list[str]]) -> None:
        self._shards.append(counts)

    def learn(self) -> None:
        """Only now is it known which encoded columns the function keeps."""
        kept = self._kept_in([names for rows, names in self._shards if rows] or [self._shards[0][1]])
        self.features = {name: feature for name, feature in self.features.items() if name in kept}


def _objects_again(column: pa.ChunkedArray, given: pa.ChunkedArray) -> pa.ChunkedArray:
    """`to_pydict` and `to_pandas` give objects as JSON text. Returned unchanged, they stay objects."""
    import pyarrow.compute as pc

    texts, objects = one_array(column), one_array(given)
    while is_list(texts.type) and is_list(objects.type):
        texts, objects = texts.flatten(), objects.flatten()
    is_text_of_objects = is_string(texts.type) and is_json(objects.type)
    if is_text_of_objects and pc.all(pc.is_in(texts.drop_null(), objects.storage)).as_py():
        return column.cast(given.type)
    return column


def _table_from(result: Any) -> pa.Table:
    namings = {}
    if hasattr(result, "__arrow_c_stream__"):
        table = (
            result if isinstance(result, pa.Table) else pa.RecordBatchReader.from_stream(result).read_all()
        )
        names = [name for name in table.column_names if name != UNNAMED_INDEX]
        if len(set(names)) < len(names):
            raise UsageError(f"map_batches' function gave two columns one name: {show_all(names)}")
        if not table.schema.metadata and all(plain_type(kind) == kind for kind in table.schema.types):
            return table.select(names)
        namings = stored_namings(table.schema, {name: name for name in names})
        result = {name: table[name] for name in names}
    if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
        raise UsageError(f"map_batches' function returns a table or a dict of columns, not {show(result)}")
    columns = {name: _column_from(values, name) for name, values in result.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise UsageError(f"map_batches' function gave columns of different lengths: {lengths}")
    return with_namings(pa.table(columns), namings)


def _column_from(values: Any, name: str) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return plain_array(one_array(values))
    if isinstance(values, pa.Array):
        return plain_array(values)
    if hasattr(values, "__arrow_c_stream__"):  # A series of pandas or Polars.
        return _column_from(pa.chunked_array(values), name)
    if hasattr(values, "__array__") and (array := np.asarray(values)).ndim and array.dtype.kind in "biuf":
        column = pa.array(array.flatten())  # A copy, since the function may reuse its buffer.
        for axis in range(array.ndim - 1, 0, -1):
            column = join_lists(np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis], column)
        return plain_array(column)
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise UsageError(f"map_batches' function must give a list or array for {name!r}, not {show(values)}")
    try:
        return column_from_values(list(values), name)
    except RowError as error:
        raise DataError(f"map_batches' result: {error.cause}") from None

"""Rows in memory: a list of dicts, a dict of lists, or any table with Arrow's stream interface."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.json_values import python_values
from textfeed.errors import DataError, RowError, UsageError, show
from textfeed.reading.options import Options, names_from
from textfeed.reading.source import Chunk
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.class_names import named_like
from textfeed.reading.tables.columns import Selection, match_path
from textfeed.reading.tables.joining import (
    concat_tables,
    empty_batch,
    needed_columns,
    normalise,
    select_columns,
)
from textfeed.reading.tables.slices import BATCH_ROWS, bytes_before_rows, chunks_of, cut_table, serialise
from textfeed.reading.tables.values import column_from_values, table_from_rows

_PLACE = "the data in memory, row"
UNNAMED_INDEX = "__index_level_0__"  # What pandas adds once its rows were shuffled or filtered.


class MemorySource:
    name = "memory"

    def __init__(self, data: Any, options: Options) -> None:
        self._options = options
        if hasattr(data, "with_format"):  # A Hugging Face dataset. Slicing applies its row selection.
            if not hasattr(data, "num_rows") or isinstance(data, Mapping):
                raise UsageError(f"read takes one split with a length, not a {type(data).__name__}")
            data = data.with_format("arrow")[:]
        is_table = hasattr(data, "__arrow_c_stream__")
        read = table_from_arrow if is_table else _from_columns if isinstance(data, Mapping) else _from_rows
        self._table = read(data, options.columns)

    @functools.cached_property
    def size(self) -> int:
        return int(bytes_before_rows(self._table)[-1])

    def recipe(self) -> dict[str, Any]:
        # Digested on every call: the table may share its buffers with an array that the user changes.
        table = self._table
        starts = range(0, max(1, len(table)), BATCH_ROWS)
        digests = [digest_bytes(serialise(compact_copy(table.slice(start, BATCH_ROWS)))) for start in starts]
        return self._options.recipe(digest_json(digests))

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return chunks_of(cut_table(self._table, _PLACE, 0, None, chunk_bytes), chunk_bytes, self.size)


def compact_copy(table: pa.Table) -> pa.Table:
    """A copy with one array per column, so that equal tables serialise to equal bytes."""
    columns = zip(table.schema.names, table.columns, strict=True)
    copies = {name: pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for name, column in columns}
    return named_like(table_of(copies, len(table)), [table])


def table_from_arrow(data: Any, selection: Selection | None) -> pa.Table:
    try:
        reader = pa.RecordBatchReader.from_stream(data)
        if UNNAMED_INDEX in reader.schema.names:
            reader = reader.read_all().drop_columns(UNNAMED_INDEX).to_reader()
        batches = [
            batch.slice(start, BATCH_ROWS) for batch in reader for start in range(0, len(batch), BATCH_ROWS)
        ]
        return concat_tables(normalise(batch, selection) for batch in batches or [empty_batch(reader.schema)])
    except pa.ArrowException as error:
        raise DataError(f"the {type(data).__name__} cannot be read as a table: {error}") from None


def _from_rows(rows: Any, selection: Selection | None) -> pa.Table:
    if selection is not None and not rows:
        return table_of({name: pa.nulls(0) for name in selection}, 0)
    if selection is not None and all(isinstance(row, dict) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row if isinstance(key, str))
        found = [match_path(asked, keys) for asked in selection.values()]
        if all(found):  # Else the error below lists every key.
            needed = [match[0] for match in found if match]
            rows = [{key: row.get(key) for key in needed} for row in rows]
    return _in_batches(len(rows), lambda batch: table_from_rows(rows[batch]), selection)


def _from_columns(data: Mapping[str, Any], selection: Selection | None) -> pa.Table:
    names = needed_columns(list(names_from(list(data), "data")), selection)
    columns = {name: _values_of(name, data[name]) for name in names}
    if len(lengths := set(map(len, columns.values()))) > 1:
        found = ", ".join(f"{show(name)} has {len(values):,}" for name, values in columns.items())
        raise UsageError(f"the lists in a dict of columns must be equally long, but {found}")

    def convert(batch: slice) -> pa.Table:
        arrays = {name: column_from_values(values[batch], name) for name, values in columns.items()}
        return table_of(arrays, len(arrays[names[0]]))

    return _in_batches(max(*lengths, 1), convert, selection)


def _values_of(name: str, column: Any) -> Any:
    if hasattr(column, "__arrow_c_stream__") or isinstance(column, pa.Array):  # Also a series.
        with contextlib.suppress(pa.ArrowException):  # A series of pandas may mix types.
            return python_values(column if isinstance(column, pa.Array) else pa.chunked_array(column))
    if isinstance(column, str | bytes | Mapping | Set) or not isinstance(column, Collection):
        raise UsageError(
            f"a dict has paths, or a list for each column, but {show(name)} is {show(column)}; "
            "for a single row, pass [data]"
        )
    return column if isinstance(column, list | np.ndarray) else list(column)


def _in_batches(count: int, convert: Callable[[slice], pa.Table], selection: Selection | None) -> pa.Table:
    tables = []
    for start in range(0, count, BATCH_ROWS):
        try:
            tables.append(convert(slice(start, start + BATCH_ROWS)))
        except RowError as error:
            raise DataError(f"{_PLACE} {start + error.row}: {error.cause}") from None
    try:
        return select_columns(concat_tables(tables), selection)
    except RowError as error:
        raise DataError(f"{_PLACE} {error.row}: {error.cause}") from None

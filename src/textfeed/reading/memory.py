"""Rows that are in memory already: a list of dicts, or any table with Arrow's stream interface."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed.errors import DataError, RowError, UsageError
from textfeed.reading.options import Options
from textfeed.reading.source import Chunk
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.class_names import named_like
from textfeed.reading.tables.columns import Selection, match_path
from textfeed.reading.tables.joining import concat_tables, empty_batch, normalise, select_columns
from textfeed.reading.tables.slices import BATCH_ROWS, bytes_before_rows, chunks_of, cut_table, serialise
from textfeed.reading.tables.values import table_from_rows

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
        read = table_from_arrow if hasattr(data, "__arrow_c_stream__") else _from_rows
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
    tables = []
    for start in range(0, len(rows), BATCH_ROWS):
        try:
            tables.append(table_from_rows(rows[start : start + BATCH_ROWS]))
        except RowError as error:
            raise DataError(f"{_PLACE} {start + error.row}: {error.cause}") from None
    try:
        return select_columns(concat_tables(tables), selection)
    except RowError as error:
        raise DataError(f"{_PLACE} {error.row}: {error.cause}") from None

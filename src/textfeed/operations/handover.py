"""Gives stored rows to other libraries, with one type for each column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.extras import require
from textfeed._base.json_values import holds_objects, python_values
from textfeed._base.kernels import I64
from textfeed.errors import DataError, show
from textfeed.reading import CHUNK_BYTES, concat_tables
from textfeed.storage.rows import Rows

_ROWS_AT_A_TIME = 1 << 20


def blank_table(sources: Iterable[tuple[Rows, list[str]]]) -> pa.Table:
    """An empty table whose types fit these columns in every row. Shards of JSON may differ in them."""
    schemas = (rows.take(_one_row_of_each_shard(rows), names).schema for rows, names in sources)
    return concat_tables(
        pa.table([pa.nulls(0, kind) for kind in each.types], schema=each) for each in schemas
    )


def with_types_of(blank: pa.Table, table: pa.Table) -> pa.Table:
    joined = concat_tables([blank, table])
    for field in blank.schema:
        if joined[field.name].type != field.type:  # A blank table cannot tell how large the integers are.
            raise DataError(
                f"the column {show(field.name)} has fractions, and integers too large to be kept exactly "
                "beside them; give it one type with `map`"
            )
    return joined


def _one_row_of_each_shard(rows: Rows) -> I64:
    first_rows = rows.store.base.first_rows
    found = np.full(len(first_rows), -1)
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        positions = np.arange(start, min(start + _ROWS_AT_A_TIME, len(rows)))
        found[np.searchsorted(first_rows, rows.select(positions).in_base().selection, "right")] = positions
    return found[found >= 0]


def arrow_stream(rows: Rows) -> pa.RecordBatchReader:
    blank = blank_table([(rows, rows.store.manifest.columns)])

    def batches() -> Iterator[pa.RecordBatch]:
        for chunk in rows.chunks(CHUNK_BYTES):
            yield from filter(len, with_types_of(blank, chunk.load()).to_batches())

    return pa.RecordBatchReader.from_batches(blank.schema, batches())


def data_frame(table: pa.Table) -> Any:
    """pandas has no type for JSON objects, or for texts among lists, so those become Python values."""
    pandas = require("pandas", "to_pandas")
    odd = [each.name for each in table.schema if holds_objects(each.type) or pa.types.is_union(each.type)]
    frame = table.drop_columns(odd).to_pandas()
    for name in odd:
        frame.insert(
            table.column_names.index(name), name, pandas.Series(python_values(table[name]), dtype=object)
        )
    return frame

"""Whole rows, as Parquet and as JSON Lines."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import IO, Any

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.ragged import is_list, one_array, row_holding, split_lists, to_numpy
from textfeed.encoding import Feature
from textfeed.errors import DataError, UsageError
from textfeed.exporting.tf_examples import record_file
from textfeed.storage.build.row_jobs import Row, rows_of

_ROWS_AT_A_TIME = 1024


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    """A row group for each table."""
    import pyarrow.parquet as pq

    for field in schema:
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
        except pa.ArrowNotImplementedError:
            is_mixed = pa.types.is_union(field.type)
            what = "texts in some rows and token lists in others" if is_mixed else field.type
            raise UsageError(
                f"{field.name!r} holds {what}, which Parquet cannot; "
                f"{'encode' if is_mixed else 'change'} it, or leave it out with select="
            ) from None
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def write_json_lines(tables: Iterable[pa.Table], encoded: Mapping[str, Feature], path: Place) -> None:
    import orjson

    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE

    def convert(value: object) -> object:
        if isinstance(value, datetime):  # Where pandas is installed, Arrow gives its Timestamp.
            return value.isoformat()
        if isinstance(value, Decimal):
            return orjson.Fragment(str(value))
        raise TypeError

    def line(number: int, row: Row) -> bytes:
        try:
            return orjson.dumps(row, convert, option=options)
        except TypeError as error:
            with contextlib.suppress(TypeError, ValueError):  # orjson refuses integers beyond 64 bits.
                return f"{json.dumps(row, ensure_ascii=False, allow_nan=False, default=_listed)}\n".encode()
            if len(row) == 1:
                raise DataError(f"row {number}, column {next(iter(row))!r}: {error}") from None
            for name, value in row.items():
                line(number, {name: value})
            raise

    count = 0
    with record_file(path) as file:
        for table in tables:
            for start in range(0, len(table), _ROWS_AT_A_TIME):
                part = table.slice(start, _ROWS_AT_A_TIME)
                _refuse_infinity(part, count)
                file.write(b"".join(line(*each) for each in enumerate(rows_of(part, encoded), count)))
                count += len(part)


def _listed(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError


def _refuse_infinity(table: pa.Table, first_row: int) -> None:
    """orjson would write null for it. That suits NaN, but would lose an infinite value."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if (row := _first_infinite(one_array(column))) is not None:
            raise DataError(f"row {first_row + row}, column {name!r}: JSON has no infinite numbers")


def _first_infinite(array: Any) -> int | None:
    if is_list(array.type):
        offsets, values = split_lists(array)
        place = _first_infinite(values)
        return None if place is None else row_holding(offsets, place)
    if pa.types.is_struct(array.type):
        return min((row for row in map(_first_infinite, array.flatten()) if row is not None), default=None)
    if not pa.types.is_floating(array.type):
        return None
    places = np.flatnonzero(np.isinf(to_numpy(array.fill_null(0) if array.null_count else array)))
    return int(places[0]) if len(places) else None

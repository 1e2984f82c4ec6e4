"""Finds the file, row and column of a stored value that Python has no object for."""

import bisect
import contextlib
from collections.abc import Iterator

import pyarrow as pa

from textfeed._base.json_values import ValueFault, python_values
from textfeed.errors import DataError
from textfeed.reading.source import Chunk


@contextlib.contextmanager
def placing_values(chunk: Chunk, table: pa.Table) -> Iterator[None]:
    """Around making Python's values from `table`, which has the chunk's first rows."""
    try:
        yield
    except ValueFault:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if _fault_in(column):
                row = _first_faulty(column)
                raise DataError(
                    f"{chunk.locate(row)}, column {name!r}: {_fault_in(column[: row + 1])}"
                ) from None
        raise


def _first_faulty(column: pa.ChunkedArray) -> int:
    return bisect.bisect(range(len(column)), False, key=lambda row: bool(_fault_in(column[: row + 1])))


def _fault_in(column: pa.ChunkedArray) -> ValueFault | None:
    try:
        python_values(column)
    except ValueFault as fault:
        return fault
    return None

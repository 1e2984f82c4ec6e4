"""Names the file, row and column of an Arrow value that Python cannot represent, such as the year 10000."""

import bisect
import contextlib
from collections.abc import Iterator

import pyarrow as pa

from textfeed._base.json_values import ValueFault, python_values
from textfeed.errors import DataError
from textfeed.reading.source import Chunk


@contextlib.contextmanager
def locating_value_errors(chunk: Chunk, table: pa.Table) -> Iterator[None]:
    """Wrap this around the conversion of `table`, which holds the chunk's first rows, to Python values."""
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

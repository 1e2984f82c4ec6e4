"""Finds a sheet's header. Its first rows are written as CSV, a line each, for the CSV reader's rules."""

import csv
import io
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64
from textfeed.errors import RowError
from textfeed.reading.faults import Fault
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.csv.header import Heads, Shape
from textfeed.reading.formats.excel.sheets import Sheet
from textfeed.reading.formats.text.extents import ExtentReader
from textfeed.reading.options import Options
from textfeed.reading.titles import Title

_SAMPLE_ROWS = 32
_IN_ONE_LINE = str.maketrans("\n\r\0", "\u2028\u2029 ")
_LINE_ENDS_AGAIN = str.maketrans("\u2028\u2029", "\n\r")


class SheetHead(NamedTuple):
    shape: Shape
    row: int  # That of the header, or else of the table's first row. Rows count from 0.
    columns: I64  # The table's columns in the sheet, and any without a name after them.
    title: Title | None


def find_header(sheet: Sheet, file: Input, options: Options) -> SheetHead:
    """Raises a `RowError` if the header is in doubt."""
    skipped = options.skip_lines or 0
    rows = np.flatnonzero(sheet.is_filled[skipped:].any(axis=1))[:_SAMPLE_ROWS] + skipped
    if not len(rows):
        raise RowError(skipped, "the sheet has no value from here on")
    counts = sheet.is_filled[rows].sum(axis=1)
    width = int(np.sort(counts)[len(counts) // 2])
    # The table begins with the first row that is about as wide as most. pandas leaves one name out.
    top = int(rows[np.argmax(counts >= max(width - 1, min(width, 2)))])
    columns = np.flatnonzero(sheet.is_filled[top:].any(axis=0))

    lines, above = [b"\n"] * (int(rows[-1]) + 1), {}
    for row, count in zip(rows.tolist(), counts.tolist(), strict=True):
        cells = [sheet.columns[column][row].as_py() for column in columns]
        is_index_header = len(columns) == 2 and row == top - 1 and sheet.is_filled[row, columns[1]]
        above[row] = [sheet.columns[column][row].as_py() for column in np.flatnonzero(sheet.is_filled[row])]
        if row < top and options.skip_lines is None and options.names is None and not is_index_header:
            # No stray delimiter can widen a sheet's rows, so one cell above them is as sure as a comment.
            cells = [f"# {above[row][0]}"] if count == 1 else above[row]
        lines[row] = _line_of(cells)

    text = b"".join(lines)
    as_csv = options._replace(format="csv", delimiter=",", newline="\n", skip_bad_rows=None)
    head = file._replace(name="", open=lambda: io.BytesIO(text), stored_bytes=len(text), plain_path=None)
    with ExtentReader(head, as_csv) as cursor:
        try:
            shape, _, has_title = Heads(as_csv).read(cursor, True)
        except Fault as fault:
            raise RowError(text.count(b"\n", 0, cursor.position + fault.offset), fault.cause) from None
        first = text.count(b"\n", 0, cursor.position)
    title = "\n".join(" ".join(cells) for row, cells in above.items() if row < first)
    names = tuple(name.translate(_LINE_ENDS_AGAIN) for name in shape.names)
    found = Title.of(file.name, title.encode())._replace(lines=first) if has_title else None
    return SheetHead(shape._replace(names=names), first, columns, found)


def _line_of(cells: list[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow([cell.translate(_IN_ONE_LINE) for cell in cells])
    return line.getvalue().encode()

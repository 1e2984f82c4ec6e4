"""Detects whether a TSV file quotes its cells. Spreadsheets and pandas do; in most corpora quotes are text.

If one reading fails in the first megabyte, only the other is left. Otherwise the whole file is read with
quoting and, if that settles nothing, without.
"""

import math
from dataclasses import dataclass

import numpy as np

from textfeed._base.kernels import U8
from textfeed.errors import DataError, count_of
from textfeed.reading.faults import Fault
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.csv.cells import Cells, cut_window
from textfeed.reading.formats.csv.header import Heads
from textfeed.reading.formats.csv.scanning import (
    BARE_QUOTE,
    DOUBLED_QUOTE,
    QUOTED_CELL,
    QUOTED_COMMA,
    QUOTED_SEPARATOR,
    may_open_quote,
)
from textfeed.reading.formats.text.extents import HEAD_BYTES, ExtentReader
from textfeed.reading.options import Options

_WINDOW_BYTES = 1 << 20
_SEARCH_BYTES = 256 << 10  # They stay in the processor's cache between being read and being searched.


@dataclass
class _Survey:
    """The outcome of reading a file with quoting, or without."""

    fails_at: float = math.inf  # The offset of the first fault.
    checked: int = 0  # The offset up to which there is no fault.
    rows: int = 0
    skipped: int = 0  # With `skip_bad_rows`, rows of the wrong width do not end the survey.
    seen: int = 0  # As in `Scan`, for the whole file.
    rows_with_quotes: int = 0
    first_quote: str = ""  # The file and line of the first quoted cell.

    @property
    def is_valid(self) -> bool:
        return self.fails_at == math.inf and not self.skipped

    def add(self, cells: Cells, cursor: ExtentReader) -> None:
        self.rows += int(np.count_nonzero(cells.is_record))
        self.seen |= cells.seen
        if cells.is_quoted.any():
            self.first_quote = self.first_quote or cursor.place(int(cells.starts[cells.is_quoted.argmax()]))
            has_quotes = np.bitwise_or.reduceat(cells.is_quoted, cells.first_cells[:-1])
            self.rows_with_quotes += int(np.count_nonzero(has_quotes))


def uses_quoting(file: Input, options: Options, heads: Heads) -> bool:
    if not _may_have_quoted_cells(file, options, heads):
        return False
    if file.stored_bytes > _WINDOW_BYTES and (verdict := _by_the_start(file, options, heads)) is not None:
        return verdict
    quoted = _survey(file, options, heads, quoting=True)
    if quoted.fails_at == math.inf and not quoted.seen & QUOTED_CELL:
        return False
    has_same_cells = quoted.fails_at == math.inf and not quoted.seen & QUOTED_SEPARATOR
    plain = quoted if has_same_cells else _survey(file, options, heads, quoting=False)
    if quoted.is_valid != plain.is_valid:
        return quoted.is_valid
    if plain.skipped and (quoted.fails_at, quoted.skipped) != (plain.fails_at, plain.skipped):
        raise DataError(
            f"{file.name}: which rows are bad depends on whether quotes enclose cells; "
            "pass quoting=True if they do, or quoting=False if they are ordinary text"
        )
    if quoted.fails_at != math.inf or plain.fails_at != math.inf:
        return quoted.fails_at > plain.fails_at  # If both fail, trust the one that got further.

    if quoted.rows == plain.rows:
        # A CSV writer never leaves a bare quote, and quotes either every row or the cells that need it.
        has_bare, has_doubled = quoted.seen & BARE_QUOTE, quoted.seen & DOUBLED_QUOTE
        if has_bare and not has_doubled:
            return False
        if not has_bare and (
            has_doubled or quoted.seen & QUOTED_COMMA or quoted.rows_with_quotes == quoted.rows
        ):
            return True
    header = options.names is None
    raise DataError(
        f"{quoted.first_quote}: a cell starts with a quote, and the file is a whole table either way; "
        f"pass quoting=True if quotes enclose cells ({count_of(quoted.rows - header, 'row')}), "
        f"or quoting=False if they are ordinary text ({count_of(plain.rows - header, 'row')})"
    )


def _by_the_start(file: Input, options: Options, heads: Heads) -> bool | None:
    """The verdict that the whole file would give, if its start shows that."""
    if options.skip_bad_rows:  # A bad row then rules out neither reading.
        return None
    quoted, plain = (_survey(file, options, heads, quoting=each, windows=1) for each in (True, False))
    first, other = sorted((quoted, plain), key=lambda each: each.fails_at)
    # The reading that has not failed has looked only so far.
    return other is quoted if first.fails_at < min(other.fails_at, other.checked) else None


def _may_have_quoted_cells(file: Input, options: Options, heads: Heads) -> bool:
    with ExtentReader(file, options) as cursor:
        if b'"' in (head := cursor.peek(HEAD_BYTES)).partition(b"\n")[0]:
            return True
        if len(head) < HEAD_BYTES and b'"' not in head:
            return False
        try:
            delimiter = heads.read(cursor, True).shape.dialect.delimiter
        except Fault:
            return True
        # A quote above the header may decide where that is.
        if cursor.position > len(head) or b'"' in head[: cursor.position] + cursor.peek(1):
            return True
        while not may_open_quote(window := cursor.view(_SEARCH_BYTES), delimiter):
            if len(window) < _SEARCH_BYTES:
                return False
            if ord("\n") not in window:  # Only the surveys stop at a line that is over the limit.
                break
            cursor.skip(len(window) - 2)  # A quote's delimiter and space may be in this window.
    return True


def _survey(
    file: Input, options: Options, heads: Heads, *, quoting: bool, windows: float = math.inf
) -> _Survey:
    survey = _Survey()
    with ExtentReader(file, options) as cursor:
        try:
            shape = heads.read(cursor, quoting).shape

            def add_rows(window: U8, is_last: bool) -> int:
                cells = cut_window(window, is_last, shape.dialect)
                if options.skip_bad_rows and not cells.fault:
                    survey.skipped += int(shape.misfits(cells).sum())
                else:
                    shape.check(cells)
                survey.add(cells, cursor)
                return min(len(window), int(cells.row_starts[-1]))

            while windows and cursor.peek(1):
                cursor.skip(cursor.scan(add_rows, _WINDOW_BYTES))
                survey.checked, windows = cursor.position, windows - 1
        except Fault as fault:
            survey.fails_at = cursor.position + fault.offset
    return survey

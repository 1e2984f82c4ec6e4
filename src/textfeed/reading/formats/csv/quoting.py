"""Whether a TSV file quotes its cells. Spreadsheets and pandas do; most corpora hold quotes as plain text.

The whole file decides, so that the answer cannot depend on where chunks end.
"""

import math
from dataclasses import dataclass

import numpy as np

from textfeed.errors import DataError, count_of
from textfeed.reading.faults import Fault
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.csv.cells import BARE_QUOTE, DOUBLED_QUOTE, QUOTED, Cells, cut_window
from textfeed.reading.formats.csv.header import Heads
from textfeed.reading.formats.text.pieces import Cursor
from textfeed.reading.options import Options

_WINDOW_BYTES = 1 << 20


@dataclass
class _Survey:
    """How a file reads with quoting, or without."""

    fails_at: float = math.inf
    rows: int = 0
    skipped: int = 0  # With `skip_bad_rows`, rows of the wrong width do not end the survey.
    marks: int = 0  # Of all cells together.
    rows_with_quotes: int = 0
    quotes_a_comma: bool = False
    quotes_a_border: bool = False  # Of a cell or a row.
    first_quote: str = ""

    @property
    def is_whole(self) -> bool:
        return self.fails_at == math.inf and not self.skipped

    def add(self, cells: Cells, delimiter: str, cursor: Cursor) -> None:
        self.rows += int(cells.is_record.sum())
        self.marks |= int(np.bitwise_or.reduce(cells.marks))
        quoted = np.flatnonzero(cells.marks & QUOTED)
        if not len(quoted):
            return
        self.first_quote = self.first_quote or cursor.place(int(cells.starts[quoted[0]]))
        self.rows_with_quotes += int(np.count_nonzero(np.diff(np.searchsorted(quoted, cells.first_cells))))
        text = cells.strings(quoted.astype(np.int32)).buffers()[2].to_pybytes()
        self.quotes_a_comma |= b"," in text
        self.quotes_a_border |= b"\n" in text or delimiter.encode() in text


def uses_quoting(file: Input, options: Options, heads: Heads) -> bool:
    if not _has_quote(file, options):
        return False
    quoted = _survey(file, options, heads, quoting=True)
    if quoted.fails_at == math.inf and not quoted.marks & QUOTED:
        return False
    has_same_cells = quoted.fails_at == math.inf and not quoted.quotes_a_border
    plain = quoted if has_same_cells else _survey(file, options, heads, quoting=False)
    if quoted.is_whole != plain.is_whole:
        return quoted.is_whole
    if plain.skipped and (quoted.fails_at, quoted.skipped) != (plain.fails_at, plain.skipped):
        raise DataError(
            f"{file.name}: which rows are bad depends on whether quotes enclose cells; "
            "pass quoting=True if they do, or quoting=False if they are ordinary text"
        )
    if quoted.fails_at != math.inf or plain.fails_at != math.inf:
        return quoted.fails_at > plain.fails_at  # If both fail, the later error is the real one.

    if quoted.rows == plain.rows:
        # A writer that quotes leaves no quote bare, and quotes either all text or only what needs it.
        has_bare, has_doubled = quoted.marks & BARE_QUOTE, quoted.marks & DOUBLED_QUOTE
        if has_bare and not has_doubled:
            return False
        if not has_bare and (has_doubled or quoted.quotes_a_comma or quoted.rows_with_quotes == quoted.rows):
            return True
    header = options.names is None
    raise DataError(
        f"{quoted.first_quote}: a cell starts with a quote, and the file is a whole table either way; "
        f"pass quoting=True if quotes enclose cells ({count_of(quoted.rows - header, 'row')}), "
        f"or quoting=False if they are ordinary text ({count_of(plain.rows - header, 'row')})"
    )


def _has_quote(file: Input, options: Options) -> bool:
    with Cursor(file, options) as cursor:
        while window := cursor.peek(_WINDOW_BYTES):
            if b'"' in window:
                return True
            cursor.skip(len(window))
    return False


def _survey(file: Input, options: Options, heads: Heads, *, quoting: bool) -> _Survey:
    survey = _Survey()
    with Cursor(file, options) as cursor:
        try:
            shape = heads.read(cursor, quoting).shape

            def add_rows(window: bytes, is_last: bool) -> int:
                cells = cut_window(window, is_last, shape.dialect)
                if options.skip_bad_rows and not cells.fault:
                    survey.skipped += int(shape.misfits(cells).sum())
                else:
                    shape.check(cells)
                survey.add(cells, shape.dialect.delimiter, cursor)
                return min(len(window), int(cells.row_starts[-1]))

            while cursor.peek(1):
                cursor.skip(cursor.find(add_rows, _WINDOW_BYTES))
        except Fault as fault:
            survey.fails_at = cursor.position + fault.offset
    return survey

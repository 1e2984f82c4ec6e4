"""Detects the delimiter, the header and the number of columns from a CSV or TSV file's first rows."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import U8
from textfeed.errors import count_of, show
from textfeed.reading.faults import Fault
from textfeed.reading.formats.csv.cells import Cells, cut_window
from textfeed.reading.formats.csv.header_signs import names_advice, weigh
from textfeed.reading.formats.csv.long_delimiters import check_for_long_delimiter
from textfeed.reading.formats.csv.scanning import Dialect
from textfeed.reading.formats.csv.titles import Row, check_single_column_header, later_header, title_length
from textfeed.reading.formats.text.blocks import block_of, check_utf8
from textfeed.reading.formats.text.extents import HEAD_BYTES, ExtentReader
from textfeed.reading.options import Options
from textfeed.reading.tables.buffers import Flags
from textfeed.reading.tables.columns import fold

_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;|"}
_SAMPLE_ROWS = 24
_SAMPLE_BYTES = 1 << 20  # Past this, one row is sample enough.
_EXCEL_HINT = re.compile(rb'"?sep=([\t -!#-~])"?\r?\n')


class Shape(NamedTuple):
    """How a file's rows are written, and how many cells they must have."""

    dialect: Dialect
    names: tuple[str, ...]
    widest: int  # A row may have up to this many cells, if those past the named columns are blank.
    has_header: bool
    skips_surplus: bool
    advice: str = ""  # For a row of the wrong width.

    def misfits(self, cells: Cells) -> Flags:
        """The rows with too few or too many cells."""
        width, counts = len(self.names), cells.counts
        too_long = ((counts > self.widest) | (cells.filled > width)) & (not self.skips_surplus)
        wrong: Flags = cells.is_record & ((counts < width) | too_long)
        return wrong

    def faults(self, cells: Cells) -> Iterator[Fault]:
        """One for each row of the wrong width."""
        if not (wrong := self.misfits(cells)).any():
            return
        width, counts = len(self.names), cells.counts
        expected = f"the header {show(list(self.names))} has" if self.has_header else "names= has"
        for row in wrong.nonzero()[0].tolist():
            start, end = cells.row_starts[row : row + 2].tolist()
            line = cells.block.text(start, min(end, start + 200)).rstrip("\r\n")
            cause = f"the row {show(line)} has {count_of(int(counts[row]), 'cell')}, but {expected} {width}"
            if width < counts[row] <= self.widest and "skip_lines=" not in self.advice:
                cause += "; to ignore the cells in the columns without a name, pass skip_surplus=True"
            else:
                cause += self.advice
            yield Fault(start, cause)

    def check(self, cells: Cells) -> None:
        """Raise the first fault: a row of the wrong width, or else a misplaced quote."""
        if fault := next(self.faults(cells), cells.fault):
            raise fault


class _Candidate(NamedTuple):
    """The first rows of a file, as one dialect reads them."""

    shape: Shape
    rows: list[Row]  # From the header on, if there is one.
    fits: bool  # Whether they form a table of two or more columns.
    fault: Fault | None
    has_title: bool


class Head(NamedTuple):
    shape: Shape
    header_bytes: int
    title: bytes = b""  # The lines above the header, if they were skipped as a title.


class _KnownHeader(NamedTuple):
    header: bytes
    whole_row: re.Pattern[bytes]
    sound_rows: re.Pattern[bytes]
    shape: Shape


class Heads:
    """Finds the header of each file of a source.

    Detection takes longer than parsing a small file. So a file reuses an earlier result if it starts with
    the same header, followed by a row of the same width.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._known: dict[tuple[bool, bytes], _KnownHeader] = {}  # By `quoting` and the first line.

    def copy(self) -> "Heads":
        """What one run of files finds must not depend on what another thread has found by then."""
        heads = Heads(self._options)
        heads._known = dict(self._known)
        return heads

    def of_small_file(self, text: bytes, quoting: bool | None) -> Head | None:
        """`read` for a whole file, if its header is known and it has no misplaced quote.

        If `quoting` is None, the file must have no quoted cell.
        """
        known = self._known.get((bool(quoting), text[: text.find(b"\n")])) or self._unnamed(
            text, bool(quoting)
        )
        if not known or not text.startswith(known.header):
            return None
        start, text = len(known.header), text if text.endswith(b"\n") else text + b"\n"
        if not known.whole_row.match(text, start):
            return None
        if quoting is None:
            opening = b'\n"', f'{known.shape.dialect.delimiter}"'.encode()
            is_sound = b'"' not in known.header and opening[0] not in b"\n" + text and opening[1] not in text
        else:
            is_sound = not quoting or b'"' not in text or bool(known.sound_rows.fullmatch(text, start))
        return Head(known.shape, start) if is_sound else None

    def _unnamed(self, text: bytes, quoting: bool) -> _KnownHeader | None:
        """With `names=`, for a file of whole rows that leaves detection nothing to choose or to refuse."""
        options = self._options
        if options.names is None or len(options.names) < 2 or options.skip_lines:
            return None
        dialect = Dialect(options.delimiter or _DELIMITERS[options.format][0], quoting)
        shape = Shape(dialect, options.names, len(options.names), False, bool(options.skip_surplus))
        known, all_rows = _without_header(shape)
        first_line = text[: text.find(b"\n")].decode(errors="replace")
        may_be_header = all(fold(name) in fold(first_line) for name in options.names) or "sep=" in first_line
        has_rival = b";" in text and options.format == "csv" and not options.delimiter
        is_odd = b"\0" in text or b"\r" in text.replace(b"\r\n", b"") or "\ufffd" in first_line
        is_whole = all_rows.fullmatch(text if text.endswith(b"\n") else text + b"\n")
        return known if is_whole and not (may_be_header or has_rival or is_odd) else None

    def read(self, cursor: ExtentReader, quoting: bool) -> Head:
        """Move the cursor to the start of the header, or of the first row if there is no header."""
        head, start = cursor.peek(HEAD_BYTES), cursor.position
        if len(head) < HEAD_BYTES:
            head += b"\n"  # The file's last row may lack one.
        known = self._known.get(key := (quoting, head[: head.find(b"\n")]))
        if known and head.startswith(known.header) and known.whole_row.match(head, len(known.header)):
            return Head(known.shape, len(known.header))
        shape, length, _ = found = _read_head(cursor, self._options, quoting)
        header, delimiter = cursor.peek(length), shape.dialect.delimiter
        # With a title, blank extra columns or spaces after delimiters, the result depends on the rows too.
        is_plain = cursor.position == start and 1 < len(shape.names) == shape.widest
        if is_plain and header.endswith(b"\n") and f"{delimiter} ".encode() not in header:
            self._known[key] = _KnownHeader(header, _whole_row(shape), _sound_rows(shape.dialect), shape)
        return found


@functools.lru_cache(4)
def _without_header(shape: Shape) -> tuple[_KnownHeader, re.Pattern[bytes]]:
    """The second is a pattern for any number of whole rows."""
    row = _whole_row(shape)
    return _KnownHeader(b"", row, _sound_rows(shape.dialect), shape), re.compile(b"(?:%s)*+" % row.pattern)


def _whole_row(shape: Shape) -> re.Pattern[bytes]:
    """Matches a row that is not empty, and has as many cells as the header."""
    delimiter = re.escape(shape.dialect.delimiter)
    cell = _cell(shape.dialect)
    row = rf"(?:{cell}{delimiter}){{{shape.widest - 1}}}{cell}\n"
    return re.compile(rf'(?![{delimiter}" \t\r]*+\n){row}'.encode())


def _sound_rows(dialect: Dialect) -> re.Pattern[bytes]:
    """Matches rows of any width that have no misplaced quote."""
    return re.compile(rf"(?:{_cell(dialect)}(?:(?<!\r){re.escape(dialect.delimiter)}|\n))*+".encode())


def _cell(dialect: Dialect) -> str:
    plain = rf"[^{re.escape(dialect.delimiter)}\n]*+"
    return rf'(?:(?:"[^"]*+")++\r*|(?!"){plain})' if dialect.quoting else plain


def _read_head(cursor: ExtentReader, options: Options, quoting: bool) -> Head:
    delimiters = [options.delimiter] if options.delimiter else list(_DELIMITERS[options.format])
    if options.skip_lines:
        _skip_lines(cursor, options.skip_lines, Dialect(delimiters[0], quoting and options.names is not None))
    if hint := _EXCEL_HINT.match(cursor.peek(16)):
        delimiters = [options.delimiter or hint[1].decode()]
        cursor.skip(hint.end())

    shape, rows, fits, fault, has_title = _choose_candidate(cursor, options, delimiters, quoting)
    if len(delimiters) > 1:
        check_for_long_delimiter(cursor.peek(HEAD_BYTES), shape.dialect.delimiter, fits)
    if not rows:
        if fault:
            raise fault
        return Head(shape, 0)
    first = rows[0]
    if options.names is None or not options.skip_bad_rows:
        check_utf8(block_of(cursor.peek(first.end)), options.encoding)
    if options.names is None:

        def above(row: Row) -> bytes:
            return (hint[0] if hint else b"") + cursor.peek(row.start)

        if options.columns is None and options.skip_lines is None:
            advice = _check_header(rows, lambda row: above(row).count(b"\n"), has_title)
            shape = shape._replace(advice="" if options.skip_bad_rows else advice)
        title = above(first) if has_title else b""
        cursor.skip(first.start)
        return Head(shape, first.end - first.start, title)
    if len(options.names) > 1 and list(map(fold, first.cells)) == list(map(fold, options.names)):
        cause = "names= is for a file without a header, but this row is one; drop names= or pass skip_lines="
        raise Fault(first.start, cause)
    return Head(shape, 0)


def _check_header(rows: list[Row], lines_above: Callable[[Row], int], has_title: bool) -> str:
    """Refuses a first row that may be a title or data. Returns `Shape.advice`."""
    first, later = rows[0], later_header(rows)
    confirm = f"skip_lines={lines_above(first) if has_title else 0}"
    if later.signs:
        skip = f"skip_lines={lines_above(header := rows[later.number])}"
        if header.filled != first.filled:
            return f"; if the header is {show(header.texts)}, pass {skip}"
        if later.is_doubtful:
            cause = f"this row may be a title above the header {show(header.texts)}"
            raise Fault(first.start, f"{cause}; pass {skip} if so, or {confirm} if it is the header")
    check_single_column_header(rows)
    names = names_advice(max(row.filled for row in rows)) + f" and {confirm}" * has_title
    if weigh(first.texts, (row.cells for row in rows[1:])).is_data:
        cause = f"the file seems to have no header, since {show(first.texts)} is like the rows below it"
        raise Fault(first.start, f"{cause}; pass {names}, or {confirm} if this is the header")
    # The first column may lack a name, as the index that pandas writes does.
    if not all(cell.strip() for cell in first.texts[1:]):
        cause = f"a column has no name; pass {confirm} if this is the header, {names} if there is none"
        raise Fault(first.start, f"{cause}, or skip_lines= for the lines above it if it is further down")
    if 2 * sum(row.filled <= first.filled <= len(row.cells) for row in rows) < len(rows):
        return "; if the header is further down, pass skip_lines="
    return "; to leave out such rows, pass skip_bad_rows=True"


def _skip_lines(cursor: ExtentReader, count: int, dialect: Dialect) -> None:
    """Skip `count` lines, and go on to the end of the row if they stop inside a quoted cell."""
    head, start = cursor.peek(HEAD_BYTES), cursor.position
    for _ in range(count):
        if not cursor.peek(1):
            break
        cursor.skip(cursor.find(_after_first_line, 256))
    if b'"' in head[: (skipped := cursor.position - start)]:
        window = block_of(head).data[: len(head)]
        ends = cut_window(window, len(head) < HEAD_BYTES, dialect).row_starts.tolist()
        cursor.skip(next((min(end, len(head)) - skipped for end in ends if end >= skipped), 0))


def _after_first_line(window: bytes, is_last: bool) -> int:
    return window.find(b"\n") + 1 or (len(window) if is_last else 0)


def _choose_candidate(
    cursor: ExtentReader, options: Options, delimiters: list[str], quoting: bool
) -> _Candidate:
    usual = _try_dialect(cursor, options, Dialect(delimiters[0], quoting))
    # Decimal commas can make a file with semicolons look like a table of commas too.
    rivals = delimiters[1:] if not usual.fits else [";"] if delimiters[:2] == [",", ";"] else []
    head = cursor.peek(HEAD_BYTES)
    others = [
        _try_dialect(cursor, options, Dialect(rival, quoting)) for rival in rivals if rival.encode() in head
    ]
    fitting = [each for each in (usual, *others) if each.fits]
    if len(fitting) > 1:
        choices = " or ".join(f"delimiter={each.shape.dialect.delimiter!r}" for each in fitting)
        raise Fault(0, f"more than one delimiter gives a whole table; pass {choices}")
    if fitting:
        return fitting[0]
    if options.names is not None:
        return usual
    return max((usual, *others), key=lambda each: len(each.shape.names))


def _try_dialect(cursor: ExtentReader, options: Options, dialect: Dialect) -> _Candidate:
    rows, fault = _sample(cursor, dialect)
    title = title_length(rows, options) if options.names is None and options.skip_lines is None else 0
    rows = rows[title:]
    first = rows[0] if rows else None
    if options.names is None and not dialect.is_spaced and _is_spaced(rows):
        return _try_dialect(cursor, options, dialect._replace(is_spaced=True))
    names, widest, body = options.names or (), len(options.names or ()), rows
    if options.names is None and first:
        named = enumerate(first.cells[: first.filled], 1)
        names = tuple(name.strip() or f"column_{number}" for number, name in named)
        widest, body = len(first.cells), rows[1:]
    # Extra blank cells are allowed only if all rows have them. In one row they suggest a stray delimiter.
    widest = max(widest, min((len(row.cells) for row in body), default=0))
    misfits = sum(not row.filled <= len(names) <= len(row.cells) <= widest for row in body)
    fits = len(names) > 1 and misfits <= (len(body) // 2 if options.skip_bad_rows else 0)
    shape = Shape(dialect, names, widest, options.names is None, bool(options.skip_surplus))
    return _Candidate(shape, rows, fits and first is not None and not fault, fault, title > 0)


def _is_spaced(rows: list[Row]) -> bool:
    """Whether a space follows each delimiter of the header, and some delimiter of each row."""
    if not rows or rows[0].filled < 2:
        return False
    is_header_spaced = all(cell.startswith(" ") for cell in rows[0].texts[1:])
    return is_header_spaced and all(row.is_prose for row in rows if row.filled > 1)


def _sample(cursor: ExtentReader, dialect: Dialect) -> tuple[list[Row], Fault | None]:
    """The first records, and the misplaced quote that ended the sample early, if any."""
    found: list[Cells] = []

    def has_enough(window: U8, is_last: bool) -> bool:
        found[:] = [cut_window(window, is_last, dialect)]
        needed = _SAMPLE_ROWS if len(window) < _SAMPLE_BYTES else 1
        return bool(found[0].fault or found[0].is_record.sum() >= needed)

    cursor.scan(has_enough, HEAD_BYTES)
    cells = found[0]
    numbers = cells.is_record.nonzero()[0][:_SAMPLE_ROWS].tolist()
    count = numbers[-1] + 1 if numbers else 0
    firsts, starts = cells.first_cells[: count + 1].tolist(), cells.row_starts[: count + 1].tolist()
    # Invalid UTF-8 is replaced here. It is reported later, with its line.
    texts = [
        text.decode(errors="replace")
        for text in cells.strings(np.arange(firsts[-1])).view("binary").to_pylist()
    ]
    rows = [
        Row(texts[firsts[row] : firsts[row + 1]], int(cells.filled[row]), starts[row], starts[row + 1])
        for row in numbers
    ]
    return rows, cells.fault if len(rows) < _SAMPLE_ROWS else None

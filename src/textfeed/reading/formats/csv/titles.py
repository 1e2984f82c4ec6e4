"""Tells a title or comment above a table from the table's header."""

import itertools
import re
from typing import NamedTuple

from textfeed.errors import show
from textfeed.reading.faults import Fault
from textfeed.reading.formats.csv.header_signs import is_number, usual_names, weigh
from textfeed.reading.options import Options
from textfeed.reading.tables.columns import fold

_COMMENT = re.compile(r"#(?!\w+$)")  # A lone hashtag is no comment.
_TITLE_ROWS = 8
_SURE, _DOUBTFUL = 3, 2  # Numbers of signs.


class Row(NamedTuple):
    """One of a file's first records."""

    cells: list[str]
    filled: int  # As in `Cells`.
    start: int  # Byte offsets.
    end: int

    @property
    def used(self) -> int:
        """The number of cells that are not blank."""
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def texts(self) -> list[str]:
        return self.cells[: self.filled]

    @property
    def is_prose(self) -> bool:
        """Whether a delimiter has a space after it, as in a sentence."""
        return any(cell.startswith(" ") for cell in self.texts[1:])


class LaterHeader(NamedTuple):
    """A row below the first that could be the header, with the number of signs that it is."""

    number: int
    signs: int

    @property
    def is_doubtful(self) -> bool:
        return self.signs >= _DOUBTFUL


def title_length(rows: list[Row], options: Options) -> int:
    """The number of rows above the header, or 0 when in doubt."""
    asked = {fold(name) for name in (options.columns or {}).values()}
    for number, row in enumerate(rows):
        if asked and asked <= set(map(fold, row.cells)):
            is_below = all(each.used < row.used or each.cells[0].startswith("#") for each in rows[:number])
            if is_below:
                return number
            return number if later_header(rows).number == number else 0
    if number := _narrow_title_length(rows, options):
        return number
    later = later_header(rows)
    return later.number if later.signs >= _SURE else 0


def later_header(rows: list[Row]) -> LaterHeader:
    """For titles of any width. Both numbers are 0 if no later row could be the header."""
    found = [LaterHeader(at, _signs_of_title(rows, at)) for at in range(1, min(len(rows), _TITLE_ROWS))]
    return max([LaterHeader(0, 0), *found], key=lambda each: each.signs)


def _signs_of_title(rows: list[Row], number: int) -> int:
    above, header, body = rows[:number], rows[number], rows[number + 1 :]
    if header.filled < 2 or not _heads_a_table(header, body):
        return 0
    first, is_named = above[0], usual_names(header.texts) > 0
    is_set_apart = above[-1].end < header.start and not (body and header.end < body[0].start)
    # The rows above may be rows of this table, or notes such as `Author,Ann` that are as wide by chance.
    may_be_rows = number > 1 and any(each.filled == header.filled and not each.is_prose for each in above)
    if may_be_rows and not (is_set_apart and is_named and header.texts != first.texts):
        return 0
    signs = weigh(header.texts, (row.cells for row in body))
    first_is_named = all(usual_names([cell]) for cell in first.texts)
    if signs.is_data or (first_is_named and not (is_named and first.filled < header.filled)):
        return 0
    # One row with more cells than those around it is a fault, and no header.
    widest = max(each.filled for each in above)
    if header.filled > widest and not is_named and 2 * sum(row.filled > widest for row in body) <= len(body):
        return 0
    if may_be_rows:
        return _DOUBTFUL
    is_prose = any(each.is_prose for each in above) and not header.is_prose
    differs = all((each.filled, len(each.cells)) != (header.filled, len(header.cells)) for each in above)
    return is_set_apart + is_prose + differs + is_named + (signs.of_header > 0)


def _heads_a_table(header: Row, body: list[Row]) -> bool:
    return all(below.filled <= header.filled <= len(below.cells) for below in body)


def _narrow_title_length(rows: list[Row], options: Options) -> int:
    """For rows of one cell each. They must be comments, or a blank line must follow them."""
    number = next((number for number, row in enumerate(rows) if row.filled > 1), 0)
    if not number:
        return 0
    above, header, body = rows[:number], rows[number], rows[number + 1 :]
    if not _heads_a_table(header, body):
        return 0
    if all(_COMMENT.match(each.cells[0]) for each in above):
        return number
    is_set_apart = above[-1].end < header.start or all(each.cells[0].startswith("#") for each in above)
    if not is_set_apart or not body:
        return 0
    # The rows above may instead be a table of one column, whose later rows have a stray delimiter.
    # So require two of: one title line, no space after the header's delimiters, a header unlike its columns.
    stands_out = weigh(header.texts, (row.cells for row in body)).is_header
    if (number == 1) + (not header.is_prose) + stands_out >= 2:
        return number
    if options.skip_bad_rows and len(body) >= number and not header.is_prose:  # Most rows would be skipped.
        cause = "this row may be the header; pass skip_lines= for the lines above it, or 0 if it is not"
        raise Fault(header.start, cause)
    return 0


def check_single_column_header(rows: list[Row]) -> None:
    """Above a single column a title is as wide as the header, so a likely one is an error, never skipped."""
    if len(rows) < 2 or any(row.filled > 1 for row in rows):
        return
    first = rows[0]
    words = [0 if is_number(row.cells[0]) else len(row.cells[0].split()) for row in rows]
    is_comment = _COMMENT.match(first.cells[0]) and len(first.cells[0]) > 1
    gaps = [above.end < below.start for above, below in itertools.pairwise(rows)]
    is_set_apart = gaps[0] and not all(gaps)
    # Whether the second row looks like a column's name: short, beside the first row or the rows below it.
    is_name = words[1] < min(words[0], 3) or (words[1] == 1 and 1 not in words[2:])
    is_usual_name = usual_names(rows[1].texts) > 0 and rows[1].cells[0] != first.cells[0]
    if words[1] and (
        is_comment or (is_set_apart and is_name) or (is_usual_name and (is_set_apart or words[0] > 2))
    ):
        cause = f"{show(first.cells[0])} may be a title or the name of the only column"
        raise Fault(
            first.start, f"{cause}; pass skip_lines= for the lines above the header, or 0 if it is here"
        )

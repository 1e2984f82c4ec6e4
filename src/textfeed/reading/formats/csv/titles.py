"""Tells a title or comment above a table from the table's header."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from textfeed.errors import show
from textfeed.reading.faults import Fault
from textfeed.reading.options import Options
from textfeed.reading.tables.columns import fold

_COMMENT = re.compile(r"#(?!\w+$)")  # A lone hashtag is no comment.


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


def title_length(rows: list[Row], options: Options) -> int:
    """The number of rows above the header, or 0 when in doubt.

    Title rows are narrower than the header. That alone is not enough: the header must hold the names in
    `columns=`, or the rows must be comments, or a blank line must follow them.
    """
    asked = {fold(name) for name in (options.columns or {}).values()}
    for number, row in enumerate(rows):
        if asked and asked <= set(map(fold, row.cells)):
            is_below = all(each.used < row.used or each.cells[0].startswith("#") for each in rows[:number])
            return number if is_below else 0
    number = next((number for number, row in enumerate(rows) if row.filled > 1), 0)
    if not number:
        return 0
    above, header, body = rows[:number], rows[number], rows[number + 1 :]
    if not all(below.filled <= header.filled <= len(below.cells) for below in rows[number:]):
        return 0
    if all(_COMMENT.match(each.cells[0]) for each in above):
        return number
    is_set_apart = above[-1].end < header.start or all(each.cells[0].startswith("#") for each in above)
    if not is_set_apart or not body:
        return 0
    # The rows above may instead be a table of one column, whose later rows have a stray delimiter.
    # So require two of: one title line, no space after the header's delimiters, a header unlike its columns.
    is_prose = any(cell.startswith(" ") for cell in header.cells[1 : header.filled])
    if (number == 1) + (not is_prose) + _stands_out(header, body) >= 2:
        return number
    if options.skip_bad_rows and len(body) >= number and not is_prose:  # Most rows would be skipped.
        cause = "this row may be the header; pass skip_lines= for the lines above it, or 0 if it is not"
        raise Fault(header.start, cause)
    return 0


def check_single_column_header(rows: list[Row]) -> None:
    """Above a single column a title is as wide as the header, so a likely one is an error, never skipped."""
    if len(rows) < 2 or any(row.filled > 1 for row in rows):
        return
    first = rows[0]
    words = [0 if _is_number(row.cells[0]) else len(row.cells[0].split()) for row in rows]
    is_comment = _COMMENT.match(first.cells[0]) and len(first.cells[0]) > 1
    gaps = [above.end < below.start for above, below in itertools.pairwise(rows)]
    is_set_apart = gaps[0] and not all(gaps)
    # Whether the second row looks like a column's name: short, beside the first row or the rows below it.
    is_name = words[1] < min(words[0], 3) or (words[1] == 1 and 1 not in words[2:])
    if words[1] and (is_comment or (is_set_apart and is_name)):
        cause = f"{show(first.cells[0])} may be a title or the name of the only column"
        raise Fault(
            first.start, f"{cause}; pass skip_lines= for the lines above the header, or 0 if it is here"
        )


def _stands_out(header: Row, body: Sequence[Row]) -> bool:
    """Whether `header` has no numbers, and one of its cells heads a column of numbers or of class labels."""
    names = header.cells[: header.filled]
    if any(map(_is_number, names)):
        return False
    for place, name in enumerate(names):
        cells = [cell for row in body if (cell := row.cells[place].strip())]
        are_classes = 2 < 2 * len(set(cells)) <= len(cells) and name not in cells
        if are_classes or (cells and all(map(_is_number, cells))):
            return True
    return False


def _is_number(cell: str) -> bool:
    return cell.strip(" +-").replace(".", "").replace(",", "").isdecimal()

"""Lines above a table's header: which rows are such a title, and how the user learns that one was skipped."""

import itertools
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from textfeed._base.overwriting import inputs_of
from textfeed.errors import count_of, show
from textfeed.reading.faults import Fault
from textfeed.reading.options import Options
from textfeed.reading.source import Source
from textfeed.reading.tables.columns import fold

_KEPT_CHARACTERS = 200
_WARNINGS = 5
_COMMENT = re.compile(r"#(?!\w+$)")  # And no hashtag.


class TitleWarning(UserWarning):
    """Lines above a table's header were skipped, and `skip_lines=` had not asked for that."""


class Title(NamedTuple):
    """A file's first `lines` stand above its header. `text` is the beginning of them."""

    file: str
    lines: int
    text: str

    @classmethod
    def of(cls, file: str, above: bytes) -> "Title":
        text = above.decode(errors="replace").strip()
        return cls(file, above.count(b"\n"), text[:_KEPT_CHARACTERS])

    @property
    def cause(self) -> str:
        lines = count_of(self.lines, "line")
        return f"{self.file}: skipped {lines} above the header as a title, {show(self.text)}"

    @property
    def advice(self) -> str:
        return f"Pass skip_lines={self.lines} to confirm that, or 0 if there is none"

    def __str__(self) -> str:
        return f"{self.cause}. {self.advice}"


class Titles:
    """The titles `found` in the latest pass over a source. Each gives one warning."""

    def __init__(self) -> None:
        self.found: list[Title] = []
        self._warned: set[Title] = set()

    def add(self, title: Title) -> None:
        self.found.append(title)
        self.warn([title])

    def warn(self, titles: Iterable[Title]) -> None:
        for title in titles:
            if title not in self._warned and len(self._warned) <= _WARNINGS:
                more = "The titles of more files are skipped too; a dataset's report.titles lists them all"
                warnings.warn(
                    str(title) if len(self._warned) < _WARNINGS else more, TitleWarning, stacklevel=2
                )
                self._warned.add(title)


def titles_of(source: object) -> Titles:
    """Empty unless the source reads CSV or TSV files."""
    return getattr(source, "titles", None) or Titles()


def tell_stored(source: Source, stored: Sequence[Title]) -> tuple[Title, ...]:
    """Warns of the titles that a cached build skipped. That may have read the files under other names."""
    if not stored or (titles := titles_of(source)).found == list(stored):
        return tuple(stored)
    names = {PurePath(str(path)).name for listing in inputs_of(source) for path in listing()}
    renamed = tuple(
        each._replace(file=source.name) if names.isdisjoint(PurePath(each.file).parts) else each
        for each in stored
    )
    titles.warn(renamed)
    return renamed


class Row(NamedTuple):
    """One of a file's first records."""

    cells: list[str]
    filled: int
    start: int
    end: int

    @property
    def used(self) -> int:
        """How many cells hold something."""
        return sum(bool(cell.strip()) for cell in self.cells)


def title_length(rows: list[Row], options: Options) -> int:
    """How many rows surely stand above the header. They are narrower than it, and something else shows it."""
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
    # So it takes two of three signs.
    is_prose = any(cell.startswith(" ") for cell in header.cells[1 : header.filled])
    if (number == 1) + (not is_prose) + _stands_out(header, body) >= 2:
        return number
    if options.skip_bad_rows and len(body) >= number and not is_prose:  # Most rows would go as bad.
        cause = "this row may be the header; pass skip_lines= for the lines above it, or 0 if it is not"
        raise Fault(header.start, cause)
    return 0


def doubt_lone_header(rows: list[Row]) -> None:
    """Above one column, a title is as wide as the header. So it is never skipped, only asked about."""
    if len(rows) < 2 or any(row.filled > 1 for row in rows):
        return
    first = rows[0]
    words = [0 if _is_number(row.cells[0]) else len(row.cells[0].split()) for row in rows]
    is_comment = _COMMENT.match(first.cells[0]) and len(first.cells[0]) > 1
    gaps = [above.end < below.start for above, below in itertools.pairwise(rows)]
    is_set_apart = gaps[0] and not all(gaps)
    # The second row is more like a name than the first is, or than all below it are.
    is_name = words[1] < min(words[0], 3) or (words[1] == 1 and 1 not in words[2:])
    if words[1] and (is_comment or (is_set_apart and is_name)):
        cause = f"{show(first.cells[0])} may be a title or the name of the only column"
        raise Fault(
            first.start, f"{cause}; pass skip_lines= for the lines above the header, or 0 if it is here"
        )


def _stands_out(header: Row, body: Sequence[Row]) -> bool:
    """Whether it has only names, and one is unlike the numbers or the few classes below it."""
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

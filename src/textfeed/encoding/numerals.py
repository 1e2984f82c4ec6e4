"""Numbers as people type them, with a decimal comma or grouped digits, in the one form that Arrow reads."""

from collections.abc import Mapping
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from textfeed.encoding.feature import quoted
from textfeed.errors import AmbiguityError, RowError

_SPACERS = " '\u00a0\u202f\u2019"
_ADVICE = 'Say which mark is the decimal one, with Number(decimal=",") or Number(decimal=".")'
_MARKS = {"point or group": r"^\s*\W?[1-9]\d{0,2}\.\d{3}\s*$", "decimal comma": r"\d,(\d{1,2}|\d{4,})\s*$"}


def _fits(cells: pa.Array, decimal: str, grouping: str) -> pa.Array:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}})+)"
    return pc.match_substring_regex(cells, rf"^[+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?$")


def _first(chosen: pa.Array) -> int:
    return int(chosen.index(True).as_py())


def marks_in(cells: pa.Array) -> dict[str, str]:
    """The first cell like 1.234, and the first that has a decimal comma."""
    matches = {mark: pc.match_substring_regex(cells, pattern) for mark, pattern in _MARKS.items()}
    return {mark: cells[_first(chosen)].as_py() for mark, chosen in matches.items() if chosen.true_count}


def refuse_both_marks(marks: Mapping[str, str], cells: pa.Array) -> NoReturn:
    """Blames the cell with which the column came to have both."""
    point, comma = (marks[mark] for mark in _MARKS)
    row = max(cells.index(point).as_py(), cells.index(comma).as_py(), 0)
    cause = f"{quoted(point)} may have a decimal mark or, beside {quoted(comma)}, grouped digits. {_ADVICE}"
    raise AmbiguityError(row, cause)


def plain_numerals(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Without `decimal`, a cell such as 1,234 is read the way that the other cells must be.

    They never make 1.234 an integer: in a chunk that has no comma, the same cell has a decimal point.
    """
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    with_point, with_comma = _fits(cells, ".", ","), _fits(cells, ",", ".")
    only = {".": pc.and_not(with_point, with_comma), ",": pc.and_not(with_comma, with_point)}
    if decimal is None:
        shown = [mark for mark, chosen in only.items() if chosen.true_count]
        open_marks = "[.]" if shown == [","] else "[.,]"
        either = pc.and_(pc.and_(with_point, with_comma), pc.match_substring_regex(cells, open_marks))
        if shown != ["."] and either.true_count:
            cell = quoted(cells[row := _first(either)].as_py())
            raise AmbiguityError(row, f"{cell} may have a decimal mark or grouped digits. {_ADVICE}")
        decimal = shown[0] if shown else "."
    elif (contrary := only["," if decimal == "." else "."]).true_count:
        raise RowError(_first(contrary), f"{quoted(cells[_first(contrary)].as_py())} does not fit {decimal=}")
    as_point = pc.replace_substring_regex(cells, f"[,{_SPACERS}]", "")
    as_comma = pc.replace_substring(pc.replace_substring_regex(cells, f"[.{_SPACERS}]", ""), ",", ".")
    has_comma = with_comma if decimal == "," else only[","]
    return pc.if_else(has_comma, as_comma, pc.if_else(with_point, as_point, cells))

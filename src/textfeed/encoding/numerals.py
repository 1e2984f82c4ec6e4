"""Numbers as people type them, with a decimal comma or grouped digits, in the one form that Arrow reads."""

import pyarrow as pa
import pyarrow.compute as pc

from textfeed.encoding.feature import quoted
from textfeed.errors import AmbiguityError, RowError

_SPACERS = " '\u00a0\u202f\u2019"
_ADVICE = 'Say which mark is the decimal one, with Number(decimal=",") or Number(decimal=".")'
_POINT_OR_GROUP, _DECIMAL_COMMA = r"^\s*\W?[1-9]\d{0,2}\.\d{3}\s*$", r"\d,(\d{1,2}|\d{4,})\s*$"


def _fits(cells: pa.Array, decimal: str, grouping: str) -> pa.Array:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}})+)"
    return pc.match_substring_regex(cells, rf"^[+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?$")


def _first(chosen: pa.Array) -> int:
    return int(chosen.index(True).as_py())


def watch_marks(seen: dict[str, str], cells: pa.Array) -> None:
    """Refuse 1.234 in a column that has a decimal comma, however far apart. `seen` lasts for a build."""
    for pattern in {_POINT_OR_GROUP, _DECIMAL_COMMA} - seen.keys():
        if (matches := pc.match_substring_regex(cells, pattern)).true_count:
            seen[pattern] = cells[_first(matches)].as_py()
    if len(seen) == 2:
        point, comma = quoted(seen[_POINT_OR_GROUP]), quoted(seen[_DECIMAL_COMMA])
        for pattern in (_POINT_OR_GROUP, _DECIMAL_COMMA):
            if (matches := pc.match_substring_regex(cells, pattern)).true_count:
                cause = f"{point} may have a decimal mark or, beside {comma}, grouped digits. {_ADVICE}"
                raise AmbiguityError(_first(matches), cause)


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

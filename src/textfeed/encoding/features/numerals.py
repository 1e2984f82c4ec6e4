"""Numbers as people type them, with a decimal comma or grouped digits, in the one form that Arrow reads."""

from collections.abc import Mapping
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from textfeed.errors import AmbiguityError, RowError, show

_SPACERS = " '\u00a0\u202f\u2019"
_ADVICE = 'Say which mark is the decimal one, with Number(decimal=",") or Number(decimal=".")'
# Kinds of cell (see `_kinds`) that make the first kind ambiguous if one column has them all.
_CLASHES = (("open .", "decimal ,"), ("open ,", "decimal ,", "decimal ."))


def _tidied(cells: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")


def _fits(cells: pa.Array, decimal: str, grouping: str) -> pa.Array:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}})+)"
    return pc.match_substring_regex(cells, rf"^[+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?$")


def _first(chosen: pa.Array) -> int:
    return int(chosen.index(True).as_py())


def _kinds(cells: pa.Array) -> dict[str, pa.Array]:
    """A mask of the cells of each kind.

    "either" is valid with either decimal mark, "open ." is such a cell with a point in it (1.234), and
    "decimal ," is valid only with a decimal comma (2,5).
    """
    fits = {".": _fits(cells, ".", ","), ",": _fits(cells, ",", ".")}
    kinds = {"either": (either := pc.and_(*fits.values()))}
    for mark, fitting in fits.items():
        kinds[f"open {mark}"] = pc.and_(either, pc.match_substring(cells, mark))
        kinds[f"decimal {mark}"] = pc.and_not(fitting, either)
    return kinds


def marks_in(given: pa.Array) -> dict[str, str]:
    """The first cell of each kind."""
    kinds = _kinds(_tidied(given))
    return {kind: given[_first(chosen)].as_py() for kind, chosen in kinds.items() if chosen.true_count}


def clash_among(marks: Mapping[str, str]) -> list[str]:
    return next(([marks[kind] for kind in kinds] for kinds in _CLASHES if marks.keys() >= set(kinds)), [])


def refuse_clash(clash: list[str], cells: pa.Array) -> NoReturn:
    """Raise for the last of the clashing cells."""
    row = max(0, *(cells.index(cell).as_py() for cell in clash))
    unclear, *others = map(show, clash)
    cause = f"{unclear} may have a decimal mark or, beside {' and '.join(others)}, grouped digits. {_ADVICE}"
    raise AmbiguityError(row, cause)


def plain_numerals(cells: pa.Array, decimal: str | None) -> pa.Array:
    """The cells with a decimal point and no grouping. Without `decimal`, the other cells decide on 1,234.

    1.234 is never inferred to be an integer, because a chunk without any comma would read it as a fraction.
    """
    cells = _tidied(cells)
    kinds = _kinds(cells)
    only = {mark: kinds[f"decimal {mark}"] for mark in ".,"}
    with_point, with_comma = (pc.or_(kinds["either"], only[mark]) for mark in ".,")
    if decimal is None:
        shown = [mark for mark, chosen in only.items() if chosen.true_count]
        either = kinds["open ."] if shown == [","] else pc.or_(kinds["open ."], kinds["open ,"])
        if shown != ["."] and either.true_count:
            cell = show(cells[row := _first(either)].as_py())
            raise AmbiguityError(row, f"{cell} may have a decimal mark or grouped digits. {_ADVICE}")
        decimal = shown[0] if shown else "."
    elif (contrary := only["," if decimal == "." else "."]).true_count:
        raise RowError(_first(contrary), f"{show(cells[_first(contrary)].as_py())} does not fit {decimal=}")
    as_point = pc.replace_substring_regex(cells, f"[,{_SPACERS}]", "")
    as_comma = pc.replace_substring(pc.replace_substring_regex(cells, f"[.{_SPACERS}]", ""), ",", ".")
    has_comma = with_comma if decimal == "," else only[","]
    return pc.if_else(has_comma, as_comma, pc.if_else(with_point, as_point, cells))

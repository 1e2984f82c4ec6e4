"""Lists that were written as text: `a,b`, or as JSON, Python and NumPy print them."""

from __future__ import annotations

import contextlib
import json
import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import JSON
from textfeed._base.ragged import Ragged, is_string, join_lists, offsets_from, split_lists, to_arrow
from textfeed.encoding.strings.cutting import cut
from textfeed.errors import DataError, RowError, UsageError

# A separator, True for lists in brackets, False for cells that only look like lists, or None if not said.
Lists = str | bool | None

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMBER = r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?|True|False|true|false"
_VALUE = rf"{_QUOTED}|{_NUMBER}"
# NumPy leaves out the commas, and its scalars print as np.int64(3).
_ITEM = rf"\s*+(?:np\.\w++\(({_VALUE})\)|({_VALUE}))(?:\s*+,\s*+|\s++|$)"
_TELLING_ROWS = 100
BRACKETS = ("[]", "()", "{}")


def check_lists(lists: object) -> Lists:
    if not isinstance(lists, str | bool | None) or lists == "":
        raise UsageError(f'lists= is a separator such as ",", True for brackets, or False, not {lists!r}')
    return lists


def is_written_list(cell: str) -> bool:
    """Whether the cell is surely a list. `[deleted]` is not, and neither is `(1)` or a JSON object."""
    return (cell.lstrip()[:1] == "[" or "," in cell) and _items(cell) is not None


def refuse_written_lists(column: pa.Array) -> None:
    """Ask for `lists=` if all the first cells look like lists. They may be meant as text, such as JSON."""
    cells = filter(None, (cell.as_py() for cell in column[:_TELLING_ROWS] if is_string(column.type)))
    if is_written_list(first := next(cells, "")) and all(map(is_written_list, cells)):
        raise DataError(
            f"cells such as {first[:80]!r} look like lists written as text. "
            "For lists, use Text(lists=True); to take each cell as it is, Text(lists=False)"
        )


def as_lists(column: pa.Array, lists: Lists) -> pa.Array:
    """Parse the cells into lists of strings, or of JSON objects. A column of lists stays as it is."""
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not lists or not (is_number or is_string(column.type)):
        return column
    if column.null_count:
        raise RowError(column.is_null().index(True).as_py(), "the list is missing")
    cells = column.cast(pa.string()) if is_number else column
    return _in_brackets(cells) if lists is True else _parted(cells, lists)


def _parted(cells: pa.Array, separator: str) -> pa.Array:
    import pyarrow.compute as pc

    offsets, items = split_lists(pc.split_pattern(cells, separator))
    items = pc.utf8_trim_whitespace(items)
    kept = np.flatnonzero(Ragged.of_strings(items).lengths)
    # An empty last item is dropped, as in `a,`. Others are kept, so that `1,,0` is reported as a gap.
    if not separator.isspace():
        kept = np.union1d(kept, np.setdiff1d(np.arange(len(items)), offsets[1:] - 1, assume_unique=True))
    return join_lists(np.searchsorted(kept, offsets), items.take(to_arrow(kept)))


def _in_brackets(cells: pa.Array) -> pa.Array:
    distinct, rows = cut(Ragged.of_strings(cells), None), []
    for number, cell in enumerate(distinct.table.strings.decode()):
        try:
            items = _items(cell, bare=True) if cell.strip() else []
            if items is None:
                raise ValueError
            json.dumps(items, ensure_ascii=False).encode()
        except (ValueError, TypeError, RecursionError):
            cause = f"lists=True takes a list of values in brackets, not {cell[:80]!r}"
            raise RowError(int(np.argmax(distinct.numbers == number)), cause) from None
        rows.append(items)
    values = [item for row in rows for item in row]
    has_objects = any(isinstance(item, dict) for item in values)
    written = (item if isinstance(item, str) and not has_objects else json.dumps(item) for item in values)
    numbered = Ragged(offsets_from(np.array(list(map(len, rows)), np.int64)), np.arange(len(values)))
    chosen = numbered.take(distinct.numbers)
    strings = Ragged.of_strings(written).take(chosen.values).as_strings()
    if has_objects:
        strings = pa.ExtensionArray.from_storage(JSON, strings.cast(pa.string()))
    return join_lists(chosen.offsets, strings)


def _items(cell: str, *, bare: bool = False) -> list[Any] | None:
    """With `bare`, words need no quotes, as in `[joy, anger]` or PostgreSQL's `{joy,anger}`."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] not in BRACKETS:
        return None
    inner, items, position = cell[1:-1].strip(), [], 0
    try:
        if inner.startswith("{"):
            objects = _literal(f"[{inner}]")
            return objects if all(isinstance(each, dict) for each in objects) else None
        pattern = re.compile(_ITEM)  # Not at import, which it would slow.
        while found := pattern.match(inner, position):
            item, position = found[1] or found[2], found.end()
            if item[0] in "'\"":
                item = _literal(item) if "\\" in item else item[1:-1]
            items.append(item)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    if position == len(inner):
        return items
    is_bare = bare and not re.search(r"""['"\[\]{}]|\.\.\.""", inner)
    return [item.strip() for item in inner.split(",")] if is_bare else None


def _literal(text: str) -> Any:
    """JSON, else Python's notation. Nothing is executed."""
    import ast

    with contextlib.suppress(ValueError):
        return json.loads(text)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)

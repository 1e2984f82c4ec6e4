"""The rows of a Hub repository's files, with the filters and the types that `datasets` gives them."""

import bisect
import dataclasses
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import is_string, one_array, to_arrow
from textfeed.catalog.parts import Part, read_parts
from textfeed.encoding.features.label import UNLABELLED
from textfeed.errors import DataError, show

CLASS_ID, CLASS_NAME = _CLASSES = "class id", "class name"
_INFERRED_TYPES = ("int64", "float64", "bool")
_PLAIN_TYPE = re.compile("u?int(8|16|32|64)|float(32|64)|bool|string")
_NULLS = ("", "#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null")


class Reading(NamedTuple):
    """How to read a config's files, according to the dataset card."""

    format: str
    options: dict[str, Any]  # Those of `read`.
    columns: list[str] | None
    filters: Any  # As Arrow takes them for Parquet.
    types: dict[str, str]  # For the columns that the card describes: an Arrow type, or a kind of class.
    has_nulls: bool  # Whether a cell of CSV such as `NA` is a missing number.


def rows(reading: Reading, locations: list[str], sample: str) -> Iterator[Part]:
    """CSV types are inferred from `locations` plus `sample`, a file that is the same for all splits."""
    types = {name: kind for name, kind in reading.types.items() if _PLAIN_TYPE.fullmatch(kind)}
    classes = {name: kind for name, kind in reading.types.items() if kind in _CLASSES}
    if reading.format in ("csv", "tsv"):
        types |= {name: "string" for name, kind in classes.items() if kind == CLASS_NAME}
        types = _inferred_types(reading, list(dict.fromkeys([sample, *locations])), types)
    for whole in _parts(reading, locations):
        part = _filtered(whole, reading.filters) if reading.filters else whole
        if len(part):
            yield dataclasses.replace(part, table=_table(part, reading, types, classes))


def _table(part: Part, reading: Reading, types: dict[str, str], classes: Collection[str]) -> pa.Table:
    table = part.table
    for name in dict.fromkeys([*types, *classes, *(reading.columns or ())]):
        if name not in table.column_names and reading.format == "json":  # A missing key is null.
            table = table.append_column(name, pa.nulls(len(table)))
        if name in table.column_names:
            stored = values = one_array(table[name])
            values = _cast(values, types[name], name, part, reading) if name in types else values
            values = _with_unlabelled(values) if name in classes else values
            if values is not stored:
                table = table.set_column(table.column_names.index(name), name, values)
        elif name in (reading.columns or ()):
            raise DataError(f"{part.locate(0)}: there is no column {show(name)}, which the card names")
    return table.select(reading.columns) if reading.columns else table


def _parts(reading: Reading, locations: list[str]) -> Iterator[Part]:
    options = reading.options
    if reading.columns and reading.format == "parquet":
        options = {"columns": list(dict.fromkeys([*reading.columns, *_filtered_columns(reading.filters)]))}
    return read_parts(locations, format=reading.format, **options)


def _filtered_columns(filters: Any) -> Iterator[str]:
    for each in filters or ():
        yield from [each[0]] if isinstance(each[0], str) else _filtered_columns(each)


def _filtered(part: Part, filters: Any) -> Part:
    import pyarrow.parquet as pq

    try:
        numbered = part.table.append_column("\0", to_arrow(np.arange(len(part))))
        kept = numbered.filter(pq.filters_to_expression(filters))["\0"].to_numpy()
    except (ValueError, TypeError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"the card's filters {show(filters)} do not fit the rows: {cause}") from None
    return part.where(np.isin(np.arange(len(part)), kept))


def _inferred_types(reading: Reading, locations: list[str], declared: dict[str, str]) -> dict[str, str]:
    """Adds to `declared`, for each other column, the first of `_INFERRED_TYPES` that fits all its cells."""
    fitting: dict[str, list[str]] = {}
    filled = set()
    for part in _parts(reading, locations):
        for name in set(part.table.column_names) - declared.keys():
            if kinds := fitting.setdefault(name, list(_INFERRED_TYPES)):
                cells = _cells(part[name], reading.has_nulls)
                fitting[name] = [kind for kind in kinds if _fits(cells, kind)]
                filled |= {name} if cells.null_count < len(cells) else set()
        if not any(fitting.values()):
            break
    return {name: kinds[0] for name, kinds in sorted(fitting.items()) if kinds and name in filled} | declared


def _fits(cells: pa.Array, kind: str) -> bool:
    """Stricter than Arrow's cast, which accepts `0x1F` as a number and `1` as true, and rounds long ids."""
    import pyarrow.compute as pc

    def matches(pattern: str) -> Any:
        return pc.match_substring_regex(cells, pattern, ignore_case=True)

    if kind == "bool":
        return bool(pc.all(matches("^(true|false)$"), min_count=0).as_py())
    return _casts(cells, kind) and not pc.any(matches("x" if kind == "int64" else "^-?[0-9]{17,}$")).as_py()


def _casts(values: pa.Array, kind: str) -> bool:
    try:
        values.cast(kind)
    except pa.ArrowException:
        return False
    return True


def _cells(texts: pa.Array, has_nulls: bool) -> pa.Array:
    """Prepares text for a cast to numbers: trims it, and turns `NA` and the like into nulls."""
    import pyarrow.compute as pc

    cells = pc.ascii_trim_whitespace(texts)
    if pc.any(pc.starts_with(cells, "+")).as_py():  # Arrow rejects an integer with a plus sign.
        cells = pc.replace_substring_regex(cells, r"^\+([0-9])", r"\1")
    return pc.if_else(pc.is_in(cells, pa.array(_NULLS)), None, cells) if has_nulls else cells


def _cast(values: pa.Array, kind: str, name: str, part: Part, reading: Reading) -> pa.Array:
    is_text = is_string(values.type)
    is_plain = is_text or pa.types.is_primitive(values.type) or pa.types.is_null(values.type)
    if not is_plain or values.type == pa.type_for_alias(kind):
        return values
    values = _cells(values, reading.has_nulls) if is_text else values
    if not _casts(values, kind):
        row = bisect.bisect_left(
            range(len(values)), True, key=lambda row: not _casts(values[: row + 1], kind)
        )
        raise DataError(
            f"{part.locate(row)}: the card gives the column {show(name)} the type {kind}, "
            f"but it holds {show(values[row].as_py())}"
        )
    return values.cast(kind)


def _with_unlabelled(labels: pa.Array) -> pa.Array:
    """Replaces missing labels, which are common in test splits, with -1."""
    if is_string(labels.type):
        import pyarrow.compute as pc

        return pc.if_else(pc.equal(labels, ""), None, labels).fill_null(str(UNLABELLED))
    is_numbered = pa.types.is_integer(labels.type) or pa.types.is_null(labels.type)
    return labels.cast(pa.int64()).fill_null(UNLABELLED) if is_numbered and labels.null_count else labels

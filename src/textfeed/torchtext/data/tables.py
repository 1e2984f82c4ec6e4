"""Translates `TabularDataset`'s arguments into those of `textfeed.read`."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from textfeed._base.ragged import Ragged, one_array
from textfeed.errors import DataError, UsageError, check_choice
from textfeed.reading import open_source
from textfeed.torchtext.data.ingest import bindings_of, ingest
from textfeed.torchtext.data.sheet import Examples

_USUAL_DIALECT = {
    "quotechar": '"',
    "escapechar": None,
    "doublequote": True,
    "skipinitialspace": False,
    "strict": False,
}
_QUOTING_HINT = (
    'For a TabularDataset, that is csv_reader_params={"quoting": csv.QUOTE_MINIMAL or csv.QUOTE_NONE}.'
)


def read_table(path: Any, format: str, fields: Any, skip_header: bool, params: Mapping[str, Any]) -> Examples:
    format = check_choice("format", format.lower(), ("csv", "tsv", "json"))
    is_keyed, is_json = isinstance(fields, Mapping), format == "json"
    if is_json and not is_keyed:
        raise UsageError('for JSON, fields is a dict such as {"key": ("attribute", field)}')
    if is_keyed and skip_header and not is_json:
        raise UsageError("a dict of fields finds its columns in the header, so skip_header must be False")
    entries = dict(fields) if is_keyed else {f"column {place}": each for place, each in enumerate(fields, 1)}
    if not is_json:  # pandas leaves its index without a name.
        entries = {"column_1" if column == "" else column: entry for column, entry in entries.items()}
    bindings = [
        each
        for column, entry in entries.items()
        for each in bindings_of(entry, column, drops_line_ends=not is_keyed)
    ]
    if not (columns := list(dict.fromkeys(each.column for each in bindings))):
        raise UsageError("fields names no Field")
    if is_json:
        if params:
            raise UsageError("csv_reader_params does not apply to JSON")
        examples = ingest(open_source(path, format="jsonl", columns=columns), bindings)
        sheet, rows = examples.selection  # type: ignore[misc]
        return Examples.of(sheet, rows[1:]) if skip_header else examples
    names = None if is_keyed else list(entries)[: list(entries).index(columns[-1]) + 1]
    options = _dialect(format, params)
    options.update(names=names, skip_lines=int(skip_header), skip_surplus=True)
    if is_keyed:  # The reader detects the header row and the delimiter from the column names.
        options.update(skip_lines=None, delimiter=params.get("delimiter"))
    try:
        source = open_source(path, format=format, columns=columns, **options)
        return ingest(source, bindings, all_text=True, tidy=_with_line_feeds)
    except DataError as error:
        if "quoting=" in str(error):
            error.add_note(_QUOTING_HINT)
        raise


def _with_line_feeds(table: pa.Table) -> pa.Table:
    """torchtext opens a file as text, which turns the CR and CRLF in its quoted cells into LF."""
    for place, name in enumerate(table.column_names):
        if ord("\r") in Ragged.of_strings(cells := one_array(table[name])).values:
            import pyarrow.compute as pc

            table = table.set_column(place, name, pc.replace_substring_regex(cells, "\r\n?", "\n"))
    return table


def _dialect(format: str, params: Mapping[str, Any]) -> dict[str, Any]:
    given = dict(params)
    options = {"delimiter": given.pop("delimiter", "," if format == "csv" else "\t")}
    if given.get("quoting") == csv.QUOTE_NONE or given.get("quotechar", '"') is None:
        options["quoting"] = False
        given = {name: value for name, value in given.items() if name not in ("quoting", "quotechar")}
    elif given.get("quoting") in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        options["quoting"] = given.pop("quoting") is not None
    for name, value in given.items():
        if (name, value) not in _USUAL_DIALECT.items():
            raise UsageError(f"csv_reader_params takes delimiter and quoting, not {name}={value!r}")
    return options

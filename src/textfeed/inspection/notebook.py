"""A dataset's first rows as HTML, for notebooks. It needs no extra, and never reads the whole dataset."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pyarrow as pa

from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.errors import TextfeedError, count_of, printable
from textfeed.inspection.wording import cell_text, shortened, sparkline
from textfeed.reading import Source
from textfeed.reading.file_source import FileSource
from textfeed.reading.memory import MemorySource
from textfeed.reading.skipping import first_rows
from textfeed.storage.rows import Rows

_ROWS, _COLUMNS, _MEASURED_ROWS, _BINS = 5, 12, 1000, 16
_HEAD_BYTES = 16 << 10
# Some formats are scanned whole before their first row, so larger inputs are not opened.
_MOST_BYTES, _MOST_FILES = 16 << 20, 100
_CELL = "text-align:left;vertical-align:top;max-width:36em;overflow-wrap:anywhere;unicode-bidi:isolate"
_FAINT = "opacity:.7;font-weight:normal"


def dataset_html(data: Dataset) -> str:
    """For `Dataset._repr_html_`."""
    source = data._source  # Not `current_source`, which may hash all the files.
    # These classes keep MathJax from rendering text between dollar signs as a formula.
    root = Element("div", {"class": "tex2jax_ignore mathjax_ignore"})
    title = _add(root, "p", "")
    _add(title, "b", source.name)
    try:
        if isinstance(source, Rows):
            table, note = source.take(np.arange(min(len(source), _ROWS))), count_of(len(source), "row")
        else:
            table, note = _head(source), "streamed; textfeed.inspect reports on all its rows"
        if table is not None:
            _add_table(root, data, table)
    except (TextfeedError, OSError) as error:
        note = f"cannot be read: {error}"
    _add(title, "span", f" · {note}", _FAINT)
    return tostring(root, "unicode", method="html")


def _head(source: Source) -> pa.Table | None:
    """The first rows of a streamed source, or None if reading them may be slow."""
    if isinstance(source, MemorySource):
        return source._table.slice(0, _ROWS)
    if not isinstance(source, FileSource) or len(source.locations) > _MOST_FILES:
        return None
    if not all(isinstance(each, str) for each in source.locations) or source.size > _MOST_BYTES:
        return None
    return first_rows(source, _HEAD_BYTES).slice(0, _ROWS)


def _add(parent: Element, tag: str, text: str, style: str = "") -> Element:
    element = SubElement(parent, tag, {"style": style} if style else {})
    element.text = printable(text)
    return element


def _add_table(root: Element, data: Dataset, table: pa.Table) -> None:
    features, names = data.stored_features, table.column_names[:_COLUMNS]
    element = SubElement(root, "table")
    header, body = SubElement(SubElement(element, "thead"), "tr"), SubElement(element, "tbody")
    for name in names:
        cell = _add(header, "th", shortened(name, 40), _CELL)
        _add(cell, "div", shortened(str(features.get(name, table[name].type)), 60), _FAINT)
        if isinstance(features.get(name), Text) and isinstance(data._source, Rows) and len(table):
            _add(cell, "div", _lengths(data._source, name), _FAINT)
    for row in range(len(table)):
        line = SubElement(body, "tr")
        for name in names:
            _add(line, "td", cell_text(table[name].slice(row, 1), features.get(name)), _CELL)
    if more := table.num_columns - len(names):
        _add(root, "p", f"and {count_of(more, 'more column')}", _FAINT)


def _lengths(rows: Rows, column: str) -> str:
    """A histogram of the first rows' lengths, between the shortest and the longest."""
    lengths = rows.locate(column, np.arange(min(len(rows), _MEASURED_ROWS)), values=False).lengths
    least, most = int(lengths.min()), int(lengths.max())
    shape = sparkline(np.bincount((lengths - least) // ((most - least) // _BINS + 1)).tolist())
    scope = f" in the first {len(lengths):,} rows" if len(lengths) < len(rows) else ""
    return f"{least:,} {shape} {most:,} tokens{scope}"

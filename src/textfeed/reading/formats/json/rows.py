"""JSON objects in a block become a table: through the kernels if they are sure, else row by row."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import orjson
import pyarrow as pa

from textfeed._base.kernels import I32
from textfeed.errors import RowError, show
from textfeed.reading.faults import Fault
from textfeed.reading.formats.json.columns import read_with_kernels
from textfeed.reading.formats.json.integers import with_exact_integers
from textfeed.reading.formats.text.blocks import Block
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.columns import Selection
from textfeed.reading.tables.values import Missing, column_at_path, table_from_rows


class _Infinite(float):
    """orjson refuses to write this, where it would write null for a plain float."""


# Python's json module writes these, though JSON has no such words.
_PYTHON_CONSTANTS = {"NaN": Missing("nan"), "Infinity": _Infinite("inf"), "-Infinity": _Infinite("-inf")}


def read_objects(block: Block, starts: I32, ends: I32, selection: Selection | None) -> pa.Table:
    try:
        table = read_with_kernels(block, starts, ends, selection)
        return read_row_by_row(block, starts, ends, selection) if table is None else table
    except RowError as error:
        raise Fault(starts[error.row], error.cause) from None


def read_row_by_row(block: Block, starts: I32, ends: I32, selection: Selection | None) -> pa.Table:
    rows = list(parse_objects(block, starts, ends))
    if selection is None:
        return table_from_rows(rows)
    return table_of({name: column_at_path(rows, asked) for name, asked in selection.items()}, len(rows))


def parse_objects(block: Block, starts: I32, ends: I32) -> Iterator[dict[str, Any]]:
    return (_parse_object(block, *span) for span in zip(starts.tolist(), ends.tolist(), strict=True))


def objects_or_faults(block: Block, starts: I32, ends: I32) -> Iterator[dict[str, Any] | Fault]:
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        try:
            yield _parse_object(block, start, end)
        except Fault as fault:
            yield Fault(start, fault.cause)  # Without the traceback, which would keep much memory.


def _parse_object(block: Block, start: int, end: int) -> dict[str, Any]:
    view = block.data.data
    if view[start] == ord("["):
        advice = "for a file that is one array, pass format='json'; for an array in each row, field='.'"
        raise Fault(start, f"a row must be a JSON object; {advice}")
    row = parse_json(view[start:end], start)
    if not isinstance(row, dict):
        raise Fault(start, f"a row must be a JSON object, not {show(row)}")
    return row


def parse_json(text: Any, start: int) -> Any:
    """The value of some bytes that lie at `start` in their buffer."""
    try:
        return with_exact_integers(orjson.loads(text), bytes(text))
    except RecursionError:
        raise Fault(start, "this JSON is nested too deeply to be read") from None
    except orjson.JSONDecodeError as error:
        if not error.doc:
            raise Fault(start, "this is not valid JSON: a value is missing, or a comma is extra") from None
        if error.doc.startswith(tuple(_PYTHON_CONSTANTS), error.pos):
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(error.doc, parse_constant=_PYTHON_CONSTANTS.get)
        offset = min(len(error.doc[: error.pos].encode()), len(bytes(text).rstrip()))
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        raise Fault(start + offset, f"this is not valid JSON ({error.msg}) near {show(near)}") from None

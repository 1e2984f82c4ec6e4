"""JSON objects in a block become a table: through the kernels if they are sure, else through orjson."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from textfeed.errors import RowError, UsageError
from textfeed.native import I32
from textfeed.reading import limits
from textfeed.reading.blocks import Block, copy_spans
from textfeed.reading.buffers import table_of
from textfeed.reading.columns import Selection, fold, follow_path
from textfeed.reading.faults import Fault, show
from textfeed.reading.json_kernels import Values, index_objects, string_column
from textfeed.reading.values import column_from_values, table_from_rows


def read_objects(block: Block, starts: I32, ends: I32, selection: Selection | None) -> pa.Table:
    try:
        table = read_with_kernels(block, starts, ends, selection)
        return read_with_orjson(block, starts, ends, selection) if table is None else table
    except RowError as error:
        raise Fault(starts[error.row], error.cause) from None


def parse_json(text: Any, start: int) -> Any:
    """The value of some bytes that lie at `start` in their buffer."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        offset = min(len(error.doc[: error.pos].encode()), len(bytes(text).rstrip()))
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        raise Fault(start + offset, f"this is not valid JSON ({error.msg}) near {show(near)}") from None


def parse_objects(block: Block, starts: I32, ends: I32) -> Iterator[dict[str, Any]]:
    view = block.data.data
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        row = parse_json(view[start:end], start)
        if not isinstance(row, dict):
            hint = "; for a file that is one array, pass format='json'" if isinstance(row, list) else ""
            raise Fault(start, f"a row must be a JSON object, not {show(row)}{hint}")
        yield row


def read_with_orjson(block: Block, starts: I32, ends: I32, selection: Selection | None) -> pa.Table:
    rows = list(parse_objects(block, starts, ends))
    if selection is None:
        return table_from_rows(rows)
    return table_of({name: _column_at(rows, asked) for name, asked in selection.items()}, len(rows))


def _column_at(rows: list[dict[str, Any]], path: str) -> pa.Array:
    values: list[Any] = []
    try:
        for row in rows:
            values.append(follow_path(row, path))
    except UsageError as error:
        raise RowError(len(values), str(error)) from None
    except RecursionError:
        raise RowError(
            len(values), f"values are nested deeper than the limit of {limits.NESTING} levels"
        ) from None
    return column_from_values(values, path)


def read_with_kernels(block: Block, starts: I32, ends: I32, selection: Selection | None) -> pa.Table | None:
    by_spelling = index_objects(block, starts, ends)
    if by_spelling is None:
        return None
    by_key = {orjson.loads(spelling): values for spelling, values in by_spelling.items()}
    if len(by_key) < len(by_spelling):
        return None
    if selection is None:
        return table_of({key: _column(block, values, key) for key, values in by_key.items()}, len(starts))
    columns = {}
    for name, asked in selection.items():
        heads = {fold(asked[:end]) for end, character in enumerate(f"{asked}.") if character == "."}
        keys = [key for key in by_key if fold(key) in heads]
        if len(keys) > 1:
            return None  # Which of them is meant can differ from row to row.
        if not keys:
            columns[name] = pa.nulls(len(starts))
        elif fold(keys[0]) == fold(asked):
            columns[name] = _column(block, by_key[keys[0]], asked)
        else:
            rows = [{keys[0]: value} for value in _python_values(block, by_key[keys[0]])]
            columns[name] = _column_at(rows, asked)
    return table_of(columns, len(starts))


def _column(block: Block, values: Values, name: str) -> pa.Array:
    strings = string_column(block, values)
    return column_from_values(_python_values(block, values), name) if strings is None else strings


def _python_values(block: Block, values: Values) -> list[Any]:
    """All values of a key, parsed in one call as the items of one array."""
    present = np.flatnonzero(values.starts)
    offsets, text = copy_spans(block, values.starts[present], values.ends[present] + 1)
    text[offsets[1:] - 1] = ord(",")
    parsed: list[Any] = orjson.loads(b"[%b]" % text[:-1].tobytes())
    if len(parsed) == len(values.starts):
        return parsed
    return list(map(dict(zip(present.tolist(), parsed, strict=True)).get, range(len(values.starts))))

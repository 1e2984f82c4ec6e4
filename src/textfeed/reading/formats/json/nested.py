"""Rows that are not the items of one array: records within records, whole columns, or rows under keys.

They are written out again as such items, on the line of the outermost record that held them. So columns,
types, chunks and bad rows follow the same rules as in any other JSON.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from textfeed.errors import show, show_all
from textfeed.reading.faults import Fault
from textfeed.reading.files.compression import Allowance
from textfeed.reading.formats.json.kernels import index_items, index_objects
from textfeed.reading.formats.json.rows import parse_json
from textfeed.reading.formats.text.blocks import Block, block_of, copy_spans
from textfeed.reading.formats.text.extents import Extent

Row = dict[str, Any]
EVERY_KEY = "*"


def flattened(
    extent: Extent,
    block: Block,
    spans: Iterable[tuple[int, int]],
    path: list[str],
    name: str,
    chunk_bytes: int,
    allowance: Allowance,
) -> Iterator[Extent]:
    """The rows at `path` within the records at `spans`. `name` is the key that held those records."""
    pieces: list[bytes] = []
    line = first_line = extent.first_line
    size = position = 0
    for start, end in spans:
        pieces.append(gap := b"\n" * extent.data.count(b"\n", position, start))
        line, position = line + len(gap), start
        record = parse_json(block.data.data[start:end], start)
        try:
            for row in _rows_at(record if path or extent.context == "whole" else [record], path, name, []):
                pieces += [text := written(row), b","]
                if (size := size + len(text)) >= chunk_bytes:
                    allowance.spend(size)  # Each row repeats the records around it.
                    yield _extent(extent.name, pieces, first_line, 0)
                    pieces, size, first_line = [], 0, line
        except ValueError as error:
            raise Fault(start, str(error)) from None
    allowance.spend(size)
    yield _extent(extent.name, pieces, first_line, extent.share)


def transposed(extent: Extent, block: Block, chunk_bytes: int, allowance: Allowance) -> Iterator[Extent]:
    """`flattened` for an object of equally long arrays, without parsing their items. For others, nothing."""
    by_key = index_objects(block, *block.part_spans())
    if (
        not by_key
        or '"columns"' in by_key
        or any(block.data[each.starts[0]] != ord("[") for each in by_key.values())
    ):
        return
    columns = [index_items(block, each)[1] for each in by_key.values()]
    if len({len(column.starts) for column in columns}) > 1:
        return
    # A row is copied together from these pieces, which go after the object, and from its items.
    pieces = [f"{',' if place else '{'}{key}:".encode() for place, key in enumerate(by_key)] + [b"},"]
    borders = np.cumsum([len(extent.data), *map(len, pieces)])
    block = block_of(b"".join([extent.data, *pieces]))
    starts, ends = np.empty((2, len(columns[0].starts), 2 * len(columns) + 1), np.int32)
    starts[:, ::2], ends[:, ::2] = borders[:-1], borders[1:]
    for place, column in enumerate(columns):
        starts[:, 2 * place + 1], ends[:, 2 * place + 1] = column
    sizes = (ends - starts).sum(axis=1, dtype=np.int64)
    allowance.spend(int(sizes.sum()))
    cuts = (np.flatnonzero(np.diff((sizes.cumsum() - sizes) // chunk_bytes)) + 1).tolist()
    for first, last in itertools.pairwise([0, *cuts, len(sizes)]):
        _, rows = copy_spans(block, starts[first:last].ravel(), ends[first:last].ravel())
        share = extent.share * (last == len(sizes))
        yield _extent(extent.name, [rows.tobytes().replace(b"\n", b" ")], extent.first_line, share)


def keys_matched(key: str, path: list[str]) -> int:
    """How many of the path's first keys this one stands for. It may be several, as in `v1.0`."""
    count = key.count(".") + 1
    return count if ".".join(path[:count]) == key else 0


def _extent(name: str, pieces: list[bytes], first_line: int, share: int) -> Extent:
    data = b"".join(pieces)
    return Extent(name, "items", share, len(data), data=data, first_line=first_line)


def written(row: Any) -> bytes:
    try:
        return orjson.dumps(row)
    except TypeError:  # An integer beyond 64 bits, NaN or Infinity.
        return json.dumps(row).encode()


def _rows_at(value: Any, path: list[str], name: str, around: list[Row]) -> Iterator[Row]:
    """`around` has the other keys of the records that were passed on the way, the nearest first."""
    if value is None:
        return
    if not path or (path == [EVERY_KEY] and isinstance(value, dict)):
        rows = _keyed_rows(value) if path else _rows_of(value, name)
        inherited = _inherited(around, rows)
        yield from (inherited | row for row in rows) if inherited else rows
    elif isinstance(value, list):
        for item in value:
            yield from _rows_at(item, path, name, around)
    elif isinstance(value, dict) and path[0] == EVERY_KEY:
        yield from _rows_at(_keyed_rows(value), path[1:], name, around)
    elif isinstance(value, dict) and (name := _key_for(path, value)):
        others = {key: each for key, each in value.items() if key != name}
        yield from _rows_at(value[name], path[keys_matched(name, path) :], name, [others, *around])
    else:
        found = (
            f"the keys are {show_all(value)}" if isinstance(value, dict) else f"{show(value)} is no object"
        )
        raise ValueError(f"there is no key {show(path[0])}, as field= asks; {found}")


def _key_for(path: list[str], record: Row) -> str:
    return path[0] if path[0] in record else next((key for key in record if keys_matched(key, path)), "")


def _inherited(around: list[Row], rows: list[Row]) -> Row:
    """The outermost keys first. One that a nearer record has too becomes `parent.id`, and so on."""
    taken: set[str] = set().union(*rows)
    inherited: Row = {}
    for depth, record in enumerate(around, 1):
        renamed = {"parent." * depth * (key in taken) + key: value for key, value in record.items()}
        inherited, taken = renamed | inherited, taken | record.keys()
    return inherited


def _keyed_rows(value: Row) -> list[Row]:
    rows = [each if isinstance(each, dict) else {"value": each} for each in value.values()]
    name = "parent.key" if any("key" in row for row in rows) else "key"
    return [{name: key} | row for key, row in zip(value, rows, strict=True)]


def _rows_of(value: Any, name: str) -> list[Row]:
    if isinstance(value, list):
        return [item if isinstance(item, dict) else {name: item} for item in value]
    if isinstance(value, dict) and _is_split_frame(value):
        return [dict(zip(map(str, value["columns"]), cells, strict=True)) for cells in value["data"]]
    if not isinstance(value, dict) or not (columns := _columns_in(value)):
        raise ValueError(f"expected a JSON array, or an object of equally long columns, not {show(value)}")
    return [value | dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def is_table(value: Row) -> bool:
    """Whether an object holds whole columns."""
    return _is_split_frame(value) or bool(_columns_in(value))


def _columns_in(value: Row) -> dict[str, list[Any]]:
    """Its lists, if they are equally long. pandas writes a column as an object by row number instead."""
    if lists := {key: each for key, each in value.items() if isinstance(each, list)}:
        return lists if len(set(map(len, lists.values()))) == 1 else {}
    first: Any = next(iter(value.values()), {})
    if not all(isinstance(each, dict) and each.keys() == first.keys() for each in value.values()):
        return {}
    return {key: [each[number] for number in first] for key, each in value.items()}


def _is_split_frame(value: Row) -> bool:
    """As pandas writes a table with `orient="split"`."""
    names, rows = value.get("columns"), value.get("data")
    if not (isinstance(names, list) and isinstance(rows, list)):
        return False
    return all(isinstance(row, list) and len(row) == len(names) for row in rows)

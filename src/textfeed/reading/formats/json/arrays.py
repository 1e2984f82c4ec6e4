"""Streaming the rows of a JSON document: the items of an array, perhaps under a key."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from textfeed._base.kernels import I32, U8, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, load_u8, trailing_zeros
from textfeed.errors import show, show_all
from textfeed.reading.faults import Fault
from textfeed.reading.files.compression import count_byte
from textfeed.reading.formats.json.nested import EVERY_KEY, keys_matched
from textfeed.reading.formats.json.rows import parse_json
from textfeed.reading.formats.text.blocks import Block, block_of, check_utf8
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, ExtentReader

_QUOTE, _BACKSLASH, _COMMA, _OPEN_OBJECT, _CLOSE_OBJECT, _SPACE = b'"\\,{} '
_AS_BRACE = 0x20  # This bit turns a square bracket into a curly one.
_KEY = re.compile(rb'("(?:[^"\\]|\\.)*")\s*:')
_ENDS_EARLY = "the JSON that starts here is never closed; is the file cut short?"


def find_items(block: Block, *, stop_at_close: bool = False) -> tuple[I32, I32]:
    """Where each item starts, and the comma or closing bracket after it. The items are not checked."""
    most = 1 + (count_byte(block.data, _COMMA) if stop_at_close else block.size)
    starts, ends = scratch(most, np.int32), scratch(most, np.int32)
    count = _find_items(block.data, block.size, stop_at_close, starts, ends)
    return starts[:count], ends[:count]


def next_byte(cursor: ExtentReader) -> bytes:
    """Skip white space, and look at what follows."""
    while (window := cursor.peek(HEAD_BYTES))[:1].isspace():
        cursor.skip(len(window) - len(window.lstrip()))
    return window[:1]


def _after_items(window: U8, is_last: bool, *, which: int = -1) -> int:
    _, ends = find_items(Block(window, len(window)), stop_at_close=True)
    if is_last and not len(ends):
        raise Fault(0, _ENDS_EARLY)
    return int(ends[which]) + 1 if len(ends) else 0


def length_of_object(cursor: ExtentReader) -> int:
    def after_object(window: U8, is_last: bool) -> int:
        end = _after_items(window[1:], is_last)
        if end and window[end] != _COMMA:
            return end + 1
        if is_last:
            parse_json(window.tobytes(), 0)
        return 0

    return cursor.scan(after_object, HEAD_BYTES)


def cut_document(cursor: ExtentReader, path: list[str], chunk_bytes: int) -> Iterator[tuple[Extent, int]]:
    """Extents of the first array along a path of keys, or else of the object at its end.

    Each comes with the number of keys that led to it.
    """
    depth = entered = 0
    while path[depth : depth + 1] not in ([], [EVERY_KEY]) and next_byte(cursor) != b"[":
        depth, entered = depth + _enter(cursor, path[depth:]), entered + 1
    if next_byte(cursor) == b"{":
        yield cursor.take(length_of_object(cursor), "whole"), depth
    else:
        yield from ((extent, depth) for extent in _cut_array(cursor, chunk_bytes))
    for _ in range(entered):
        _leave(cursor)
    if next_byte(cursor):
        raise Fault(0, "more follows the end of the JSON document; for a value a line, pass format='jsonl'")


def _cut_array(cursor: ExtentReader, chunk_bytes: int) -> Iterator[Extent]:
    if next_byte(cursor) != b"[":
        raise Fault(0, f"expected a JSON array, not {show(cursor.peek(80).decode(errors='replace'))}")
    cursor.skip(1)
    if next_byte(cursor) == b"]":
        yield cursor.take(0, "items")
        cursor.skip(1)
        return
    last = b","
    while last == b",":
        next_byte(cursor)
        end = cursor.scan(_after_items, chunk_bytes)
        if (last := cursor.view(end)[-1:].tobytes()) == b"}":
            raise Fault(end - 1, "this is not valid JSON: an array is closed with '}'")
        yield cursor.take(end, "items")


def _enter(cursor: ExtentReader, path: list[str]) -> int:
    """Go to the value of the path's first key in the object that starts here. Returns `keys_matched`."""
    wanted = path[0]
    if next_byte(cursor) != b"{":
        found = show(cursor.peek(80).decode(errors="replace"))
        raise Fault(0, f"field= looks for the key {show(wanted)} in an object, and this is none: {found}")
    cursor.skip(1)
    keys = []
    more = next_byte(cursor) != b"}"
    while more:
        keys.append(_take_key(cursor))
        if count := keys_matched(keys[-1], path):
            return count
        more = _skip_value(cursor)
    raise Fault(0, f"there is no key {show(wanted)}, as field= asks; the keys are {show_all(keys)}")


def _leave(cursor: ExtentReader) -> None:
    """Go past the rest of the object that was entered."""
    following = next_byte(cursor)
    if following not in (b",", b"}"):
        raise Fault(0, "this is not valid JSON: expected ',' or '}'")
    cursor.skip(1)
    more = following == b","
    while more:
        _take_key(cursor)
        more = _skip_value(cursor)


def _take_key(cursor: ExtentReader) -> Any:
    next_byte(cursor)
    if not (found := _KEY.match(cursor.peek(HEAD_BYTES))):
        raise Fault(0, "this is not valid JSON: expected a key and a colon")
    key = parse_json(found[1], 0)
    cursor.skip(found.end())
    return key


def _skip_value(cursor: ExtentReader) -> bool:
    """Go past a value that is not read, and tell whether another key follows."""
    end = cursor.scan(lambda window, is_last: _after_items(window, is_last, which=0), HEAD_BYTES)
    value = cursor.peek(end)
    check_utf8(block_of(value))
    cursor.skip(end)
    return value.endswith(b",")


@kernel
def _find_items(data: U8, size: int, stop_at_close: int, starts: I32, ends: I32) -> int:
    base = address_of(data)
    count = depth = at = 0
    start = -1
    while at < size:
        byte = load_u8(base + at)
        if (start < 0) & (byte > _SPACE):
            start = at
        if byte == _QUOTE:
            at += 1
            while at < size and load_u8(base + at) != _QUOTE:
                if load_u8(base + at) == _BACKSLASH:
                    at += 2
                else:
                    at += trailing_zeros(bytes_equal(base + at, _QUOTE) | bytes_equal(base + at, _BACKSLASH))
        elif byte | _AS_BRACE == _OPEN_OBJECT:
            depth += 1
        elif (byte == _COMMA) | (byte | _AS_BRACE == _CLOSE_OBJECT):
            if depth:
                depth -= byte != _COMMA
            else:
                starts[count], ends[count] = start, at
                count, start = count + 1, -1
                if (byte != _COMMA) & (stop_at_close != 0):
                    break
        at += 1
    return count

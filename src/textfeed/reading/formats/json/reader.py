"""JSON Lines and JSON documents."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, Literal

from textfeed._base.kernels import I32, I64
from textfeed.errors import DataError
from textfeed.reading.faults import Fault
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.json.arrays import cut_document, find_items, length_of_object, next_byte
from textfeed.reading.formats.json.columns import odd_types
from textfeed.reading.formats.json.kernels import index_objects
from textfeed.reading.formats.json.nested import flattened, transposed
from textfeed.reading.formats.json.routes import check_is_one_row
from textfeed.reading.formats.json.rows import objects_or_faults, parse_json, parse_objects, read_objects
from textfeed.reading.formats.text.blocks import Block, block_of, check_utf8, find_lines
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, ExtentReader, after_line, cut_anywhere
from textfeed.reading.formats.text.parsing import Parsed, TextReader, parse_extents
from textfeed.reading.tables.columns import has_path, no_such_column

RowStyle = Literal["lines", "items", "whole"]

_PROBE_BYTES = 1 << 18
_KEYS_REMEMBERED = 100
_ARRAY_OF_VALUES = re.compile(rb'\[\s*["[]')


class Json(TextReader):
    def survey(self, files: Files) -> None:
        if self.options.columns is not None:
            self._check_that_columns_exist(files, list(self.options.columns.values()))

    def find_records(self, block: Block, context: RowStyle) -> tuple[I32, I32]:
        starts, ends = _find_rows(block, context)
        if context != "lines":  # In invalid JSON, the commas may not be where the items end.
            check_utf8(block, self.options.encoding)
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
                parse_json(block.data.data[start:end], start)
        return starts, ends

    def find_faults(self, block: Block, context: RowStyle) -> Iterator[Fault]:
        if index_objects(block, *(rows := _find_rows(block, context))) is None:
            yield from (each for each in objects_or_faults(block, *rows) if isinstance(each, Fault))

    def find_types(self, block: Block, starts: I32, ends: I32) -> I64:
        return odd_types(block, starts, ends, self.options.columns)

    def parse(self, block: Block, context: RowStyle) -> Parsed:
        starts, ends = _find_rows(block, context)
        return Parsed(read_objects(block, starts, ends, self.options.columns), starts)

    def cut_file(self, file: Input, chunk_bytes: int) -> Iterator[Extent]:
        if field := self.options.field:
            yield from self._cut_field(file, [key for key in field.split(".") if key], chunk_bytes)
        elif self.options.format == "jsonl":
            yield from cut_anywhere(file, self.options, after_line, chunk_bytes, "lines")
        else:
            with ExtentReader(file, self.options) as cursor:
                yield from self._cut_document(cursor, chunk_bytes)

    def _cut_field(self, file: Input, path: list[str], chunk_bytes: int) -> Iterator[Extent]:
        allowance, are_rows = file.allowance(), None
        # Without a path, extents hold their bytes and know their first line.
        with ExtentReader(file._replace(plain_path=None), self.options) as cursor:
            if self.options.format == "jsonl":
                extents: Iterator[tuple[Extent, int]] = zip(
                    cursor.extents(after_line, chunk_bytes, "lines"), itertools.repeat(0)
                )
            else:
                extents = cut_document(cursor, path, chunk_bytes)
            for extent, depth in extents:
                if are_rows is None:
                    are_rows = extent.context == "items" and depth == len(path) and not _holds_values(extent)
                if are_rows:
                    yield extent
                    continue
                name = path[depth - 1] if depth else "text"
                try:
                    block = block_of(extent.data)
                    check_utf8(block, self.options.encoding)
                    block = block._replace(parts=[(0, block.size)])
                    if extent.context == "whole" and depth == len(path):
                        rows = transposed(extent, block, chunk_bytes, allowance)
                        if (first := next(rows, None)) is not None:
                            yield from itertools.chain([first], rows)
                            continue
                    starts, ends = _find_rows(block, extent.context)
                    spans = zip(starts.tolist(), ends.tolist(), strict=True)
                    yield from flattened(extent, block, spans, path[depth:], name, chunk_bytes, allowance)
                except Fault as fault:
                    raise DataError(f"{extent.place(fault.offset)}: {fault.cause}") from None

    def _cut_document(self, cursor: ExtentReader, chunk_bytes: int) -> Iterator[Extent]:
        if next_byte(cursor) not in (b"{", b""):
            if _ARRAY_OF_VALUES.match(cursor.peek(HEAD_BYTES)) and not self.options.skip_bad_rows:
                cause = "a row must be a JSON object, and this array's first item is none"
                raise Fault(0, f"{cause}; pass field='.' to read each item as the value of a row")
            yield from (extent for extent, _ in cut_document(cursor, [], chunk_bytes))
            return
        length = length_of_object(cursor) if cursor.peek(1) else 0
        following = cursor.find(lambda window, _: len(window[length:].strip()), length + HEAD_BYTES)
        if following or not length:  # JSON Lines are often saved as .json.
            if b"\n" in cursor.peek(length):
                parse_json(cursor.peek(length), 0)
                raise Fault(length, "more follows this object; put the rows in an array, or each on one line")
            yield from cursor.extents(after_line, chunk_bytes, "lines")
            return
        if self.options.field is None and self.options.columns is None:
            check_utf8(block_of(cursor.peek(length)))
            check_is_one_row(parse_json(cursor.peek(length), 0))
        yield cursor.take(length, "whole")

    def _check_that_columns_exist(self, files: Files, unseen: list[str]) -> None:
        """A key may be missing from any row, but not from all. The first row is nearly always enough."""
        keys: dict[str, None] = {}
        skips = self.options.skip_bad_rows

        def look(block: Block, context: RowStyle) -> None:
            for row in (_valid_objects if skips else parse_objects)(block, *_find_rows(block, context)):
                unseen[:] = [path for path in unseen if not has_path(row, path)]
                if not unseen:
                    return
                if context == "whole" and self.options.field is None and len(files.entries) == 1:
                    check_is_one_row(row)
                if len(keys) < _KEYS_REMEMBERED:
                    keys.update(dict.fromkeys(_paths_in(row)))

        for extent in self.cut(files, _PROBE_BYTES):
            parse_extents(self, [extent], look, checks_text=not skips)
            if not unseen:
                return
        if keys:
            raise no_such_column(unseen[0], keys)


def _holds_values(extent: Extent) -> bool:
    """Whether an array begins with a string or another array, rather than a row."""
    return extent.data[:1] in (b'"', b"[")


def _valid_objects(block: Block, starts: I32, ends: I32) -> Iterator[dict[str, Any]]:
    return (each for each in objects_or_faults(block, starts, ends) if isinstance(each, dict))


def _find_rows(block: Block, context: RowStyle) -> tuple[I32, I32]:
    if context == "items":
        return find_items(block)
    if context == "whole":
        return block.part_spans()
    return find_lines(block).without_blank()


def _paths_in(row: dict[str, Any]) -> Iterator[str]:
    """The keys, and those one level down."""
    for key, value in row.items():
        yield key
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict):
            yield from (f"{key}.{name}" for name in inner)

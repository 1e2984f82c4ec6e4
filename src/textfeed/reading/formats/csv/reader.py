"""The reader of CSV and TSV files. Every cell is read as text."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I32, U8
from textfeed.errors import DataError, UsageError, show_all
from textfeed.reading.faults import Fault
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.csv.cells import cut_cells, cut_window, scan_window
from textfeed.reading.formats.csv.header import Heads, Shape
from textfeed.reading.formats.csv.quoting import uses_quoting
from textfeed.reading.formats.csv.scanning import QUOTE, TEXT_AFTER_QUOTE, Dialect, scan
from textfeed.reading.formats.text.blocks import Block, block_of
from textfeed.reading.formats.text.extents import Extent, ExtentReader, small_content
from textfeed.reading.formats.text.parsing import Parsed, TextReader, parse_extents
from textfeed.reading.options import Options
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.columns import Selection, fold, match_columns
from textfeed.reading.tables.grouping import least_chunk_bytes
from textfeed.reading.titles import Title

_TAIL_BYTES = 64 << 10


class CsvColumns(NamedTuple):
    shape: Shape
    positions: dict[str, int]  # For each column to read, its index in a row.


class Delimited(TextReader):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._selection = options.columns
        self._heads = Heads(options)
        # Those who write a delimiter such as `_!_` choose it so that they need no quotes.
        is_standard = options.format == "csv" and len(options.delimiter or ",") == 1
        self._quoting = True if options.quoting is None and is_standard else options.quoting
        self._quoting_of: dict[tuple[str, int], bool] = {}  # What `survey` has detected, by name and size.

    def survey(self, files: Files) -> None:
        """Later files may order and spell the first file's columns in their own way."""
        for file in itertools.islice(files, self.options.columns is None):
            self._quoting_of = {
                (file.name, file.stored_bytes): (quoting := self._uses_quoting(file, self._heads))
            }
            with ExtentReader(file, self.options) as cursor:
                self._selection = {name: name for name in self._heads.read(cursor, quoting).shape.names}

    def recipe(self) -> dict[str, Any]:
        return {"header": digest_json(list(self._selection or ()))}

    def cut(self, files: Files, chunk_bytes: int) -> Iterator[Extent]:
        options, heads = self.options, self._heads.copy()
        context: CsvColumns | None = None
        for file in files:
            text = small_content(file, options) if context else None
            if (
                text
                and context
                and (head := heads.of_small_file(text, self._quoting))
                and head.shape == context.shape
            ):
                rows, line = text[head.header_bytes :], 1 + text.count(b"\n", 0, head.header_bytes)
                yield Extent(file.name, context, file.share, len(rows), data=rows, first_line=line)
                continue
            quoting = self._uses_quoting(file, heads)
            with ExtentReader(file, options) as cursor:
                shape, header_length, title = heads.read(cursor, quoting)
                if not shape.names:
                    raise DataError(f"{file.name} is empty: it has not even a header")
                if context is None or context.shape != shape:
                    context = CsvColumns(
                        shape, find_columns(self._selection or {}, shape, cursor.place(0), options)
                    )
                if title:
                    files.titles.add(Title.of(file.name, title))
                cursor.skip(header_length)
                yield from self._cut_rows(cursor, file.stored_bytes, chunk_bytes, context)

    def _uses_quoting(self, file: Input, heads: Heads) -> bool:
        quoting = self._quoting_of.get((file.name, file.stored_bytes), self._quoting)
        return uses_quoting(file, self.options, heads) if quoting is None else quoting

    def _cut_rows(
        self, cursor: ExtentReader, file_bytes: int, chunk_bytes: int, context: CsvColumns
    ) -> Iterator[Extent]:
        border = functools.partial(_after_row, context.shape, self.options)
        unchecked, chunk_bytes = [], max(chunk_bytes, least_chunk_bytes(len(context.positions)))
        while True:
            is_far_from_end = file_bytes - cursor.position > chunk_bytes
            if is_far_from_end and (size := _after_row_by_tail(cursor, chunk_bytes, context.shape.dialect)):
                unchecked.append(extent := cursor.take(size, context))
            else:
                try:
                    extent = cursor.take(cursor.scan(border, chunk_bytes), context)
                except Fault:
                    # Report the file's first fault, which may have caused this one.
                    for earlier in unchecked:
                        parse_extents(self, [earlier], self.parse)
                    raise
                if not extent.data and not self.options.skip_bad_rows:  # Only its place is kept.
                    unchecked.append(extent)
            yield extent
            if not cursor.peek(1):
                return

    def find_records(self, block: Block, context: CsvColumns) -> tuple[I32, I32]:
        cells = cut_cells(block, context.shape.dialect)  # `cut` has refused any misplaced quote.
        return cells.row_starts[:-1][cells.is_record], cells.row_starts[1:][cells.is_record]

    def find_faults(self, block: Block, context: CsvColumns) -> Iterator[Fault]:
        return context.shape.faults(cut_cells(block, context.shape.dialect))

    def parse(self, block: Block, context: CsvColumns) -> Parsed:
        cells = cut_cells(block, context.shape.dialect)
        context.shape.check(cells)
        records = cells.is_record
        first_cells = cells.first_cells[:-1][records]
        arrays = cells.columns(first_cells, context.positions.values())
        columns = dict(zip(context.positions, arrays, strict=True))
        return Parsed(table_of(columns, len(first_cells)), cells.row_starts[:-1][records])


def find_columns(selection: Selection, shape: Shape, place: str, options: Options) -> dict[str, int]:
    """The index in a row of each column to read. `place` is where the header is."""
    names = shape.names
    try:
        positions = dict(zip(selection, match_columns(selection.values(), names), strict=True))
    except UsageError as error:
        hint = " (for a file without a header, pass names=)" if shape.has_header else ""
        folded = set(map(fold, names))
        shared = [name for name in selection if fold(name) in folded]
        if options.columns is None and 0 < len(shared) < len(selection):
            hint = f"; to read those that it shares with the first file, pass columns={shared}"
        raise UsageError(f"{place}: {error}{hint}") from None
    if options.columns is None and len(positions) < len(names):
        raise DataError(
            f"{place}: the columns are {show_all(names)}, but the first file has only "
            f"{show_all(selection)}; to read those, pass columns={list(selection)}"
        )
    return positions


def _after_row_by_tail(cursor: ExtentReader, chunk_bytes: int, dialect: Dialect) -> int:
    """Where the last row in the next `chunk_bytes` ends, if their last few bytes show that. Otherwise 0.

    An undoubled quote after ordinary text either closes a cell or is bare. Either way the next byte is
    outside quotes, so a scan can start there. `parse` finds any misplaced quote in the bytes before it.
    """
    size = min(chunk_bytes // 2, _TAIL_BYTES)
    tail, start = cursor.peek_ahead(chunk_bytes - size, size), 0
    if not tail:
        return 0
    if dialect.quoting:
        if not (quote := re.search(rf'"(?<=[^"\n {re.escape(dialect.delimiter)}]")(?!")'.encode(), tail)):
            return 0
        start = quote.end()
    found = scan(block_of(tail).data[start : len(tail)], dialect)
    if not found.size or found.seen & TEXT_AFTER_QUOTE:
        return 0
    return chunk_bytes - size + start + found.size


def _after_row(shape: Shape, options: Options, window: U8, is_last: bool) -> int:
    """Where the last whole row ends. A misplaced quote is refused here: it hides where later rows start."""
    if is_last and not (shape.dialect.quoting and (window == QUOTE).any()):  # Saves time on many small files.
        return len(window)
    _, found = scan_window(window, is_last, shape.dialect)
    if found.misplaced_quote and (cells := cut_window(window, is_last, shape.dialect)).fault:
        if not options.skip_bad_rows:
            shape.check(cells)  # An earlier row may have the wrong width.
        raise cells.fault
    return min(len(window), found.size)

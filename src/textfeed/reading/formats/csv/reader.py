"""The reader of CSV and TSV files. Every cell is read as text."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from textfeed._base.kernels import I32, U8
from textfeed.errors import DataError, UsageError, show_all
from textfeed.reading.files.inputs import Files
from textfeed.reading.formats.csv.cells import cut_cells, cut_window, scan_window
from textfeed.reading.formats.csv.header import Heads, Shape
from textfeed.reading.formats.csv.quoting import uses_quoting
from textfeed.reading.formats.text.blocks import Block
from textfeed.reading.formats.text.parsing import Parsed, TextReader
from textfeed.reading.formats.text.pieces import Cursor, Piece
from textfeed.reading.options import Options
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.columns import Selection, match_columns
from textfeed.reading.titles import Title


class CsvColumns(NamedTuple):
    shape: Shape
    positions: dict[str, int]  # For each column to read, its index in a row.


class Delimited(TextReader):
    def cut(self, files: Files, chunk_bytes: int) -> Iterator[Piece]:
        options, selection = self.options, self.options.columns
        heads = Heads(options)
        for file in files:
            quoting = options.quoting
            if quoting is None:
                quoting = options.format == "csv" or uses_quoting(file, options, heads)
            with Cursor(file, options) as cursor:
                shape, header_length, title = heads.read(cursor, quoting)
                if not shape.names:
                    raise DataError(f"{file.name} is empty: it has not even a header")
                # Later files may order and spell the first file's columns in their own way.
                selection = selection or {name: name for name in shape.names}
                context = CsvColumns(shape, self._find_columns(selection, shape, cursor))
                if title:
                    files.titles.add(Title.of(file.name, title))
                cursor.skip(header_length)
                border = functools.partial(_after_row, shape, options)
                while True:
                    yield cursor.take(cursor.scan(border, chunk_bytes), context)
                    if not cursor.peek(1):
                        break

    def _find_columns(self, selection: Selection, shape: Shape, cursor: Cursor) -> dict[str, int]:
        names = shape.names
        try:
            positions = dict(zip(selection, match_columns(selection.values(), names), strict=True))
        except UsageError as error:
            hint = " (for a file without a header, pass names=)" if shape.has_header else ""
            raise UsageError(f"{cursor.place(0)}: {error}{hint}") from None
        if self.options.columns is None and len(positions) < len(names):
            raise DataError(
                f"{cursor.place(0)}: the columns are {show_all(names)}, but the first file has only "
                f"{show_all(selection)}; choose those to read with columns="
            )
        return positions

    def find_records(self, block: Block, context: CsvColumns) -> tuple[I32, I32]:
        cells = cut_cells(block, context.shape.dialect)  # `cut` has refused any misplaced quote.
        return cells.row_starts[:-1][cells.is_record], cells.row_starts[1:][cells.is_record]

    def parse(self, block: Block, context: CsvColumns) -> Parsed:
        cells = cut_cells(block, context.shape.dialect)
        context.shape.check(cells)
        records = cells.is_record
        first_cells = cells.first_cells[:-1][records]
        arrays = cells.columns(first_cells, context.positions.values())
        columns = dict(zip(context.positions, arrays, strict=True))
        return Parsed(table_of(columns, len(first_cells)), cells.row_starts[:-1][records])


def _after_row(shape: Shape, options: Options, window: U8, is_last: bool) -> int:
    """Where the last whole row ends. A misplaced quote is refused here: it hides where later rows start."""
    _, found = scan_window(window, is_last, shape.dialect)
    if found.misplaced_quote and (cells := cut_window(window, is_last, shape.dialect)).fault:
        if not options.skip_bad_rows:
            shape.check(cells)  # An earlier row may have the wrong width.
        raise cells.fault
    return min(len(window), found.size)

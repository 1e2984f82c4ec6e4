"""CSV and TSV. Every cell is text."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from textfeed._base.kernels import I32
from textfeed.errors import DataError, UsageError, show_all
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.csv.cells import cut_cells, cut_window
from textfeed.reading.formats.csv.header import Heads, Shape
from textfeed.reading.formats.csv.quoting import uses_quoting
from textfeed.reading.formats.text.blocks import Block
from textfeed.reading.formats.text.parsing import Parsed
from textfeed.reading.formats.text.pieces import Cursor, Piece, after_line
from textfeed.reading.options import Options
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.columns import Selection, match_columns
from textfeed.reading.titles import Title


class CsvColumns(NamedTuple):
    shape: Shape
    positions: dict[str, int]  # Of the columns to read.


class Delimited:
    gap = b""

    def __init__(self, options: Options) -> None:
        self.options = options

    def cut(
        self, files: Iterable[Input], chunk_bytes: int, note: Callable[[Title], None] | None = None
    ) -> Iterator[Piece]:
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
                layout = CsvColumns(shape, self._find_columns(selection, shape, cursor))
                if title and note:
                    note(Title.of(file.name, title))
                cursor.skip(header_length)
                yield from cursor.pieces(functools.partial(_after_row, shape, options), chunk_bytes, layout)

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

    def find_records(self, block: Block, layout: CsvColumns) -> tuple[I32, I32]:
        cells = cut_cells(block, layout.shape.dialect)  # `cut` has refused any misplaced quote.
        return cells.row_starts[:-1][cells.is_record], cells.row_starts[1:][cells.is_record]

    def parse(self, block: Block, layout: CsvColumns) -> Parsed:
        cells = cut_cells(block, layout.shape.dialect)
        layout.shape.check(cells)
        records = cells.is_record
        first_cells = cells.first_cells[:-1][records]
        columns = {name: cells.strings(first_cells + position) for name, position in layout.positions.items()}
        return Parsed(table_of(columns, len(first_cells)), cells.row_starts[:-1][records])


def _after_row(shape: Shape, options: Options, window: bytes, is_last: bool) -> int:
    if not shape.dialect.quoting or b'"' not in window:
        return after_line(window, is_last)
    cells = cut_window(window, is_last, shape.dialect)
    if cells.fault:
        if not options.skip_bad_rows:
            shape.check(cells)  # A row before the quote may be at fault too.
        raise cells.fault
    return min(len(window), int(cells.row_starts[-1]))

"""The reader of workbooks. Every cell is read as text, as in a CSV file."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64
from textfeed.errors import DataError, RowError, TextfeedError, show, show_all
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.csv.reader import find_columns
from textfeed.reading.formats.excel.header import SheetHead, find_header
from textfeed.reading.formats.excel.sheets import Sheet, load_sheet
from textfeed.reading.formats.reader import Reader
from textfeed.reading.source import Chunk
from textfeed.reading.tables.buffers import number_array
from textfeed.reading.tables.columns import Selection
from textfeed.reading.tables.slices import Slice, chunks_of, cut_table


class _Loaded(NamedTuple):
    file: str
    sheet: Sheet
    head: SheetHead


class Workbook(Reader):
    """calamine parses a sheet only as a whole, so the first file's is kept for every pass over the source."""

    _first: _Loaded | None = None
    _selection: Selection

    def survey(self, files: Files) -> None:
        files.digest()  # It tells `memoized` whether the files have changed.
        [self._first] = files.memoized(lambda: list(map(self._load, itertools.islice(files, 1))))
        self._selection = self.options.columns or {name: name for name in self._first.head.shape.names}

    def recipe(self) -> dict[str, Any]:
        return {"header": digest_json(list(self._selection))}

    def chunks(self, files: Files, chunk_bytes: int) -> Iterator[Chunk]:
        return chunks_of(self._slices(files, chunk_bytes), chunk_bytes, files.size)

    def _load(self, file: Input) -> _Loaded:
        sheet = load_sheet(file, self.options.sheet)
        try:
            return _Loaded(file.name, sheet, find_header(sheet, file, self.options))
        except RowError as error:
            place = f"{_place(file, sheet)} {error.row + 1}"
            raise DataError(f"{place}: {error.cause}{self._other_sheets(sheet)}") from None

    def _other_sheets(self, sheet: Sheet) -> str:
        is_guessed = self.options.sheet is None and sheet.others
        return f". For another sheet, sheet= takes one of {show_all(sheet.others)}" if is_guessed else ""

    def _slices(self, files: Files, chunk_bytes: int) -> Iterator[Slice]:
        for file in files:
            _, sheet, head = (
                self._first if self._first and self._first.file == file.name else self._load(file)
            )
            if head.title:
                files.titles.add(head.title)
            place, start = _place(file, sheet), head.row + head.shape.has_header
            if len(head.columns) < len(head.shape.names):
                raise DataError(
                    f"{place} {start + 1}: names= has {len(head.shape.names)} names, "
                    f"but the table has only {len(head.columns)} columns"
                )
            try:
                positions = find_columns(self._selection, head.shape, f"{place} {head.row + 1}", self.options)
            except TextfeedError as error:
                raise type(error)(f"{error}{self._other_sheets(sheet)}") from None
            chosen = {name: int(head.columns[position]) for name, position in positions.items()}
            faults = _uncalculated(sheet, set(chosen.values())) | _surplus(sheet, head, start)
            is_row = np.count_nonzero(sheet.is_filled, axis=1)
            if beyond := [row for row in faults if row >= len(is_row)]:  # They have no value at all.
                raise DataError(f"{place} {beyond[0] + 1}: {faults[beyond[0]]}")
            is_row[list(faults)] = 1
            rows = np.flatnonzero(is_row[start:]) + start
            table = pa.table([sheet.columns[column] for column in chosen.values()], list(chosen))
            for piece in cut_table(_taken(table, rows), place, 0, file.share, chunk_bytes):
                its_rows = rows[piece.numbers[0] : piece.numbers[-1] + 1] if len(rows) else rows
                its_faults = {at: faults[row] for at, row in enumerate(its_rows.tolist()) if row in faults}
                yield piece._replace(numbers=its_rows + 1, faults=its_faults)


def _place(file: Input, sheet: Sheet) -> str:
    return f"{file.name}, sheet {show(sheet.name)}, row"


def _taken(table: pa.Table, rows: I64) -> pa.Table:
    is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return table.slice(int(rows[0]), len(rows)) if is_run else table.take(number_array(rows))


def _uncalculated(sheet: Sheet, columns: set[int]) -> dict[int, str]:
    advice = "open the workbook in a spreadsheet program and save it, or leave the column out with columns="
    return {
        row: f"the formula in {cell} was never calculated; {advice}"
        for (row, column), cell in sheet.uncalculated.items()
        if column in columns
    }


def _surplus(sheet: Sheet, head: SheetHead, start: int) -> dict[int, str]:
    """The rows with a value to the right of the last named column."""
    names = show(list(head.shape.names))
    faults: dict[int, str] = {}
    for column in () if head.shape.skips_surplus else head.columns[len(head.shape.names) :]:
        for row in (np.flatnonzero(sheet.is_filled[start:, column]) + start).tolist():
            cause = f"{show(sheet.columns[column][row].as_py())} lies beyond the columns {names}"
            is_titled = "skip_lines=" in head.shape.advice
            advice = head.shape.advice if is_titled else "; to ignore such cells, pass skip_surplus=True"
            faults.setdefault(row, cause + advice)
    return faults

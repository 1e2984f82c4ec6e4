"""Opens a workbook, chooses a sheet, and turns its cells into text."""

import contextlib
import datetime
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from textfeed._base.ragged import Ragged
from textfeed.errors import DataError, UsageError, show, show_all
from textfeed.reading import limits
from textfeed.reading.files.compression import unpacking
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.csv.header_signs import usual_names
from textfeed.reading.formats.excel.package import CellNames, survey_package
from textfeed.reading.tables.buffers import Flags
from textfeed.reading.tables.columns import fold
from textfeed.reading.tables.slices import BATCH_ROWS
from textfeed.reading.tables.values import column_of_one_type

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_EXACT_DIGITS = 1e16
_COVER_ROWS = 20


class Sheet(NamedTuple):
    """Its rows from the first, and its columns from the first that has a value."""

    name: str
    others: list[str]  # The names of the workbook's other sheets.
    columns: list[pa.ChunkedArray]
    is_filled: Flags  # By row and column.
    uncalculated: CellNames


def load_sheet(file: Input, asked: str | int | None) -> Sheet:
    with file.open() as stored:
        stream = file.unpacked(stored)
        content = stream.read(len(_ZIP))
        if content not in (_ZIP, _COMPOUND_FILE):
            raise DataError(f"{file.name} is no workbook: {_what_else(file.name, content)}")
        content = b"".join([content, *iter(stream.read, b"")])
    allowance = file.allowance()
    with unpacking(file.name), _explained(file.name):
        if content.startswith(_COMPOUND_FILE) and _ENCRYPTED in content:
            raise calamine.PasswordError
        uncalculated = survey_package(content, allowance) if content.startswith(_ZIP) else {}
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheet, names = _choose(book, asked, file.name), book.sheet_names
        allowance.spend(limits.LINE_BYTES * sheet.height * sheet.width)
        columns, is_filled = _texts_of(sheet)
    left = (sheet.start or (0, 0))[1]
    cells = {(row, column - left): cell for (row, column), cell in uncalculated.get(sheet.name, {}).items()}
    return Sheet(sheet.name, [name for name in names if name != sheet.name], columns, is_filled, cells)


def _what_else(name: str, head: bytes) -> str:
    if "~$" in name:
        return "Office keeps such a file while the one without `~$` is open; read that one"
    if not head:
        return "it is empty"
    if head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
        return "it is HTML or XML; open it in a spreadsheet program, and save it as .xlsx"
    return "if it is a table in text, pass format='csv'"


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError:
        raise DataError(f"{name} is encrypted; open it, and save a copy without the password") from None
    except calamine.CalamineError as error:
        if "limit exceeded" not in str(error):
            raise
        raise DataError(f"{name}: {error}; delete any stray cell far from the table") from None
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # Of Rust code. It has no module to import it from.
            raise ValueError(str(error)) from None
        raise


def _choose(book: calamine.CalamineWorkbook, asked: str | int | None, file: str) -> calamine.CalamineSheet:
    names = book.sheet_names
    if asked is None:
        shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        found = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    elif isinstance(asked, int):
        found = names[asked : asked + 1]
    else:
        found = [name for name in names if fold(name) == fold(asked)]
        found = [asked] if asked in found else found[:1]
    if asked is not None and not found:
        raise UsageError(f"{file} has no sheet {show(asked)}; sheet= takes one of {show_all(names)}")
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in found)
    for sheet in sheets:
        if sheet.start is not None:
            if _may_be_cover(sheet) and (table := next((each for each in sheets if each.width > 1), None)):
                raise DataError(
                    f"{file}: the first sheet seems to be a cover page; pass sheet={table.name!r} for the "
                    f"table, or sheet={sheet.name!r} to read the first all the same"
                )
            return sheet
    others = [name for name in names if name not in found]
    advice = f"; sheet= takes one of {show_all(others)}" if others else ""
    raise DataError(f"{file} has no value in {show_all(found) or 'a visible sheet'}{advice}")


def _may_be_cover(sheet: calamine.CalamineSheet) -> bool:
    """Whether it has a few lines in one column, and the first is no usual name for a column."""
    is_small = sheet.width == 1 and sheet.height <= _COVER_ROWS
    return is_small and not usual_names([str(sheet.to_python(nrows=1)[0][0])])


def _texts_of(sheet: calamine.CalamineSheet) -> tuple[list[pa.ChunkedArray], Flags]:
    rows, arrays, flags = sheet.iter_rows(preserve_errors=True), [], []
    while batch := list(itertools.islice(rows, BATCH_ROWS)):
        arrays.append([column_of_one_type(_column_texts(cells)) for cells in zip(*batch, strict=True)])
        flags.append(np.column_stack(list(map(_are_filled, arrays[-1]))))
    return [pa.chunked_array(parts) for parts in zip(*arrays, strict=True)], np.concatenate(flags)


def _column_texts(cells: Sequence[Any]) -> Sequence[str]:
    types = set(map(type, cells))
    if types == {str}:
        return cells
    if types <= {str, float}:  # Labels repeat. With other types, True would pass for 1.0.
        return list(map({cell: _text_of(cell) for cell in set(cells)}.__getitem__, cells))
    return list(map(_text_of, cells))


def _are_filled(cells: pa.Array) -> Flags:
    texts = Ragged.of_strings(cells)
    is_filled: Flags = texts.lengths > 0
    rows = np.flatnonzero(is_filled)
    for row in rows[texts.values[texts.offsets[rows]] <= ord(" ")].tolist():
        is_filled[row] = bool(cells[row].as_py().strip())
    return is_filled


def _text_of(cell: Any) -> str:
    """The value, not its format: a cell that shows 50% is 0.5."""
    if type(cell) is float:
        return str(int(cell)) if cell.is_integer() and abs(cell) < _EXACT_DIGITS else repr(cell)
    if type(cell) is bool:
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)

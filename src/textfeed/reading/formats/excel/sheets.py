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

from textfeed.errors import DataError, UsageError, show, show_all
from textfeed.reading import limits
from textfeed.reading.files.compression import unpacking
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.excel.package import CellNames, survey_package
from textfeed.reading.tables.buffers import Flags
from textfeed.reading.tables.columns import fold
from textfeed.reading.tables.slices import BATCH_ROWS
from textfeed.reading.tables.values import column_of_one_type

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_EXACT_DIGITS = 1e16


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
    for name in found:
        if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).start is not None:
            return sheet
    others = [name for name in names if name not in found]
    advice = f"; sheet= takes one of {show_all(others)}" if others else ""
    raise DataError(f"{file} has no value in {show_all(found) or 'a visible sheet'}{advice}")


def _texts_of(sheet: calamine.CalamineSheet) -> tuple[list[pa.ChunkedArray], Flags]:
    rows, arrays, flags = sheet.iter_rows(preserve_errors=True), [], []
    while batch := list(itertools.islice(rows, BATCH_ROWS)):
        texts = list(map(_column_texts, zip(*batch, strict=True)))
        arrays.append(list(map(column_of_one_type, texts)))
        flags.append(np.column_stack([np.fromiter(map(bool, map(str.strip, each)), bool) for each in texts]))
    return [pa.chunked_array(parts) for parts in zip(*arrays, strict=True)], np.concatenate(flags)


def _column_texts(cells: Sequence[Any]) -> list[str]:
    return [cell if type(cell) is str else _text_of(cell) for cell in cells]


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

"""Workbooks (case 82)."""

import ast
import datetime
import gzip
import io
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

import textfeed
from textfeed import Label, Text
from textfeed.errors import DataError
from textfeed.reading import limits

ROWS = [["text", "label"], ["a good film", 1], ['two\nlines, "quoted"', 0], ["é 😀", 1], ["007", 0]]
CLEAN = {"text": [row[0] for row in ROWS[1:]], "label": ["1", "0", "1", "0"]}
SIZES = (1, 4096)


@pytest.fixture
def book(write):
    """Writes a sheet for each keyword. A name that starts with `hidden` hides its sheet."""

    def book(name="a.xlsx", **sheets):
        workbook, content = openpyxl.Workbook(), io.BytesIO()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            sheet.sheet_state = "hidden" if title.startswith("hidden") else "visible"
            for row in rows:
                sheet.append(row)
        workbook.save(content)
        return write(name, content.getvalue())

    return book


def shifted(rows, right):
    return [[None] * right + row for row in rows]


def advised(message):
    """The first option that the message tells us to pass."""
    name, value = re.search(r"pass (\w+)=(\[.*?\]|'.*?'|\w+)", message).groups()
    return {name: ast.literal_eval(value)}


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [[], [], *shifted(ROWS, 2)],
        [ROWS[0], [], *ROWS[1:3], [" ", None], *ROWS[3:], [], ["", ""]],
        [[text, None, label, None, ""] for text, label in ROWS],
        [[" text ", "label "], *ROWS[1:]],
    ],
)
def test_layouts_give_the_clean_table(book, read, rows, recwarn):
    assert read(book(Data=rows), SIZES) == CLEAN
    assert not [each for each in recwarn if each.category is textfeed.TitleWarning]


@pytest.mark.parametrize(
    "rows",
    [
        [["Reviews"], *ROWS],
        [["Reviews, March export"], [], *ROWS],
        [["Reviews"], ["by the web team"], [], [], *shifted(ROWS, 1)],
        [[], [None, None, None, "Centred title"], [], *ROWS],
        [["Exported", datetime.date(2024, 3, 1)], [], *ROWS],
    ],
)
def test_a_title_is_skipped_with_a_warning(book, read, rows):
    path, above = book(Data=rows), len(rows) - len(ROWS)
    with pytest.warns(textfeed.TitleWarning, match=f"a.xlsx: skipped {above} line.*skip_lines={above}"):
        assert read(path, SIZES) == CLEAN
    assert read(path, SIZES, skip_lines=above) == CLEAN


def test_cells_are_their_values_as_text(book, read):
    cells = {
        "12": 12.0,
        "0.1": 0.1,
        "1e-12": 1e-12,
        "123456789012345": 123456789012345,
        "TRUE": True,
        "2024-03-01": datetime.date(2024, 3, 1),
        "2024-03-01 09:30:05": datetime.datetime(2024, 3, 1, 9, 30, 5),
        "09:30:00": datetime.time(9, 30),
        "26:00:05": datetime.timedelta(hours=26, seconds=5),
        "#N/A": "#N/A",
        "NA": "NA",
        " padded ": " padded ",
        "": None,
    }
    path = book(Data=[["text", "n"], *([cell, 1] for cell in cells.values())])
    assert read(path, SIZES)["text"] == list(cells)


def test_the_index_of_pandas_and_a_single_column(book, read):
    rows = [[None, "text"], [0, "a b"], [1, "c"]]
    assert read(book(Data=rows), SIZES) == {"column_1": ["0", "1"], "text": ["a b", "c"]}
    assert read(book(Data=[["my\ntext"], ["a, b"], ["c; d"]]), SIZES) == {"my\ntext": ["a, b", "c; d"]}
    assert read(book(Data=ROWS[:1]), SIZES) == {"text": [], "label": []}


def test_formulas_give_their_stored_values(write, book, read, refusal):
    with xlsxwriter.Workbook(write("a.xlsx", "")) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["text", "value"])
        for row, value in enumerate([2, "two", "#DIV/0!"], 1):
            sheet.write(row, 0, "a")
            sheet.write_formula(row, 1, "=1+1", None, value)
    assert read("a.xlsx", SIZES)["value"] == ["2", "two", "#DIV/0!"]
    path = book(Data=[["text", "n"], ["a", 1], ["b", "=B2+1"]], Other=[["=1"]])
    assert refusal(path).startswith("a.xlsx, sheet 'Data', row 3: the formula in B3 was never calculated")
    assert read(path, SIZES, columns="text") == {"text": ["a", "b"]}
    assert "row 2: the formula in A2" in refusal(book(Data=[["text"], ["=1+1"]]))


def test_choosing_a_sheet(book, read, refusal):
    path = book(hidden=[["secret"], ["x"]], Empty=[], Data=ROWS, More=[["other"], ["y"]])
    assert read(path, SIZES) == read(path, SIZES, sheet="data") == read(path, SIZES, sheet=2) == CLEAN
    assert read(path, SIZES, sheet="hidden") == {"secret": ["x"]}
    assert "sheet= takes one of 'hidden', 'Empty', 'Data', 'More'" in refusal(path, sheet="Nope")
    assert "has no value in 'Empty'" in refusal(path, sheet="Empty")
    assert "sheet= takes one of 'hidden', 'Empty', 'More'" in refusal(path, columns="other")
    assert [len(textfeed.read(path, sheet=name)) for name in ("Data", "More")] == [4, 1]


def test_errors_name_the_sheet_and_row(book, places):
    path = book(Data=[[], *ROWS[:3], [], ["no label"], *ROWS[3:]])
    assert places(path) == [f"a.xlsx, sheet 'Data', row {row}" for row in (3, 4, 6, 7, 8)]
    with pytest.raises(
        DataError, match=r"a\.xlsx, sheet 'Data', row 6, column 'label': the label is missing"
    ):
        textfeed.read(path).encode(label=Label())
    data = textfeed.read(path, skip_bad_rows=True).encode(text=Text(), label=Label())
    assert (data["label"], data.report.skipped) == ([1, 0, 1, 0], 1)
    assert '"row": 6' in data.report.skipped_file.read_text()


def test_the_advice_works(book, read, refusal):
    noted = book(Data=[*ROWS[:3], [*ROWS[3], None, "check this"], ROWS[4]])
    assert (message := refusal(noted)).startswith("a.xlsx, sheet 'Data', row 4: 'check this' lies beyond")
    assert read(noted, SIZES, **advised(message)) == CLEAN
    covered = book(About=[[], [None, "Exported in May"], [None, "by the web team"]], Data=ROWS)
    assert read(covered, SIZES, **advised(refusal(covered))) == CLEAN
    bare = book(Data=[[], *ROWS[1:]])
    assert list(read(bare, SIZES, **advised(refusal(bare))).values()) == list(CLEAN.values())
    assert "only 2 columns" in refusal(bare, names=list("abc"))


def test_several_files_and_lock_files(book, write, read, refusal):
    book("books/a.xlsx", Data=ROWS)
    book("books/b.xlsm", Other=[["Label", "Text"], [1, "more"]])
    lock = write("books/~$a.xlsx", b"\x03Ann" + b" " * 161)
    assert read("books", SIZES)["text"] == read("books/*.xls?", SIZES)["text"] == [*CLEAN["text"], "more"]
    assert "Office keeps such a file" in refusal(lock)


def test_other_suffixes(book, write, read, refusal):
    content = Path(book(Data=ROWS)).read_bytes()
    assert read(write("a.xls", content), SIZES) == read(write("a.xlsx.gz", gzip.compress(content))) == CLEAN
    for path in (write("a.csv", content), write("a.txt", content), write("a", content)):
        assert read(path, SIZES, **advised(refusal(path))) == CLEAN
    path = write("b.xls", "text\tlabel\na b\t1\n")
    assert read(path, SIZES, **advised(refusal(path))) == {"text": ["a b"], "label": ["1"]}


def test_files_that_cannot_be_read(book, write, refusal):
    content = Path(book(Data=ROWS)).read_bytes()
    assert refusal(write("cut.xlsx", content[:-200])).startswith("cut.xlsx is damaged")
    at = content.index(b"xl/worksheets/sheet1.xml") + 60
    assert refusal(write("bit.xlsx", content[:at] + b"??" + content[at + 2 :])).startswith(
        "bit.xlsx is damaged"
    )
    assert "it is empty" in refusal(write("none.xlsx", ""))
    assert "save it as .xlsx" in refusal(write("page.xls", "<html><table></table></html>"))
    # An encrypted workbook is a compound file with a stream of this name.
    locked = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600) + "EncryptedPackage".encode("utf-16-le")
    assert refusal(write("locked.xlsx", locked)).startswith("locked.xlsx is encrypted")


def test_limits(write, book, read, refusal, monkeypatch):
    with xlsxwriter.Workbook(write("far.xlsx", "")) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD1048576", "stray")
    assert "stray cell" in refusal("far.xlsx", SIZES)
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1 << 20)
    with xlsxwriter.Workbook(write("shared.xlsx", "")) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["text", *["x" * 30_000] * 200])
    with zipfile.ZipFile(book("padded.xlsx", Data=ROWS), "a", zipfile.ZIP_DEFLATED) as package:
        package.writestr("xl/padding.xml", b" " * (8 << 20))
    for path in ("shared.xlsx", "padded.xlsx"):
        assert "max_expansion=" in refusal(path, SIZES)
        assert read(path, [1 << 20], max_expansion=5000)["text"]


def test_a_changed_workbook_is_read_again(book):
    data = textfeed.read(book(Data=ROWS))
    assert len(data.encode(text=Text())) == 4
    book(Data=ROWS[:3])
    assert len(data.encode(text=Text())) == 2

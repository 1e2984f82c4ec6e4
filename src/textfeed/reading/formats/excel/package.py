"""What calamine does not tell about a zipped workbook: how far it unpacks, and which formulas lack values."""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

import numpy as np

from textfeed.reading import limits
from textfeed.reading.files.compression import Allowance

_SHARED_CELL = re.compile(rb'\bt="s"[^<]*+<v>(\d{1,9})<')
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"(?![^>]* t="str")')  # A formula may give empty text.

# The name of a cell, such as B7, by its row and column from 0.
CellNames = dict[tuple[int, int], str]


def survey_package(content: bytes, allowance: Allowance) -> dict[str, CellNames]:
    """Charges what the workbook unpacks to. Returns each sheet's formulas that were never calculated."""
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        members = [each for each in package.infolist() if not re.search(r"media/|Pictures/", each.filename)]
        allowance.spend(sum(each.file_size for each in members))
        shared = next((each for each in members if each.filename.lower() == "xl/sharedstrings.xml"), None)
        lengths = np.fromiter(map(len, (package.read(shared) if shared else b"").split(b"</si>")), np.int64)
        uncalculated = {}
        for member in members:
            if member is not shared:
                text = package.read(member)  # It fails if the member is damaged, or longer than it declares.
                _charge_shared_strings(text, lengths, allowance)
                if cells := _uncalculated(text):
                    uncalculated[member.filename] = cells
        names = _sheet_names(package) if uncalculated else {}
        return {names.get(path, ""): cells for path, cells in uncalculated.items()}


def _charge_shared_strings(sheet: bytes, lengths: np.ndarray, allowance: Allowance) -> None:
    """A text is stored once, but calamine copies it for each cell."""
    if int(lengths.max()) * sheet.count(b't="s"') > limits.FREE_EXPANSION_BYTES:
        numbers = np.fromiter(map(int, _SHARED_CELL.findall(sheet)), np.int64)
        allowance.spend(int(lengths.take(numbers, mode="clip").sum()))


def _uncalculated(sheet: bytes) -> CellNames:
    cells, end = {}, 0
    for found in _NO_VALUE.finditer(sheet):
        if cell := _CELL.match(sheet, max(sheet.rfind(b"<c ", end, found.start()), end)):
            column = sum((letter - ord("@")) * 26**power for power, letter in enumerate(cell[1][::-1]))
            cells[int(cell[2]) - 1, column - 1] = (cell[1] + cell[2]).decode()
        end = found.end()
    return cells


def _sheet_names(package: zipfile.ZipFile) -> dict[str, str]:
    """By the path of each sheet's member."""
    relations = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    paths = {each.get("Id"): posixpath.join("xl", each.get("Target", "")).lstrip("/") for each in relations}
    return {
        paths.get(value, ""): sheet.get("name", "")
        for sheet in ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }

"""CoNLL and CoNLL-U: a token a line, a blank line after each sentence. A row is a sentence."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from textfeed._base.kernels import I32, I64
from textfeed.errors import count_of, show
from textfeed.reading.faults import Fault
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.csv.cells import Cells, Dialect, cut_cells
from textfeed.reading.formats.text.blocks import Block, find_paragraphs, runs_of
from textfeed.reading.formats.text.extents import (
    HEAD_BYTES,
    Extent,
    ExtentReader,
    after_blank_line,
    after_line,
)
from textfeed.reading.formats.text.parsing import Parsed, TextReader
from textfeed.reading.tables.buffers import Flags, list_array, table_of
from textfeed.reading.tables.columns import match_column

_CONLLU_NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_DOCUMENT_START = b"-DOCSTART-"
_FIRST_TOKEN_LINE = re.compile(rb"^(?!-DOCSTART-|#[^\t\n]*$|# \S)[ \t]*\S.*", re.MULTILINE)
# Such as `# id = 1`, which between spaces may have just as many columns as a token's line.
_METADATA = re.compile(r"#(?: *[\w.-]+(?: [\w.-]+)? +=\s| +[\w.-]+=| +new(?:doc|par)\s)")
_LONGEST_ID = 8


class ConllColumns(NamedTuple):
    delimiter: str
    names: tuple[str, ...]


class Conll(TextReader):
    gap = b"\n"
    _names: tuple[str, ...] | None = None

    def survey(self, files: Files) -> None:
        """Without names, the first token of all says how many columns there are."""
        self._names = self.options.names or (_CONLLU_NAMES if self.options.format == "conllu" else None)
        for file in () if self._names else files:
            with ExtentReader(file, self.options) as cursor:
                line = _first_token_line(cursor)
            if line:
                cells = line.strip(" \t\r").split(delimiter := self._delimiter_in(line))
                self._names = _default_names(len(cells) - (cells.count("") if delimiter == " " else 0))
                return

    def recipe(self) -> dict[str, Any]:
        return {"names": list(self._names or ())}

    def cut_file(self, file: Input, chunk_bytes: int) -> Iterator[Extent]:
        with ExtentReader(file, self.options) as cursor:
            delimiter = self._delimiter_in(_first_token_line(cursor))
            context = ConllColumns(delimiter, self._names or _default_names(2))
            yield from cursor.extents(after_blank_line, chunk_bytes, context)

    def _delimiter_in(self, line: str) -> str:
        has_tabs = self.options.format == "conllu" or "\t" in line.strip()
        return self.options.delimiter or ("\t" if has_tabs else " ")

    def find_records(self, block: Block, context: ConllColumns) -> tuple[I32, I32]:
        return find_paragraphs(block)

    def parse(self, block: Block, context: ConllColumns) -> Parsed:
        cells = cut_cells(block, Dialect(context.delimiter, quoting=False))
        _drop_trailing_spaces(cells)
        # Spaces may align the columns, so a run of them is one delimiter.
        kept = np.flatnonzero((cells.ends > cells.starts) | (context.delimiter != " ")).astype(np.int32)
        firsts = np.searchsorted(kept, cells.first_cells)
        filled = np.searchsorted(kept, cells.first_cells[:-1] + cells.filled) - firsts[:-1]
        is_token = (filled > 0) & ~self._is_not_token(cells, context, filled)

        width = len(context.names)
        if (wrong := is_token & ((np.diff(firsts) < width) | (filled > width))).any():
            start, end = cells.row_starts[wrong.argmax() :][:2]
            found = count_of(int(filled[wrong.argmax()]), "column")
            line = show(block.text(start, end).rstrip("\r\n"))
            raise Fault(start, f"{line} has {found}, not {width}; check names= and delimiter=")

        tokens = np.flatnonzero(is_token)
        # A sentence without tokens has the same offset as the next, and is dropped here.
        sentence_starts = np.searchsorted(tokens, runs_of(filled > 0)[0])
        borders = np.append(sentence_starts, len(tokens)).astype(np.int32)
        offsets = borders[np.diff(borders, prepend=-1) > 0]
        columns = {}
        for name, asked in (self.options.columns or {name: name for name in context.names}).items():
            position = context.names.index(match_column(asked, context.names))
            columns[name] = list_array(offsets, cells.strings(kept[firsts[tokens] + position]))
        return Parsed(table_of(columns, len(offsets) - 1), cells.row_starts[tokens[offsets[:-1]]])

    def _is_not_token(self, cells: Cells, context: ConllColumns, filled: I64) -> Flags:
        """Comments, document marks, and CoNLL-U's ranges and empty nodes."""
        data, starts = cells.block.data, cells.row_starts[:-1]
        is_hash: Flags = data[starts] == ord("#")
        if self.options.format == "conllu":
            after_digits = starts.copy()
            for _ in range(_LONGEST_ID):
                after_digits += data[after_digits] - ord("0") < 10
            follows = data[after_digits]
            return is_hash | ((after_digits > starts) & np.isin(follows, list(b"-.")))
        is_mark = np.ones(len(starts), bool)
        for offset, byte in enumerate(_DOCUMENT_START):
            is_mark &= data[starts + offset] == byte
        return is_mark | _are_comments(cells, context, filled, is_hash, is_mark)


def _are_comments(cells: Cells, context: ConllColumns, filled: I64, is_hash: Flags, is_mark: Flags) -> Flags:
    """A token may start with "#" too, but then its line has the other columns."""
    block, starts, width = cells.block, cells.row_starts, len(context.names)
    is_comment: Flags = is_hash & (cells.counts == 1) & (width > 1)
    if not (unsure := is_hash & ~is_comment).any():
        return is_comment
    # The lines that only comments separate from the start of a sentence.
    before = np.maximum.accumulate(np.where(is_hash, -1, np.arange(len(is_hash))))
    unsure &= (before < 0) | (filled[before] == 0) | is_mark[before]
    has_words = (block.data[starts[:-1] + 1] == ord(" ")) & (block.data[starts[:-1] + 2] > ord(" "))
    is_comment |= unsure & has_words & ((filled != width) | (context.delimiter != " "))
    for line in np.flatnonzero(unsure & ~is_comment).tolist():
        is_comment[line] = bool(_METADATA.match(block.text(starts[line], starts[line + 1])))
    return is_comment


def _drop_trailing_spaces(cells: Cells) -> None:
    last = cells.first_cells[1:] - 1
    is_space = cells.block.data[cells.ends[last] - 1] == ord(" ")
    for cell in last[is_space & (cells.ends[last] > cells.starts[last])].tolist():
        start = cells.starts[cell]
        cells.ends[cell] = start + len(cells.block.data[start : cells.ends[cell]].tobytes().rstrip(b" "))


def _first_token_line(cursor: ExtentReader) -> str:
    def after_token_line(window: bytes, is_last: bool) -> int:
        found = _FIRST_TOKEN_LINE.search(window, 0, after_line(window, is_last))
        return found.end() if found else 0

    return (
        cursor.peek(cursor.find(after_token_line, HEAD_BYTES)).rpartition(b"\n")[2].decode(errors="replace")
    )


def _default_names(width: int) -> tuple[str, ...]:
    middle = [f"column_{number}" for number in range(2, width)]
    return ("tokens", *middle, "tags")[:width]

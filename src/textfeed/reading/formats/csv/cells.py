"""Cutting a block into rows and cells, strictly: a misplaced quote is reported, never read past."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, I64, U8, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, load_u8, trailing_zeros
from textfeed.reading.faults import Fault
from textfeed.reading.formats.text.blocks import Block, block_of, strings_at
from textfeed.reading.formats.text.pieces import after_line
from textfeed.reading.tables.buffers import Flags

# A cell's marks.
QUOTED, DOUBLED_QUOTE, BARE_QUOTE = 1, 2, 4

_QUOTE, _LF, _CR, _SPACE, _TAB = b'"\n\r \t'
_NEVER_CLOSED, _TEXT_AFTER_QUOTE = 1, 2
_CAUSES = {
    _NEVER_CLOSED: "the quote that opens a cell here is never closed",
    _TEXT_AFTER_QUOTE: "the cell that starts here goes on after its closing quote",
}
_REMEDY = "; if quotes are ordinary text, pass quoting=False"


class Dialect(NamedTuple):
    delimiter: str
    quoting: bool
    is_spaced: bool = False  # Whether a space after a delimiter belongs to it.


class Cells(NamedTuple):
    """The whole rows of a block, up to its first fault."""

    block: Block
    starts: I32  # Of each cell, within any quotes.
    ends: I32
    marks: U8
    first_cells: I32  # Of each row, and of the row after the last.
    row_starts: I32  # Likewise.
    filled: I32  # How many cells each row has, without the blank ones at its end.
    fault: Fault | None
    ends_in_quote: bool  # If so, more bytes may mend the fault.

    @property
    def counts(self) -> I32:
        return np.diff(self.first_cells)

    @property
    def is_record(self) -> Flags:
        """Empty rows are not. In a table of one column, `""` is how an empty cell is written."""
        is_lone_quoted = (self.counts == 1) & (self.marks[self.first_cells[:-1]] & QUOTED != 0)
        is_record: Flags = (self.filled > 0) | is_lone_quoted
        return is_record

    def strings(self, cells: I32 | slice) -> pa.Array:
        has_pairs = self.marks[cells] & DOUBLED_QUOTE != 0
        return strings_at(self.block, self.starts[cells], self.ends[cells], b'""', has_pairs)


def cut_cells(block: Block, dialect: Dialect) -> Cells:
    most_rows = block.occurrences(_LF) + 1
    most_cells = most_rows + block.occurrences(ord(dialect.delimiter))
    starts, ends, marks = (scratch(most_cells, kind) for kind in (np.int32, np.int32, np.uint8))
    first_cells, row_starts, filled = (scratch(most_rows, np.int32) for _ in range(3))
    problem = np.zeros(2, np.int64)
    settings = ord(dialect.delimiter), dialect.quoting, dialect.is_spaced
    rows = _cut_cells(
        block.data, block.size, *settings, starts, ends, marks, first_cells, row_starts, filled, problem
    )
    kind, offset = problem.tolist()
    fault = Fault(offset, _CAUSES[kind] + _REMEDY) if kind else None
    count = first_cells[rows]
    by_cell = starts[:count], ends[:count], marks[:count]
    by_row = first_cells[: rows + 1], row_starts[: rows + 1], filled[:rows]
    return Cells(block, *by_cell, *by_row, fault, kind == _NEVER_CLOSED)


def cut_window(window: bytes, is_last: bool, dialect: Dialect) -> Cells:
    """The whole rows in the next bytes of a file. A row that merely goes on beyond them is no fault."""
    cells = cut_cells(block_of(window[: after_line(window, is_last)]), dialect)
    return cells._replace(fault=None) if cells.ends_in_quote and not is_last else cells


@kernel
def _cut_cells(
    data: U8,
    size: int,
    delimiter: int,
    quoting: int,
    is_spaced: int,
    starts: I32,
    ends: I32,
    marks: U8,
    first_cells: I32,
    row_starts: I32,
    filled: I32,
    problem: I64,
) -> int:
    base = address_of(data)
    at = cells = rows = 0
    first_cells[0] = row_starts[0] = filled[0] = 0
    while at < size:
        start, mark = at, 0
        if (quoting != 0) & (load_u8(base + at) == _QUOTE):
            start, mark = at + 1, QUOTED
            at += 1
            while at < size:
                if load_u8(base + at) != _QUOTE:
                    at += trailing_zeros(bytes_equal(base + at, _QUOTE))
                elif load_u8(base + at + 1) == _QUOTE:
                    at, mark = at + 2, QUOTED | DOUBLED_QUOTE
                else:
                    break
            if at >= size:
                problem[0], problem[1] = _NEVER_CLOSED, start - 1
                return rows
            end = at
            at += 1
            while load_u8(base + at) == _CR:
                at += 1
            if (load_u8(base + at) != _LF) & ((load_u8(base + at) != delimiter) | (at > end + 1)):
                problem[0], problem[1] = _TEXT_AFTER_QUOTE, start - 1
                return rows
        else:
            length = 64
            while length == 64:
                stops = bytes_equal(base + at, delimiter) | bytes_equal(base + at, _LF)
                length = trailing_zeros(stops)
                mark |= BARE_QUOTE * (trailing_zeros(bytes_equal(base + at, _QUOTE)) < length)
                at += length
            end = at
            while (load_u8(base + at) == _LF) & (end > start) and load_u8(base + end - 1) == _CR:
                end -= 1
        starts[cells], ends[cells], marks[cells] = start, end, mark
        cells += 1
        while (start < end) & ((load_u8(base + start) == _SPACE) | (load_u8(base + start) == _TAB)):
            start += 1
        if start < end:
            filled[rows] = cells - first_cells[rows]
        at += 1
        if load_u8(base + at - 1) == _LF:
            rows += 1
            first_cells[rows], row_starts[rows], filled[rows] = cells, at, 0
        else:
            at += is_spaced & (load_u8(base + at) == _SPACE)
    return rows

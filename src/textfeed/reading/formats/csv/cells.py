"""The offsets of the rows and cells in some text, and the copying of cells into Arrow arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, copy_bytes, trailing_zeros
from textfeed.reading.faults import Fault
from textfeed.reading.formats.csv.scanning import (
    CR,
    LF,
    NEVER_CLOSED,
    QUOTE,
    SPACE,
    TEXT_AFTER_QUOTE,
    Dialect,
    Scan,
    scan,
)
from textfeed.reading.formats.text.blocks import Block, block_of
from textfeed.reading.tables.buffers import Flags, string_array

__all__ = ["Cells", "Dialect", "cut_cells", "cut_window", "scan_window"]

_TAB = ord("\t")
_COPY_STEP = 64
_CAUSES = {
    NEVER_CLOSED: "the quote that opens a cell here is never closed",
    TEXT_AFTER_QUOTE: "the cell that starts here goes on after its closing quote",
}
_REMEDY = "; if quotes are ordinary text, pass quoting=False"


class Cells(NamedTuple):
    """The whole rows of a block, up to the first misplaced quote. Offsets count from the block's start."""

    block: Block
    # For each cell. The offsets leave out enclosing quotes.
    starts: I32
    ends: I32
    is_quoted: U8
    # For each row, and one more for the end of the last.
    first_cells: I32
    row_starts: I32
    # For each row.
    filled: I32  # The number of its cells, without the blank ones at its end.
    is_record: Flags  # Blank rows are not, except `""`: that is an empty cell in a table of one column.
    seen: int  # As in `Scan`.
    fault: Fault | None

    @property
    def counts(self) -> I32:
        return np.diff(self.first_cells)

    def strings(self, cells: NDArray[np.integer]) -> pa.Array:
        """The texts of the cells with these indices, with doubled quotes made single."""
        return self.columns(cells, [0])[0]

    def columns(self, first_cells: NDArray[np.integer], positions: Iterable[int]) -> list[pa.Array]:
        """`strings(first_cells + position)` for each position, in one pass over the rows."""
        rows, columns = np.ascontiguousarray(first_cells, np.int32), np.fromiter(positions, np.int32)
        grid = self.starts, self.ends, rows, len(rows), columns, len(columns)
        sizes = np.full(len(columns), _COPY_STEP, np.int64)
        _add_lengths(*grid, sizes)
        text = scratch(sizes.sum(), np.uint8)
        offsets = scratch(len(columns) * (len(rows) + 1), np.int32).reshape(len(columns), len(rows) + 1)
        offsets[:, 0], bases = 0, np.cumsum(sizes) - sizes
        _copy_cells(self.block.data, self.is_quoted, *grid, bases, offsets, text)
        return [
            string_array(each, text[base : base + each[-1]])
            for each, base in zip(offsets, bases, strict=True)
        ]


def cut_cells(block: Block, dialect: Dialect) -> Cells:
    return _cells_of(block.data, scan(block.data[: block.size], dialect), dialect)


def cut_window(window: U8, is_last: bool, dialect: Dialect) -> Cells:
    """The whole rows in a `ExtentReader.view`."""
    return _cells_of(*scan_window(window, is_last, dialect), dialect)


def scan_window(window: U8, is_last: bool, dialect: Dialect) -> tuple[U8, Scan]:
    """The text and its scan.

    In a file's last window, a missing final line feed is added. In any other, an open quote is no fault,
    since it may close in the bytes that follow.
    """
    if is_last and len(window) and window[-1] != LF:
        window = block_of(window.tobytes()).data[: len(window) + 1]
    found = scan(window, dialect)
    return window, found if is_last else found._replace(seen=found.seen & ~NEVER_CLOSED)


def _cells_of(text: U8, found: Scan, dialect: Dialect) -> Cells:
    cells, rows = (int(np.bitwise_count(masks.view(np.uint64)).sum()) for masks in found[:2])
    by_cell = scratch(cells, np.int32), scratch(cells, np.int32), scratch(cells, np.uint8)
    first_cells, row_starts = scratch(rows + 1, np.int32), scratch(rows + 1, np.int32)
    filled, is_record = scratch(rows, np.int32), scratch(rows, np.uint8)
    given = text, found.cell_ends, len(found.cell_ends), dialect.quoting, dialect.is_spaced
    next_cell = _cut_cells(
        *given, dialect.delimiter_bytes, *by_cell, first_cells, row_starts, filled, is_record
    )
    cause = _CAUSES.get(found.misplaced_quote)
    fault = Fault(next_cell, cause + _REMEDY) if cause else None
    starts, ends, is_quoted = (each[: first_cells[rows]] for each in by_cell)
    by_row = first_cells, row_starts, filled, is_record.view(bool)
    return Cells(Block(text, int(row_starts[rows])), starts, ends, is_quoted, *by_row, found.seen, fault)


@helper
def _is_blank(text: U8, start: int, end: int) -> bool:
    while (start < end) & ((text[start] == SPACE) | (text[start] == _TAB)):
        start += 1
    return start == end


@kernel
def _cut_cells(
    text: U8,
    cell_ends: I64,
    mask_count: int,
    quoting: int,
    is_spaced: int,
    delimiter_bytes: int,
    starts: I32,
    ends: I32,
    is_quoted: U8,
    first_cells: I32,
    row_starts: I32,
    filled: I32,
    is_record: U8,
) -> int:
    """Returns where the cell after the last one starts."""
    start = cell = first = row = index = 0
    first_cells[0] = row_starts[0] = 0
    while index < mask_count:
        mask = cell_ends[index]
        while mask:
            end = 64 * index + trailing_zeros(mask)
            mask &= mask - 1
            if end < start:  # A later byte of a delimiter, or the space after a delimiter that is a space.
                continue
            quoted = quoting & (text[start] == QUOTE)
            starts[cell], ends[cell], is_quoted[cell] = start + quoted, end - quoted, quoted
            cell += 1
            if text[end] != LF:
                start = end + delimiter_bytes + (is_spaced & (text[end + delimiter_bytes] == SPACE))
                continue
            after_row = end + 1
            while end > start and text[end - 1] == CR:
                end -= 1
            ends[cell - 1] = end - quoted
            last = cell
            while last > first and _is_blank(text, starts[last - 1], ends[last - 1]):
                last -= 1
            filled[row], is_record[row] = last - first, (last > first) | (quoted & (cell == first + 1))
            row += 1
            first_cells[row] = first = cell
            row_starts[row] = start = after_row
        index += 1
    return start


@kernel
def _add_lengths(starts: I32, ends: I32, rows: I32, height: int, columns: I32, width: int, sizes: I64) -> int:
    for row in range(height):
        for column in range(width):
            cell = rows[row] + columns[column]
            sizes[column] += ends[cell] - starts[cell]
    return 0


@kernel
def _copy_cells(
    text: U8,
    is_quoted: U8,
    starts: I32,
    ends: I32,
    rows: I32,
    height: int,
    columns: I32,
    width: int,
    bases: I64,
    offsets: I32,
    out: U8,
) -> int:
    """Copies whole steps, which needs no call of memcpy. So each column needs a step of spare room."""
    for row in range(height):
        for column in range(width):
            cell, slot = rows[row] + columns[column], column * (height + 1) + row
            at, end = address_of(text) + starts[cell], address_of(text) + ends[cell]
            base = address_of(out) + bases[column]
            to = base + offsets[slot]
            while at < end:
                copy_bytes(to, at, _COPY_STEP)
                step = min(end - at, _COPY_STEP)
                quote = trailing_zeros(bytes_equal(at, QUOTE) & (0 - is_quoted[cell]))
                if quote < step:
                    at, to = at + quote + 2, to + quote + 1
                else:
                    at, to = at + step, to + step
            offsets[slot + 1] = to - base
    return 0

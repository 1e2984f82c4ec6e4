"""The text files of GloVe, fastText and word2vec: a token and its numbers on each line."""

import io
import itertools
import re
from collections.abc import Iterator

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.errors import count_of, show
from textfeed.reading.faults import Fault
from textfeed.reading.formats.text.blocks import Block, copy_spans, find_lines
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, ExtentReader, after_line
from textfeed.reading.formats.text.parsing import Parsed
from textfeed.vectors.decimals import read_ordinary_lines
from textfeed.vectors.header import HEADER, Header, is_utf8, table_from

_NUMBER = re.compile(rb"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|nan|inf|infinity)", re.IGNORECASE)


def numbers_at_end(line: bytes) -> int:
    """How many fields at the end of a line are numbers. The first is a token, even if it looks like one."""
    fields = line.split()[0 if line[:1].isspace() else 1 :]
    return sum(1 for _ in itertools.takewhile(_NUMBER.fullmatch, reversed(fields)))


def read_header(cursor: ExtentReader) -> tuple[int, int | None]:
    """The dimension, and the number of rows if a header line gives it. Leaves the cursor at the first row."""
    line = _next_line(cursor)
    if b"\r" in line.strip():
        raise Fault(0, "lines seem to end with CR alone; save the file with LF or CRLF")
    if match := HEADER.fullmatch(line):
        cursor.skip(len(line))
        if not cursor.peek(HEAD_BYTES).strip():
            raise Fault(0, "the file holds a header, but no vectors")
        return int(match[2]), int(match[1])
    if not (dim := numbers_at_end(line)):
        raise Fault(0, f"a token and numbers with spaces between them should be here, not {_shown(line)}")
    return dim, None


def _next_line(cursor: ExtentReader) -> bytes:
    """The next line that is not blank."""
    while (line := cursor.peek(cursor.find(_after_first_line, HEAD_BYTES))).isspace():
        cursor.skip(len(line))
    if not line:
        raise Fault(0, "the file holds no vectors")
    return line


def _after_first_line(window: bytes, is_last: bool) -> int:
    return window.find(b"\n") + 1 or (len(window) if is_last else 0)


def first_rows(cursor: ExtentReader, header: Header, count: int, chunk_bytes: int) -> Iterator[Extent]:
    """The extents that hold the next `count` vectors, not counting lines that will be left out."""
    while count and (window := cursor.peek(cursor.find(after_line, chunk_bytes))):
        end = 0
        for line in io.BytesIO(window):
            end += len(line)
            count -= not _is_no_row(line, header.dim) and is_utf8(line)
            if not count:
                break
        yield cursor.take(end, header)


def parse(block: Block, dim: int) -> Parsed:
    starts, ends, is_left_out = find_lines(block)

    def line(row: int) -> bytes:
        return block.data[starts[row] : ends[row]].tobytes()

    # Stop at the first line too short for a row, or a wrong `dim` could allocate far more than the text.
    for row in np.flatnonzero((ends - starts < 2 * dim) & ~is_left_out).tolist():
        if not _is_no_row(line(row), dim):
            starts, ends, is_left_out = starts[: row + 1], ends[: row + 1], is_left_out[: row + 1]
            break
        is_left_out[row] = True
    starts, ends = starts[~is_left_out], ends[~is_left_out]
    token_ends, vectors = read_ordinary_lines(block, starts, ends, dim)
    for row in np.flatnonzero(token_ends < 0).tolist():
        if not _is_no_row(line(row), dim):
            start, end, numbers = _read_odd_line(line(row), dim, int(starts[row]))
            starts[row], token_ends[row] = start, end
            with np.errstate(over="ignore"):
                vectors[row] = numbers
    if not (is_row := token_ends >= 0).all():
        starts, token_ends, vectors = starts[is_row], token_ends[is_row], vectors[is_row]
    offsets, tokens = copy_spans(block, starts, token_ends)
    return Parsed(table_from(Ragged(offsets.astype(np.int64), tokens), vectors), starts)


def _is_no_row(line: bytes, dim: int) -> bool:
    """True for a blank line, and for the header of another file that was appended."""
    header = HEADER.fullmatch(line)
    return line.isspace() or (header is not None and int(header[2]) == dim > 1)


def _read_odd_line(line: bytes, dim: int, offset: int) -> tuple[int, int, list[float]]:
    """Where the token starts and ends, and the numbers. The token is all that precedes them."""
    fields = line.split()
    words, numbers = fields[:-dim], fields[-dim:]
    if words and (wrong := next(itertools.filterfalse(_NUMBER.fullmatch, numbers), None)):
        raise Fault(offset, f"{_shown(wrong)} is not a number")
    # A token may hold spaces, so a line with too many numbers would otherwise pass as having a long token.
    surplus = [word for word in words[1:] if _NUMBER.fullmatch(word)]
    is_too_wide = bool(surplus) and (len(surplus) >= dim or words[-1] == surplus[-1])
    indent = len(line) - len(line.lstrip())
    if is_too_wide or not (words or (indent and numbers_at_end(line) == dim)):
        found = count_of(sum(1 for field in fields[1:] if _NUMBER.fullmatch(field)), "number")
        raise Fault(offset, f"{_shown(fields[0])} has {found}, but this file's vectors have {dim:,}")
    start, end = (indent, len(line.rsplit(None, dim)[0])) if words else (0, indent - 1)
    return offset + start, offset + end, list(map(float, numbers))


def _shown(data: bytes) -> str:
    return show(data[:400].decode(errors="replace").strip())

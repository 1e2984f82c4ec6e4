"""The base class of text readers. Extents are grouped into chunks, read into one buffer and parsed."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, scratch
from textfeed.errors import MissingFileError, RowError
from textfeed.reading.faults import Fault, LocatedFault
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.reader import Reader
from textfeed.reading.formats.text.blocks import PADDING, Block, check_utf8, find_lines
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, after_line, cut_anywhere
from textfeed.reading.formats.text.sniffing import check_head
from textfeed.reading.source import Chunk
from textfeed.reading.tables.grouping import group
from textfeed.reading.tables.joining import concat_tables

_Result = TypeVar("_Result")


class Parsed(NamedTuple):
    table: pa.Table
    starts: I32  # Where in the block each row begins.


class TextReader(Reader):
    """A text format, read in two stages. `cut` finds extents of whole records on the calling thread, and
    should read as little as it can. `parse` then turns the extents into rows on any thread or cluster node.

    The defaults suit a format with one record on each line.
    """

    gap = b""  # Put between extents, so that the last record of one file cannot run into the next file.
    checks_utf8 = True  # Only a reader that gives no strings may turn this off.

    def chunks(self, files: Files, chunk_bytes: int) -> Iterator[Chunk]:
        groups = group(self.cut(files, chunk_bytes), chunk_bytes, files.size)
        return (TextChunk(self, extents, size) for extents, size in groups)

    def cut(self, files: Files, chunk_bytes: int) -> Iterator[Extent]:
        """At least one extent. Override this to carry state from file to file, such as a header."""
        for file in files:
            yield from self.cut_file(file, chunk_bytes)

    def cut_file(self, file: Input, chunk_bytes: int) -> Iterator[Extent]:
        return cut_anywhere(file, self.options, after_line, chunk_bytes, None)

    @abstractmethod
    def parse(self, block: Block, context: Any) -> Parsed:
        """The rows in `block`, with `columns=` applied. Raises a `Fault` at the offset of bad input."""

    def find_records(self, block: Block, context: Any) -> tuple[I32, I32]:
        """Where each record starts and ends, valid or not, for `skip_bad_rows`.

        Raises a `Fault` if bad input hides where a record ends, as an unclosed quote does.
        """
        return find_lines(block).without_blank()


class TextChunk(NamedTuple):
    reader: TextReader
    extents: list[Extent]
    size: int

    def load(self) -> pa.Table:
        return concat_tables(self._parse(run).table for run in self._runs())

    def locate(self, row: int) -> str:
        for run in self._runs():
            starts = self._parse(run).starts
            if row < len(starts):
                return _place(run, _read(self.reader, run), int(starts[row]))
            row -= len(starts)
        return self.extents[-1].name

    def records(self) -> Iterator["TextRecords"]:
        return (TextRecords(self.reader, extent) for extent in self.extents)

    def _runs(self) -> Iterator[list[Extent]]:
        return (list(run) for _, run in groupby(self.extents, lambda extent: extent.context))

    def _parse(self, run: list[Extent]) -> Parsed:
        return parse_extents(self.reader, run, self.reader.parse)


class TextRecords:
    """The `skipping.Records` of one extent. With `skip_bad_rows`, an extent's bytes are always in `data`."""

    def __init__(self, reader: TextReader, extent: Extent) -> None:
        self._reader, self._extent = reader, extent
        starts, self._ends = parse_extents(reader, [extent], reader.find_records, checks_text=False)
        self._borders = np.append(starts, extent.length)
        line_feeds = np.flatnonzero(np.frombuffer(extent.data, np.uint8) == ord("\n"))
        self._lines = extent.first_line + np.searchsorted(line_feeds, starts)

    def __len__(self) -> int:
        return len(self._ends)

    def part(self, start: int, stop: int) -> TextChunk:
        data = self._extent.data[self._borders[start] : self._borders[stop]]
        extent = self._extent._replace(data=data, length=len(data), first_line=int(self._lines[start]))
        return TextChunk(self._reader, [extent], 0)

    def suspect(self, start: int, fault: LocatedFault | RowError) -> int:
        if isinstance(fault, RowError):
            return start + fault.row
        return int(np.searchsorted(self._borders, self._borders[start] + fault.offset, "right")) - 1

    def describe(self, record: int) -> tuple[dict[str, Any], str]:
        text = self._extent.data[self._borders[record] : self._ends[record]].rstrip(b"\r\n")
        place = {"file": self._extent.name, "line": int(self._lines[record])}
        return place, text.decode(errors="backslashreplace")


def parse_extents(
    reader: TextReader, run: list[Extent], parse: Callable[[Block, Any], _Result], *, checks_text: bool = True
) -> _Result:
    """Read extents of one context and parse them, with a file and a line in any error."""
    block = _read(reader, run)
    try:
        for extent, (start, end) in zip(run, block.parts, strict=True):
            if extent.path and extent.start == 0:
                try:
                    check_head(block.data[start : min(end, start + HEAD_BYTES)].tobytes(), reader.options)
                except Fault as fault:
                    raise Fault(start, fault.cause) from None
        if checks_text and reader.checks_utf8:
            check_utf8(block, reader.options.encoding)
        return parse(block, run[0].context)
    except Fault as fault:
        raise LocatedFault(_place(run, block, fault.offset), fault.offset, fault.cause) from None


def _read(reader: TextReader, run: list[Extent]) -> Block:
    data = scratch(sum(extent.length + 1 + len(reader.gap) for extent in run) + PADDING, np.uint8)
    view, size, parts = data.data, 0, []
    for extent in run:
        try:
            end = size + extent.read_into(view[size:])
        except FileNotFoundError:
            raise MissingFileError(f"{extent.name} no longer exists") from None
        parts.append((size, end))
        ending = (b"\n" if end > size and view[end - 1] != ord("\n") else b"") + reader.gap
        size = end + len(ending)
        view[end:size] = ending
    data[size : size + PADDING] = 0
    return Block(data, size, parts)


def _place(run: list[Extent], block: Block, offset: int) -> str:
    index = bisect_right([start for start, _ in block.parts], offset) - 1
    start, end = block.parts[index]
    return run[index].place(min(offset, end) - start)

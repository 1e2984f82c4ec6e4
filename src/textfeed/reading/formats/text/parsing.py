"""The base class of text readers. Extents are grouped into chunks, read into one buffer and parsed."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, I64, scratch
from textfeed.errors import MissingFileError
from textfeed.reading.faults import Fault, LocatedFault
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.formats.reader import Reader
from textfeed.reading.formats.text.blocks import PADDING, Block, block_of, check_utf8, find_lines
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, after_line, cut_anywhere, direct_path
from textfeed.reading.formats.text.sniffing import check_head
from textfeed.reading.source import Chunk
from textfeed.reading.tables.grouping import group
from textfeed.reading.tables.joining import concat_tables

_Result = TypeVar("_Result")


class Parsed(NamedTuple):
    table: pa.Table
    starts: I32  # Where in the block each row begins.


class TextReader(Reader):
    """A text format, read in two stages. `cut` finds extents of whole records, one after another, and
    should read as little as it can. `parse` then turns the extents into rows on any thread or cluster node.

    The defaults suit a format with one record on each line.
    """

    gap = b""  # Put between extents, so that the last record of one file cannot run into the next file.
    checks_utf8 = True  # Only a reader that gives no strings may turn this off.

    def chunks(self, files: Files, chunk_bytes: int) -> Iterator[Chunk]:
        groups = group(self.cut(files, chunk_bytes), chunk_bytes, files.size)
        return (TextChunk(self, extents, size) for extents, size in groups)

    def cuts_into_ranges(self, entry: FoundFile) -> bool:
        return direct_path(entry, self.options) is not None

    def cut(self, files: Files, chunk_bytes: int) -> Iterator[Extent]:
        """At least one extent."""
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

    def find_faults(self, block: Block, context: Any) -> Iterator[Fault]:
        """Faults that `parse` would raise for single records. Each saves `skip_bad_rows` some retries."""
        return iter(())

    def find_types(self, block: Block, starts: I32, ends: I32) -> I64:
        """For `skip_bad_rows`: 0 for each record with the usual types of values, else a hash of its types."""
        return np.zeros(len(starts), np.int64)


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
        return (TextRecords(self.reader, run) for run in self._runs())

    def _runs(self) -> Iterator[list[Extent]]:
        return (list(run) for _, run in groupby(self.extents, lambda extent: extent.context))

    def _parse(self, run: list[Extent]) -> Parsed:
        return parse_extents(self.reader, run, self.reader.parse)


class TextRecords:
    """The `skipping.Records` of extents with one context. Offsets count from the start of their block."""

    def __init__(self, reader: TextReader, run: list[Extent]) -> None:
        self._reader, self._run = reader, run
        block, (starts, self._ends) = parse_extents(
            reader,
            run,
            lambda block, context: (block, reader.find_records(block, context)),
            checks_text=False,
        )
        firsts, lasts = block.part_spans()
        self._block, self._data, self._starts = block, block.data.tobytes(), starts
        self._extents = np.searchsorted(firsts, starts, "right") - 1
        self._stops = np.minimum(np.append(starts[1:], block.size), lasts[self._extents])
        line_feeds = np.flatnonzero(block.data == ord("\n"))
        first_lines = np.array([extent.first_line for extent in run]) - np.searchsorted(line_feeds, firsts)
        self._lines = first_lines[self._extents] + np.searchsorted(line_feeds, starts)
        # These differ by 1 only for neighbours in one extent.
        self._ranks = np.arange(len(starts)) + self._extents
        faults = [*reader.find_faults(block, run[0].context), *self._undecodable()]  # The later one counts.
        records = np.searchsorted(starts, [fault.offset for fault in faults], "right") - 1
        self.faults = {record: fault.cause for record, fault in zip(records.tolist(), faults, strict=True)}

    def _undecodable(self) -> Iterator[Fault]:
        if self._reader.checks_utf8 and not _is_utf8(self._data):
            for start, stop in zip(self._starts.tolist(), self._stops.tolist(), strict=True):
                if not _is_utf8(text := self._data[start:stop]):
                    try:
                        check_utf8(block_of(text), self._reader.options.encoding)
                    except Fault as fault:
                        yield Fault(start, fault.cause)

    def odd_groups(self) -> list[I64]:
        sound = np.delete(np.arange(len(self)), list(self.faults))
        types = self._reader.find_types(self._block, self._starts[sound], self._ends[sound])
        return [sound[types == each] for each in set(types[types != 0].tolist())]

    def __len__(self) -> int:
        return len(self._ends)

    def part(self, chosen: I64) -> TextChunk:
        extents = []
        for first, last in self._spans(chosen):
            whole, data = self._run[self._extents[first]], self._data[self._starts[first] : self._stops[last]]
            line = int(self._lines[first])
            extents.append(Extent(whole.name, whole.context, 0, len(data), data=data, first_line=line))
        return TextChunk(self._reader, extents, 0)

    def _spans(self, chosen: I64) -> Iterator[tuple[int, int]]:
        """The first and last record of each run of neighbours in one extent."""
        ranks = self._ranks[chosen]
        lasts = (ranks[1:] - ranks[:-1] > 1).nonzero()[0]
        return zip(
            [chosen[0], *chosen[lasts + 1].tolist()], [*chosen[lasts].tolist(), chosen[-1]], strict=True
        )

    def suspect(self, chosen: I64, fault: LocatedFault) -> int:
        firsts = [start for start, _ in _read(self._reader, self.part(chosen).extents).parts]
        index = bisect_right(firsts, fault.offset) - 1
        offset = self._starts[list(self._spans(chosen))[index][0]] + fault.offset - firsts[index]
        return int(self._starts[chosen].searchsorted(offset, "right")) - 1

    def describe(self, record: int) -> tuple[dict[str, Any], str]:
        text = self._data[self._starts[record] : self._ends[record]].rstrip(b"\r\n")
        place = {"file": self._run[self._extents[record]].name, "line": int(self._lines[record])}
        return place, text.decode(errors="backslashreplace")


def _is_utf8(text: bytes) -> bool:
    return text.isascii() or text.decode(errors="ignore").encode() == text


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

"""A vector file as the source of a build, and the job that stores its rows."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from textfeed.encoding import Number
from textfeed.errors import DataError, UsageError, count_of
from textfeed.reading import check_options
from textfeed.reading.file_source import FileSource
from textfeed.reading.files.inputs import Files, Input, with_members_named
from textfeed.reading.files.paths import find_files
from textfeed.reading.formats.text.blocks import Block
from textfeed.reading.formats.text.extents import HEAD_BYTES, Extent, ExtentReader, after_line, cut_anywhere
from textfeed.reading.formats.text.parsing import Parsed, TextReader
from textfeed.reading.options import Options
from textfeed.storage.build.jobs import Job, Step
from textfeed.vectors import binary, text
from textfeed.vectors.header import VECTOR, Header


def open_vectors(path: str, max_vectors: int | None, encoding: str) -> tuple[FileSource, Job]:
    options = check_options("text", {"encoding": encoding, "newline": "\n"})
    entry, *others = find_files(path)
    if others:
        raise UsageError(f"{path} names several files; vectors come from one, such as {entry.name}")
    [entry] = with_members_named([entry], options)
    reader = _VectorReader(options, f"{entry.name}/{entry.members}", max_vectors)
    source = FileSource([entry], options, reader, {"max_vectors": max_vectors})
    return source, _StoreVectors(reader)


class _VectorReader(TextReader):
    """An extent's context is its file's `Header`."""

    checks_utf8 = False  # Tokens stay bytes.

    def __init__(self, options: Options, pattern: str, limit: int | None) -> None:
        super().__init__(options)
        self._pattern, self._limit = pattern, limit
        self._last_extent: Extent | None = None  # Of a text file, once it has been cut to its end.

    def cut(self, files: Files, chunk_bytes: int) -> Iterator[Extent]:
        for number, file in enumerate(files):
            if number:  # Members of an archive are found only now.
                raise UsageError(f"{self._pattern} names several files; vectors come from one")
            yield from self.cut_file(file, chunk_bytes)

    def cut_file(self, file: Input, chunk_bytes: int) -> Iterator[Extent]:
        options = self.options
        with file.open() as stored:
            is_binary = binary.is_binary(file.unpacked(stored).read(HEAD_BYTES), file.name)
        with ExtentReader(file, options._replace(encoding=None) if is_binary else options) as cursor:
            header = Header(file.name, is_binary, *text.read_header(cursor))
            if is_binary:
                yield from binary.cut_rows(cursor, header, self._limit, chunk_bytes)
                return
            if self._limit is not None:
                extents = text.first_rows(cursor, header, self._limit, chunk_bytes)
            elif file.plain_path and not options.encoding:
                extents = _after(
                    cursor.position, cut_anywhere(file, options, after_line, chunk_bytes, header)
                )
            else:
                extents = cursor.extents(after_line, chunk_bytes, header)
            for extent in extents:
                yield extent
            if self._limit is None or not cursor.peek(1):
                self._last_extent = extent

    def parse(self, block: Block, context: Header) -> Parsed:
        if context.is_binary:
            return binary.parse(block, context, self.options.encoding)
        return text.parse(block, context.dim)

    def check_header(self, rows: int) -> None:
        """People cut files with `head` and append to them, so a text file's header may be out of date."""
        extent = self._last_extent
        if extent is None or (declared := extent.context.declared_rows) in (None, rows):
            return
        mismatch = f"the header gives {count_of(declared, 'vector')}, but the file holds {rows:,}"
        if rows < declared:
            size = extent.read_into(data := memoryview(bytearray(extent.length)))
            if not bytes(data[size - 1 : size]).isspace():
                raise DataError(f"{extent.place(size)}: this line seems to be cut off: {mismatch}")
        if rows != self._limit:
            warnings.warn(f"{extent.name}: {mismatch}", stacklevel=2)


def _after(position: int, extents: Iterator[Extent]) -> Iterator[Extent]:
    for extent in extents:
        start = max(extent.start, position)
        if (length := extent.start + extent.length - start) > 0:
            yield extent._replace(start=start, length=length)


class _StoreVectors(Job):
    def __init__(self, reader: _VectorReader) -> None:
        super().__init__({VECTOR: Number("float32")})
        self._reader = reader
        self._row_counts: list[int] = []

    def recipe(self) -> dict[str, Any]:
        return {"step": "vectors"}

    @contextlib.contextmanager
    def running(self, processes: int) -> Iterator[Step]:
        yield lambda table: table
        self._reader.check_header(sum(self._row_counts))

    def tally(self, counts: int) -> None:
        self._row_counts.append(counts)

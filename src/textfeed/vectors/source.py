"""A vector file as the source of a build, and the job that stores its rows."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from textfeed.encoding import Number
from textfeed.errors import DataError, UsageError, count_of
from textfeed.reading import Chunk
from textfeed.reading.files.entries import find_entries
from textfeed.reading.files.inputs import Files, Input, allowance_of
from textfeed.reading.formats.text.pieces import HEAD_BYTES, Cursor, Piece, after_line, cut_anywhere
from textfeed.reading.options import check_options
from textfeed.storage.build.jobs import Job, Step
from textfeed.vectors import binary, text
from textfeed.vectors.header import VECTOR, bytes_of


class VectorFile:
    def __init__(self, path: str, max_vectors: int | None, encoding: str) -> None:
        self._options = check_options("text", {"encoding": encoding, "newline": "\n"})
        self._limit = max_vectors
        entry, *others = find_entries(path)
        if others:
            raise UsageError(f"{path} names several files; vectors come from one, such as {entry.name}")
        if entry.members == "":
            from textfeed.reading.files.archives import only_member

            entry = entry._replace(members=only_member(entry, allowance_of(entry, self._options)))
        self._path = f"{entry.name}/{entry.members}" if entry.members else entry.name
        self._files = Files([entry], self._options)
        self._last_piece: Piece | None = None  # Of a text file, once it has been cut to its end.

    @property
    def name(self) -> str:
        return self._files.name

    @property
    def size(self) -> int:
        return self._files.size

    def recipe(self) -> dict[str, Any]:
        return self._options.recipe(self._files.digest()) | {"max_vectors": self._limit}

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        for number, file in enumerate(self._files):
            if number:
                raise UsageError(f"{self._path} names several files; vectors come from one")
            yield from self._cut(file, chunk_bytes)

    def _cut(self, file: Input, chunk_bytes: int) -> Iterator[Chunk]:
        options = self._options
        with file.open() as stored:
            head = file.unpacked(stored).read(HEAD_BYTES)
        is_binary = binary.is_binary(head, file.name)
        with Cursor(file, options._replace(encoding=None) if is_binary else options) as cursor:
            header = text.read_header(cursor)
            if is_binary:
                pieces = binary.cut_rows(cursor, header, file.name, self._limit, chunk_bytes)
                yield from (binary.BinaryChunk(piece, options.encoding) for piece in pieces)
                return
            if self._limit is not None:
                pieces = text.first_rows(cursor, header, self._limit, chunk_bytes)
            elif file.plain_path and not options.encoding:
                pieces = _after(cursor.position, cut_anywhere(file, options, after_line, chunk_bytes, header))
            else:
                pieces = cursor.pieces(after_line, chunk_bytes, header)
            for piece in pieces:
                yield text.TextChunk(piece)
            if self._limit is None or not cursor.peek(1):
                self._last_piece = piece

    def check_header(self, rows: int) -> None:
        """People cut files with `head` and append to them, so a text file's header may be out of date."""
        piece = self._last_piece
        if piece is None or (declared := piece.context.declared_rows) in (None, rows):
            return
        mismatch = f"the header gives {count_of(declared, 'vector')}, but the file holds {rows:,}"
        if rows < declared and not (ending := bytes_of(piece))[-1:].isspace():
            raise DataError(f"{piece.place(len(ending))}: this line seems to be cut off: {mismatch}")
        if rows != self._limit:
            warnings.warn(f"{piece.name}: {mismatch}", stacklevel=2)


def _after(position: int, pieces: Iterator[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        start = max(piece.start, position)
        if (length := piece.start + piece.length - start) > 0:
            yield piece._replace(start=start, length=length)


class StoreVectors(Job):
    def __init__(self, file: VectorFile) -> None:
        super().__init__({VECTOR: Number("float32")})
        self._file = file
        self._row_counts: list[int] = []

    def recipe(self) -> dict[str, Any]:
        return {"step": "vectors"}

    @contextlib.contextmanager
    def running(self, processes: int) -> Iterator[Step]:
        yield lambda table: table
        self._file.check_header(sum(self._row_counts))

    def tally(self, counts: int) -> None:
        self._row_counts.append(counts)

"""Cutting a text file into extents that hold whole records."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Self

import numpy as np

from textfeed._base.kernels import U8, scratch
from textfeed.errors import DataError
from textfeed.reading import limits
from textfeed.reading.faults import Fault
from textfeed.reading.files.compression import Recoded, Unpacked, count_byte
from textfeed.reading.files.inputs import Input
from textfeed.reading.files.paths import FoundFile, Location, open_location
from textfeed.reading.formats.text.blocks import PADDING
from textfeed.reading.formats.text.sniffing import check_head, has_cr_lines, is_delimited
from textfeed.reading.options import Options

# Given some bytes and whether the file ends with them: where their last whole record ends, or 0.
Border = Callable[[bytes, bool], int]

HEAD_BYTES = 1 << 14
_FIRST_READ_BYTES = 64 << 20  # Of a file of unknown length, however large a chunk is asked for.
# The end of a long record is sought in steps of this size, so that the records after it make other chunks.
_STEP_BYTES = 256 << 10
_THROUGH_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)


def after_line(window: bytes, is_last: bool) -> int:
    return len(window) if is_last else window.rfind(b"\n") + 1


def after_blank_line(window: bytes, is_last: bool) -> int:
    if is_last:
        return len(window)
    found = _THROUGH_LAST_BLANK_LINE.match(window)
    return found.end() if found else 0


def after_file(window: bytes, is_last: bool) -> int:
    return len(window) if is_last else 0


class Extent(NamedTuple):
    """Whole records of one file: a range of a plain file, or else the bytes themselves."""

    name: str
    context: Any  # What the parser must know of the file. Neighbours with equal contexts share a block.
    share: int  # Its part of the source's size, for progress.
    length: int  # In bytes.
    path: Location | None = None
    start: int = 0
    data: bytes = b""
    first_line: int = 1

    def read_into(self, buffer: memoryview) -> int:
        if self.path is None:
            buffer[: self.length] = self.data
            return self.length
        with open_location(self.path) as file:
            if self.start:
                file.seek(self.start)
            size: int = file.readinto(buffer[: self.length])  # type: ignore[attr-defined]
        if self.start == 0 and bytes(buffer[: min(size, 3)]) == BOM_UTF8:
            size -= 3
            buffer[:size] = buffer[3 : size + 3]
        return size

    def place(self, offset: int) -> str:
        """The file and line of a byte of what `read_into` gives."""
        if self.path is None:
            line = self.first_line + self.data.count(b"\n", 0, offset)
            return f"{self.name}, line {line}"
        with open_location(self.path) as file:
            has_mark = self.start == 0 and file.read(3) == BOM_UTF8
            file.seek(3 if has_mark else 0)
            line, left = 1, self.start + offset
            while left and (data := file.read(min(left, 1 << 20))):
                line, left = line + data.count(b"\n"), left - len(data)
        return f"{self.name}, line {line}"


def _limited(look: int) -> int:
    """A size of window to search. The largest has room for the longest record and its CRLF."""
    return look if look < limits.RECORD_BYTES else limits.RECORD_BYTES + 2


def _too_long() -> str:
    return f"the record that starts here is longer than the limit of {limits.RECORD_BYTES >> 20} MiB"


def direct_path(file: Input | FoundFile, options: Options) -> Location | None:
    """The file's location, if its extents are byte ranges of it."""
    # Finding the line number of a byte range means reading all before it: too slow for each bad row.
    is_direct = options.encoding is None and options.newline != "\r" and not options.skip_bad_rows
    return file.plain_path if is_direct else None


class ExtentReader:
    """Reads a file in order, as UTF-8. A `Fault` in its `with` block is relative to `position`."""

    def __init__(self, file: Input, options: Options) -> None:
        self._file, self._options = file, options
        self._path = direct_path(file, options)
        # One buffer is reused, since fresh memory for each window costs more than reading into it.
        self._buffer = self._unread = np.empty(0, np.uint8)
        self._ended = False
        self._line = 1
        self._shared = 0  # How much of the file's progress share has been given to extents.
        self.position = 0

    def __enter__(self) -> Self:
        file, encoding = self._file, self._options.encoding
        self._stored = file.open()
        try:
            unpacked = file.unpacked(self._stored)
            skips = bool(self._options.skip_bad_rows)
            self._stream = (
                Recoded(unpacked, file.name, encoding, marks_faults=skips) if encoding else unpacked
            )
            if self.peek(3) == BOM_UTF8:
                self.skip(3)
            head = self.peek(HEAD_BYTES)
            # Excel for Mac saves tables so. In plain text, a lone CR may be part of a line.
            if has_cr_lines(head, self._options) and is_delimited(self._options):
                self._options, self._path = self._options._replace(newline="\r"), None
                self._unread[self._unread == ord("\r")] = ord("\n")
            check_head(head, self._options)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stored.close()
        if isinstance(error, Fault):
            raise DataError(f"{self.place(error.offset)}: {error.cause}") from None

    def place(self, offset: int) -> str:
        return self._extent(offset, None, 0).place(offset)

    def peek(self, count: int) -> bytes:
        """The next bytes: fewer than `count` only at the end of the file."""
        return self.view(count).tobytes()

    def view(self, count: int) -> U8:
        """`peek` without a copy, valid until the next read. Kernels may read `PADDING` bytes past its end."""
        while len(self._unread) < count and not self._ended:
            kept = len(self._unread)
            wanted = max(count - kept, HEAD_BYTES)
            if self._path:
                room = self._make_room(min(wanted, self._file.stored_bytes + HEAD_BYTES))
                size = self._stored.readinto(room.data)  # type: ignore[attr-defined]
            elif isinstance(self._stream, Unpacked) and self._options.newline != "\r":
                size = self._stream.read_into(self._make_room(min(wanted, max(kept, _FIRST_READ_BYTES))))
            else:
                data = self._stream.read(wanted)
                data = data.replace(b"\r", b"\n") if self._options.newline == "\r" else data
                self._make_room(size := len(data)).data[:] = data
            self._unread, self._ended = self._buffer[: kept + size], not size
        return self._unread[:count]

    def _make_room(self, count: int) -> U8:
        """Move the unread bytes to the start of the buffer, and return the `count` bytes after them."""
        kept = len(self._unread)
        if kept + count + PADDING > len(self._buffer):
            self._buffer = scratch(kept + count + HEAD_BYTES + PADDING, np.uint8)
        self._buffer[:kept] = self._unread
        self._unread = self._buffer[:kept]
        return self._buffer[kept : kept + count]

    def peek_ahead(self, offset: int, count: int) -> bytes:
        """Bytes further on, without reading those before them. Empty unless the file can seek."""
        if self._path is None:
            return b""
        self._stored.seek(self.position + offset)
        data = self._stored.read(count)
        self._stored.seek(self.position + len(self._unread))
        return data

    def skip(self, count: int) -> None:
        if self._path is None:
            self._line += count_byte(self._unread[:count], ord("\n"))
        elif count > len(self._unread):
            self._stored.seek(self.position + count)
        self._unread = self._unread[count:]
        self.position += count

    def find(self, border: Border, look: int) -> int:
        """The offset at which `border` finds a record's end. The window grows from `look` bytes."""
        return self.scan(lambda window, is_last: border(window.tobytes(), is_last), look)

    def scan(self, border: Callable[[U8, bool], int], look: int) -> int:
        """`find` for a `border` that takes a `view`."""
        while True:
            window = self.view(look)
            is_last = len(window) < look
            if (end := border(window, is_last)) or is_last:
                return end
            if look > limits.RECORD_BYTES:
                raise Fault(0, _too_long())
            look = _limited(2 * look)

    def take(self, count: int, context: Any) -> Extent:
        file = self._file
        done = self.position + count if self._path else self._stored.tell()
        shared = min(file.share, file.share * done // max(1, file.stored_bytes))
        extent = self._extent(count, context, shared - self._shared)
        self._shared = shared
        self.skip(count)
        return extent

    def extents(self, border: Border, chunk_bytes: int, context: Any) -> Iterator[Extent]:
        """The rest of the file, as at least one extent. `border` is one that `cut_anywhere` could take."""

        def from_the_end(window: U8, is_last: bool) -> int:  # Most windows then need no copy.
            for stop in range(chunk_bytes + _STEP_BYTES, len(window), _STEP_BYTES):
                start = max(stop - _STEP_BYTES - HEAD_BYTES, 0)
                if end := border(window[start:stop].tobytes(), False):
                    return start + end
            start = max(len(window) - HEAD_BYTES, 0)
            end = border(window[start:].tobytes(), is_last)
            return start + end if end else border(window.tobytes(), is_last)

        while True:
            yield self.take(self.scan(from_the_end, chunk_bytes), context)
            if not self.peek(1):
                return

    def _extent(self, count: int, context: Any, share: int) -> Extent:
        if self._path:
            return Extent(self._file.name, context, share, count, self._path, self.position)
        data = self._unread[:count].tobytes()
        return Extent(self._file.name, context, share, count, data=data, first_line=self._line)


def small_content(file: Input, options: Options) -> bytes | None:
    """A small local file's text without its byte order mark, if it needs no decoding.

    For such a file, setting up an `ExtentReader` takes far longer than reading it.
    """
    if file.stored_bytes >= HEAD_BYTES or not isinstance(path := direct_path(file, options), str):
        return None
    with open(path, "rb", buffering=0) as stored:  # noqa: PTH123 - a Path per file is slow
        return stored.read().removeprefix(BOM_UTF8)


def _end_near(stored: IO[bytes], size: int, border: Border, near: int, look: int) -> int | None:
    """Where a record ends within `look` bytes from `near`, or else soon after. None if that is too far."""
    start = near
    while True:
        stored.seek(start)
        window = stored.read(min(near + look, size) - start)
        is_last = start + len(window) < near + look
        if (end := border(window, is_last)) or is_last:
            return end and start + end
        if look > limits.RECORD_BYTES:
            return None
        start, look = near + max(look - HEAD_BYTES, 0), _limited(look + min(look, _STEP_BYTES))


def cut_anywhere(
    file: Input, options: Options, border: Border, chunk_bytes: int, context: Any
) -> Iterator[Extent]:
    """Cuts a file in which a record's end can be recognised from any offset, as a line's can.

    In an uncompressed file, this seeks to each cut and reads only the bytes around it.
    """
    path = direct_path(file, options)
    if path is None:
        with ExtentReader(file, options) as cursor:
            yield from cursor.extents(border, chunk_bytes, context)
        return
    start, size = 0, file.stored_bytes
    if size > chunk_bytes:
        with ExtentReader(file, options), file.open() as stored:  # The cursor checks how the file begins.
            while size - start > chunk_bytes:
                near = start + max(chunk_bytes - HEAD_BYTES, 0)
                if (end := _end_near(stored, size, border, near, start + chunk_bytes - near)) is None:
                    stored.seek(start)
                    raise Fault(start + border(stored.read(chunk_bytes), False), _too_long())
                length = max(end, near) - start
                yield Extent(file.name, context, length, length, path, start)
                start += length
                if not end:
                    return  # The file has shrunk.
    if start < size or size == 0:
        yield Extent(file.name, context, size - start, size - start, path, start)

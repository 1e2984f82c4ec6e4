"""A file object for bytes that are fetched by range: a remote file, or a member of a tar archive."""

import io
from collections.abc import Callable

_FIRST_READ_BYTES = 1 << 14


class RangeFile(io.BufferedIOBase):
    """`read_range(start, stop)` gives the bytes. Sequential reads fetch ever more, up to `read_ahead`."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int, read_ahead: int = 0) -> None:
        self._read_range, self._size, self._read_ahead = read_range, size, read_ahead
        self._position = self._start = self._streak = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("the file is too short")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        end = self._start + len(self._held)
        if not self._start <= start <= end:
            self._start, self._held, self._streak, end = start, b"", 0, start
        if stop > end:
            ahead = min(max(self._streak, _FIRST_READ_BYTES), self._read_ahead)
            fetched = self._read_range(end, min(max(stop, end + ahead), self._size))
            self._start, self._held = start, self._held[start - self._start :] + fetched
            self._streak += len(fetched)
        self._position = stop
        return self._held[start - self._start : stop - self._start]

"""Input files behind URLs. They are read by ranges, and copied only if their server leaves no choice."""

from __future__ import annotations

import contextlib
import io
import shutil
import threading
import time
import weakref
from pathlib import Path
from typing import IO, Any, cast

from textfeed.errors import MissingFileError, TransferError
from textfeed.files import StorageOptions
from textfeed.identity.digests import digest_files, digest_ranges, remembered
from textfeed.remote import Remote, side_by_side
from textfeed.temporary import temporary_folder

# What the stores call an object's version, its own checksum, or its time of change.
_SIGNS_OF_CHANGE = (
    "ETag", "etag", "VersionId", "generation", "blob_id", "Last-Modified", "LastModified", "mtime", "created",
)  # fmt: skip
_FIRST_READ_BYTES, _LARGEST_READ_BYTES = 1 << 14, 1 << 23


class RemoteInput:
    """A file as it was when it was last asked about."""

    def __init__(self, remote: Remote, details: dict[str, Any], has_ranges: bool | None = None) -> None:
        self.name = str(remote)
        self._remote, self._details, self._has_ranges = remote, _telling(details), has_ranges
        self._is_settled = _is_settled(self._details)
        self._copy: str | None = None
        self._digest: str | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteInput, (self._remote, self._details, self._has_ranges)

    def refresh(self) -> None:
        details = _telling(self._remote.details())
        with self._lock:
            if details != self._details or (_has_signs(details) and not self._is_settled):
                self._details, self._copy, self._digest = details, None, None
                self._is_settled = _is_settled(details)

    @property
    def size(self) -> int:
        size = self._details.get("size")
        return Path(self._copied()).stat().st_size if size is None else int(size)

    @property
    def has_ranges(self) -> bool:
        """Without a sign of change, a file might differ from one range to the next."""
        if self._has_ranges is None:
            is_steady = bool(self._details.get("size")) and _has_signs(self._details)
            self._has_ranges = is_steady and self._remote.has_ranges(self.size)
        return self._has_ranges and "size" in self._details

    def open(self) -> IO[bytes]:
        if self.has_ranges:
            return cast(IO[bytes], _Ranges(self, self.size))
        return Path(self._copied()).open("rb")

    def read_range(self, start: int, stop: int) -> bytes:
        data = self._remote.read_range(start, stop)
        if len(data) != stop - start:
            raise TransferError(f"{self.name} changed while it was being read; run again once it is written")
        return data

    def _copied(self) -> str:
        with self._lock:
            if self._copy is None:
                folder = temporary_folder()
                weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
                self._remote.download(copy := str(folder / "download"))
                self._copy = copy
            return self._copy

    def digest(self) -> str:
        """The same as that of a local copy. It is remembered under the store's signs of change."""
        details, is_settled = self._details, self._is_settled

        def compute() -> str:
            return (
                digest_ranges(self.read_range, self.size)
                if self.has_ranges
                else digest_files([self._copied()])
            )

        def is_lasting() -> bool:
            return is_settled and _telling(self._remote.details()) == details

        if self._digest is None:
            self._digest = remembered([self._remote.address_digest, details], compute, is_lasting)
        return self._digest


def _telling(details: dict[str, Any]) -> dict[str, Any]:
    """The size and the signs of change, as JSON. The rest may hold the whole URL."""
    found = ((key, details.get(key)) for key in ("size", *_SIGNS_OF_CHANGE))
    return {
        key: value if isinstance(value, int | float) else str(value)
        for key, value in found
        if value is not None
    }


def _has_signs(details: dict[str, Any]) -> bool:
    return bool(details.keys() - {"size"})


def _is_settled(details: dict[str, Any]) -> bool:
    """Whether a further write would show. Web and file servers count whole seconds, also in their ETags."""
    import email.utils

    changed = details.get("mtime")
    with contextlib.suppress(KeyError, ValueError):
        changed = email.utils.parsedate_to_datetime(details["Last-Modified"]).timestamp()
    is_recent = isinstance(changed, int | float) and time.time() - changed < 2
    return _has_signs(details) and not is_recent


class _Ranges(io.BufferedIOBase):
    """A request reaches further the longer the reading has gone on without a jump."""

    def __init__(self, file: RemoteInput, size: int) -> None:
        self._file, self._size = file, size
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
            ahead = min(max(self._streak, _FIRST_READ_BYTES), _LARGEST_READ_BYTES)
            fetched = self._file.read_range(end, min(max(stop, end + ahead), self._size))
            self._start, self._held = start, self._held[start - self._start :] + fetched
            self._streak += len(fetched)
        self._position = stop
        return self._held[start - self._start : stop - self._start]


def find_remote_inputs(url: str, options: StorageOptions) -> list[RemoteInput]:
    """What a URL or a pattern names. A folder stands for the files directly in it."""
    remote = Remote.at(url, options or {})
    if "*" in str(remote):
        files = remote.glob()
    elif (details := remote.details())["type"] != "directory":
        return [RemoteInput(remote, details)]
    else:
        files = [file for file in (remote / "*").glob() if not file.name.startswith((".", "_"))]
    if not files:
        raise MissingFileError(f"no file matches {remote}")
    return side_by_side(lambda file: RemoteInput(file, file.details()), files)

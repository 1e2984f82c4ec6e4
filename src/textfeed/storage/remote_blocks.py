"""Files of a remote dataset, fetched a block at a time into sparse copies that processes share.

A copy is named by the digest of its content. It never shrinks, and only verified bytes are written into it,
so a memory map of it stays valid whatever other processes do. Eviction only unlinks it.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import os
import time
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from textfeed._base.files import MACHINE, home, locked, write_note
from textfeed._base.identity.digests import digest_json
from textfeed._base.remote import Remote
from textfeed._base.threads import side_by_side
from textfeed.errors import MissingFileError, UsageError
from textfeed.storage.cache.downloads import NAME_FILE, REMOTE, bytes_on_disk
from textfeed.storage.format.checksums import BLOCK_BYTES, CheckedFile, FileRecord

LIMIT_VARIABLE = "TEXTFEED_REMOTE_CACHE_GB"
DEFAULT_LIMIT_GB = 10
# What a process may hold where the cache cannot be used. A shuffled epoch reads about 400 MB at a time.
MEMORY_BYTES = 512 << 20
_REQUEST_BLOCKS = 32
_CHECK_SECONDS = 10
# Machines may share the cache's disk, where evicting a file that another has mapped would crash that one.
# So each has its own copies, and evicts another's only when they have long been left alone.
_ABANDONED_SECONDS = 86_400
_ZEROS = bytes(BLOCK_BYTES)


class CopyLost(Exception):
    """A file's copy was evicted, or the cache cannot be written."""


class Fetcher:
    """Opens the files for one `Mapped` in memory, and says when they hold too much and should be dropped."""

    def __init__(self, folder: Remote) -> None:
        self.folder = folder
        self._added = 0

    def open(self, record: FileRecord) -> CheckedFile:
        return _Fetched(self, record)

    def count(self, size: int) -> None:
        self._added += size

    def needs_remapping(self) -> bool:
        return self._added > MEMORY_BYTES


class _CachingFetcher(Fetcher):
    """Opens the files as sparse copies in the cache, and keeps the cache within `limit` bytes."""

    def __init__(self, folder: Remote, key: str, limit: int) -> None:
        super().__init__(folder)
        self._copies, self._limit = home() / REMOTE / key, limit
        self._opened: list[weakref.ref[_Copied]] = []  # A cycle would keep evicted files mapped.
        self._checked = time.monotonic()

    def open(self, record: FileRecord) -> CheckedFile:
        with _using_cache():
            if not (self._copies / NAME_FILE).exists():
                write_note(self._copies / NAME_FILE, str(self.folder).encode(errors="replace"))
            name = f"{MACHINE}-{digest_json([record.size, record.checksums])}"
            file = _Copied(self, record, self._copies / name)
        self._opened.append(weakref.ref(file))
        return file

    def count(self, size: int) -> None:
        super().count(size)
        if self._added > min(self._limit // 32, 64 << 20):
            self._added, self._checked = 0, -math.inf
            trim(self._copies.parent, self._limit)

    def needs_remapping(self) -> bool:
        """True once a copy was evicted, since it takes disk space for as long as it is mapped."""
        if time.monotonic() - self._checked < _CHECK_SECONDS:
            return False
        if not all(file.renew() for reference in self._opened if (file := reference())):
            return True
        self._checked = time.monotonic()
        return False


def fetcher_for(folder: Remote, key: str) -> Fetcher:
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    with contextlib.suppress(ValueError, OverflowError):
        if (limit := int(float(given) * 1e9)) >= 0:
            return _CachingFetcher(folder, key, limit) if limit else Fetcher(folder)
    raise UsageError(f"{LIMIT_VARIABLE} is a number of gigabytes, not {given!r}")


def trim(root: Path, limit: int) -> None:
    """If the copies exceed the limit, evict the least recently used until 90% of it is left."""
    copies = []
    with contextlib.suppress(OSError):
        for path in root.glob("*/????????-" + "[0-9a-f]" * 32):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                if path.name.startswith(MACHINE) or time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    copies.append((status.st_mtime, bytes_on_disk(status), path))
    total = sum(size for _, size, _ in copies)
    for _, size, path in sorted(copies) if total > limit else ():
        if total <= 0.9 * limit:
            break
        with contextlib.suppress(OSError):
            path.unlink(missing_ok=True)
            total -= size


@contextlib.contextmanager
def _using_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CopyLost from error


class _Fetched(CheckedFile):
    """A remote file in an anonymous memory map, where only the fetched blocks take memory."""

    def __init__(self, fetcher: Fetcher, record: FileRecord) -> None:
        self._fetcher = fetcher
        super().__init__(fetcher.folder, record)

    def _map(self) -> pa.Buffer:
        self._memory = mmap.mmap(-1, self._record.size, access=mmap.ACCESS_COPY)
        return pa.py_buffer(memoryview(self._memory).toreadonly())

    def _check(self, blocks: list[int]) -> None:
        for block, data in self._fetch(blocks):
            self._memory[block * BLOCK_BYTES : block * BLOCK_BYTES + len(data)] = data
        self._fetcher.count(len(blocks) * BLOCK_BYTES)

    def _fetch(self, blocks: list[int]) -> Iterator[tuple[int, memoryview]]:
        """Yields verified blocks. A damaged one is requested once more, in case it was damaged in transit."""
        for _ in range(2):
            wrong = []
            for block, data in self._request(blocks):
                if self._record.matches(block, data):
                    yield block, data
                else:
                    wrong.append(block)
            if not (blocks := wrong):
                return
        raise self._mismatch(blocks[0])

    def _request(self, blocks: list[int]) -> Iterator[tuple[int, memoryview]]:
        file, size = self._fetcher.folder / self._record.name, self._record.size
        runs = _runs(blocks)
        ranges = [(run.start * BLOCK_BYTES, min(run.stop * BLOCK_BYTES, size)) for run in runs]
        try:
            answers = side_by_side(lambda each: file.read_range(*each), ranges)
        except MissingFileError:
            raise self.damaged("it is missing") from None
        for run, answer in zip(runs, answers, strict=True):
            first = 0 if len(answer) == size else run.start  # Some servers ignore ranges.
            for block in run:
                yield block, memoryview(answer)[(block - first) * BLOCK_BYTES :][:BLOCK_BYTES]


def _runs(blocks: Iterable[int]) -> list[range]:
    """Group ascending blocks into runs of neighbours, each of which takes one request."""
    runs: list[range] = []
    for block in blocks:
        if runs and block == runs[-1].stop and len(runs[-1]) < _REQUEST_BLOCKS:
            runs[-1] = range(runs[-1].start, block + 1)
        else:
            runs.append(range(block, block + 1))
    return runs


class _Copied(_Fetched):
    """A remote file in the cache. A block is present if its checksum matches, so a crash does no harm."""

    def __init__(self, fetcher: Fetcher, record: FileRecord, copy: Path) -> None:
        self._copy = copy
        super().__init__(fetcher, record)

    def _map(self) -> pa.Buffer:
        with _using_cache(), self._copy.open("ab") as file:
            self._opened = os.fstat(file.fileno())
            if self._opened.st_size != self._record.size:
                file.truncate(self._record.size)
            with pa.memory_map(str(self._copy)) as mapped:
                buffer = mapped.read_buffer()
            if not self.renew():
                raise CopyLost
        return buffer

    def renew(self) -> bool:
        """Touch the copy, so that other machines do not evict it as abandoned. False if it was evicted."""
        with contextlib.suppress(OSError):
            status = self._copy.stat()
            if time.time() - status.st_mtime > _ABANDONED_SECONDS / 2:
                os.utime(self._copy)
            return os.path.samestat(self._opened, status)
        return False

    def _check(self, blocks: list[int]) -> None:
        # The lock only saves the ranks from fetching the same block. Writes do not go through the mapping,
        # where a full disk would be a signal and not an error.
        with _using_cache(), self._copy.open("r+b") as file, locked(file):
            if not os.path.samestat(self._opened, os.fstat(file.fileno())):
                raise CopyLost
            for block, data in self._fetch([block for block in blocks if not self._has_block(file, block)]):
                file.seek(block * BLOCK_BYTES)
                file.write(data)
            file.flush()
            with contextlib.suppress(OSError):
                os.utime(self._copy)
        self._fetcher.count(len(blocks) * BLOCK_BYTES)

    def _has_block(self, file: IO[bytes], block: int) -> bool:
        file.seek(block * BLOCK_BYTES)
        data = file.read(BLOCK_BYTES)
        if not self._record.matches(block, data):
            return False
        if data == _ZEROS:  # It may be a hole, and reading a mapped hole can need disk space.
            file.seek(block * BLOCK_BYTES)
            file.write(data)
        return True

"""Shared locks on the cache entries that a process has open, so that pruning skips them.

Each entry is one byte of the file `locks/open`, so any number of locks take a single file descriptor. POSIX
releases a process's locks when it dies, but also when it closes *any* descriptor of that file. So each
process opens the file once, and counts its own locks.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from textfeed._base.identity.differences import DIGEST

DATASETS = "datasets"
_FileId = tuple[int, int]

_mutex = threading.RLock()  # The garbage collector may release a lock while another is taken.
_descriptors: dict[_FileId, int] = {}
_locks_by_file: Counter[_FileId] = Counter()
_locks_by_byte: Counter[tuple[_FileId, int]] = Counter()


def _relock_after_fork() -> None:
    """A forked child inherits its parent's open datasets, but not their locks, and may outlive the parent."""
    global _mutex
    _mutex = threading.RLock()
    for file, byte in list(_locks_by_byte):
        with contextlib.suppress(OSError, KeyError):
            fcntl.lockf(_descriptors[file], fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)


if sys.platform != "win32":
    import fcntl

    os.register_at_fork(after_in_child=_relock_after_fork)


def lock_for_reading(manifest: Path) -> Callable[[], object]:
    """Keep a cache entry from being pruned, and return the call that unlocks it. Other folders need none."""
    entry = manifest.parent.resolve()
    if entry.parent.name != DATASETS or not DIGEST.fullmatch(entry.name):
        return lambda: None
    if sys.platform == "win32":
        return manifest.open("rb").close  # Windows removes no file that is open.
    with _mutex:
        return _lock(entry, fcntl.LOCK_SH)


@contextlib.contextmanager
def without_readers(entry: Path) -> Iterator[None]:
    """Lock an entry exclusively. Raises `BlockingIOError` if any process has it open."""
    if sys.platform == "win32":
        yield
        return
    with _mutex:
        release = _lock(entry.resolve(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            release()


def _lock(entry: Path, how: int) -> Callable[[], None]:
    path, byte = entry.parent.parent / "locks" / "open", int(entry.name[:15], 16)
    with contextlib.suppress(OSError):
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.touch(exist_ok=False)
    try:
        status = path.stat()
    except OSError:  # A cache that cannot be written, and has never been opened.
        return lambda: None
    file = status.st_dev, status.st_ino

    def release() -> None:
        with _mutex:
            _locks_by_byte[file, byte] -= 1
            if not _locks_by_byte[file, byte]:
                del _locks_by_byte[file, byte]
                with contextlib.suppress(OSError, KeyError):
                    fcntl.lockf(_descriptors[file], fcntl.LOCK_UN, 1, byte)
            _locks_by_file[file] -= 1
            if not _locks_by_file[file] and file in _descriptors:
                os.close(_descriptors.pop(file))

    _locks_by_file[file] += 1
    _locks_by_byte[file, byte] += 1
    try:
        if how != fcntl.LOCK_SH and _locks_by_byte[file, byte] > 1:
            raise BlockingIOError(errno.EAGAIN, "this process holds it")
        if file not in _descriptors:
            _descriptors[file] = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
        fcntl.lockf(_descriptors[file], how, 1, byte)
    except OSError as error:
        # Held by another, or not ours to lock. Any other error is from a file system without locks.
        if how != fcntl.LOCK_SH and error.errno in (errno.EAGAIN, errno.EACCES, errno.EBADF):
            release()
            raise BlockingIOError(*error.args) from None
    return release

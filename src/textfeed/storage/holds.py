"""A process holds the cache entries that it has open, and pruning passes over those.

An entry is one byte of a cache's lock file, so that any number of them take a single file descriptor. The
system releases a process's locks when it dies, and also when it closes any descriptor of that file. So each
process opens the file once, and counts its own holds.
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

from textfeed.identity.differences import DIGEST

DATASETS = "datasets"
_FileId = tuple[int, int]


class _Process:
    def __init__(self) -> None:
        self.mutex = threading.RLock()  # The garbage collector may release a hold while another is taken.
        self.descriptors: dict[_FileId, int] = {}
        self.users: Counter[_FileId] = Counter()
        self.holds: Counter[tuple[_FileId, int]] = Counter()


_process = _Process()


def _start_afresh() -> None:
    """A forked child has none of its parent's locks."""
    global _process
    inherited, _process = _process, _Process()
    for descriptor in inherited.descriptors.values():
        os.close(descriptor)


if sys.platform != "win32":
    import fcntl

    os.register_at_fork(after_in_child=_start_afresh)


def hold(manifest: Path) -> Callable[[], object]:
    """Keep a dataset from being pruned, until the result is called. A saved one needs nothing."""
    entry = manifest.parent.resolve()
    if entry.parent.name != DATASETS or not DIGEST.fullmatch(entry.name):
        return lambda: None
    if sys.platform == "win32":
        return manifest.open("rb").close  # Windows removes no file that is open.
    with _process.mutex:
        return _lock(entry, fcntl.LOCK_SH)


@contextlib.contextmanager
def alone(entry: Path) -> Iterator[None]:
    """Raises `BlockingIOError` if any process holds the entry. None can begin to during the block."""
    if sys.platform == "win32":
        yield
        return
    with _process.mutex:
        release = _lock(entry.resolve(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            release()


def _lock(entry: Path, how: int) -> Callable[[], None]:
    path, byte, process = entry.parent.parent / "locks" / "open", int(entry.name[:15], 16), _process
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
        if process is not _process:
            return
        with process.mutex:
            process.holds[file, byte] -= 1
            if not process.holds[file, byte]:
                del process.holds[file, byte]
                with contextlib.suppress(OSError, KeyError):
                    fcntl.lockf(process.descriptors[file], fcntl.LOCK_UN, 1, byte)
            process.users[file] -= 1
            if not process.users[file] and file in process.descriptors:
                os.close(process.descriptors.pop(file))

    process.users[file] += 1
    process.holds[file, byte] += 1
    try:
        if how != fcntl.LOCK_SH and process.holds[file, byte] > 1:
            raise BlockingIOError(errno.EAGAIN, "this process holds it")
        if file not in process.descriptors:
            process.descriptors[file] = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
        fcntl.lockf(process.descriptors[file], how, 1, byte)
    except OSError as error:
        # Held by another, or not ours to lock. Any other error is from a file system without locks.
        if how != fcntl.LOCK_SH and error.errno in (errno.EAGAIN, errno.EACCES, errno.EBADF):
            release()
            raise BlockingIOError(*error.args) from None
    return release

"""Temporary folders that a later run removes if their process was killed.

Each process keeps them in one parent folder, and locks a file there. A free lock shows that it has died.
"""

import atexit
import contextlib
import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from textfeed._base.files import MACHINE, lock

_PREFIX = "textfeed-"
_OWNER = f"owner-{MACHINE}"  # Another machine's lock may not show on a shared disk.


def temporary_folder() -> Path:
    """A new, empty folder. It is removed when the process ends, unless the caller removes it before."""
    whose = os.getpid(), tempfile.gettempdir()
    if not _own_folder(*whose).exists():  # Systems clear out old temporary files.
        _own_folder.cache_clear()
    return Path(tempfile.mkdtemp(dir=_own_folder(*whose)))


def remove_abandoned() -> None:
    for owner in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_OWNER}"):
        with contextlib.suppress(OSError):
            with owner.open("r+b") as file:
                if not (file.read() and lock(file, "try")):
                    continue
            if sys.platform == "win32":
                owner.unlink()  # This fails while it is open.
            shutil.rmtree(owner.parent)


@functools.cache
def _own_folder(process: int, root: str) -> Path:
    remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=root))
    file = (folder / _OWNER).open("wb", buffering=0)
    if lock(file, "wait"):
        file.write(b"%d" % process)  # Only now does a free lock mean that the owner is dead.

    @atexit.register
    def remove() -> None:
        file.close()
        if os.getpid() == process:  # Not when a forked child exits.
            shutil.rmtree(folder, ignore_errors=True)

    return folder

"""What the cache keeps besides prepared datasets: downloads, what they unpack to, and remote blocks."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from textfeed._base.files import temporary_name
from textfeed._base.identity.differences import DIGEST

REMOTE = "remote"
NAME_FILE = ".name"
_KINDS = {REMOTE: "remote", "downloads": "download", "extracted": "extracted"}


def bytes_on_disk(status: os.stat_result) -> int:
    """Less than its size, for a file with holes."""
    return min(status.st_size, 512 * getattr(status, "st_blocks", status.st_size))


class Download(NamedTuple):
    """A folder that can be fetched or unpacked again. It is listed and pruned as an `Entry` is."""

    folder: Path

    @classmethod
    def all_in(cls, root: Path) -> list[Download]:
        return [
            cls(path) for kind in _KINDS for path in root.glob(f"{kind}/*") if DIGEST.fullmatch(path.name)
        ]

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        return _KINDS[self.folder.parent.name]

    @property
    def name(self) -> str:
        with contextlib.suppress(OSError):
            if self.kind == REMOTE:
                return (self.folder / NAME_FILE).read_text("utf-8", "replace")
        return min((path.name for path in self._contents()), default="")

    @property
    def is_finished(self) -> bool:
        return bool(self._contents())

    @property
    def last_used(self) -> float:
        return max((status.st_mtime for status in self._statuses()), default=0)

    @property
    def size(self) -> int:
        return sum(map(bytes_on_disk, self._statuses()))

    @property
    def files(self) -> dict[Hashable, int]:
        return {self.folder: self.size}

    def _contents(self) -> list[Path]:
        return list(self.folder.glob("[!.]*"))

    def _statuses(self) -> list[os.stat_result]:
        found = []
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with contextlib.suppress(OSError):
                    found.append(Path(folder, name).lstat())
        return found

    def remove(self) -> bool:
        """False if it is being downloaded. Readers of a remote dataset simply fetch its blocks again."""
        import filelock

        doomed = temporary_name(self.folder)
        try:
            with filelock.FileLock(self.folder / ".lock", timeout=0):
                pass
            self.folder.rename(doomed)  # A half-removed folder must not be taken for a complete one.
        except OSError:
            return False
        shutil.rmtree(doomed, ignore_errors=True)
        return True

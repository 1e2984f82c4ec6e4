"""The cache's entries: one prepared dataset for each recipe.

```
datasets/KEY/   the dataset; KEY is the digest of its recipe
locks/KEY       locked while the entry is built or removed
locks/open      see `read_locks`
names/KEY       the source's name, for listings; the file's time is the entry's last use
parts/          see `part_notes`
latest/         the last recipe used with each source name, to explain a cache miss
```
"""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from textfeed._base.files import Place, write_note
from textfeed._base.identity.differences import DIGEST, differences
from textfeed._base.identity.digests import digest_json
from textfeed.errors import TextfeedError
from textfeed.storage.cache.read_locks import DATASETS, without_readers
from textfeed.storage.format.manifest import FILE_NAME, RECEIPT, Manifest
from textfeed.storage.leftovers import tidy


def entry_folder(root: Place, recipe: dict[str, Any]) -> Place:
    """A cache behind a URL has these folders and `parts/`, but no locks, names or latest recipes."""
    return root / DATASETS / digest_json(recipe)


class Cache(NamedTuple):
    root: Path

    def entry(self, recipe: dict[str, Any]) -> Entry:
        return Entry(self.root, digest_json(recipe))

    def entries(self) -> list[Entry]:
        """The most recently used first."""
        keys = (path.name for path in self.root.glob(f"{DATASETS}/*"))
        found = [Entry(self.root, key) for key in keys if DIGEST.fullmatch(key)]
        return sorted(found, key=lambda entry: entry.last_used, reverse=True)


class Entry(NamedTuple):
    root: Path
    key: str

    @property
    def folder(self) -> Path:
        return self.root / DATASETS / self.key

    @property
    def _name_file(self) -> Path:
        return self.root / "names" / self.key

    @property
    def name(self) -> str:
        with contextlib.suppress(OSError):
            return self._name_file.read_text("utf-8", "replace")
        return ""

    @property
    def is_finished(self) -> bool:
        return (self.folder / FILE_NAME).exists()

    @property
    def last_used(self) -> float:
        return max(_stat(self._name_file, "st_mtime"), _stat(self.folder, "st_mtime"))

    @property
    def files(self) -> dict[Hashable, int]:
        """The size of each file, under a key that its hard links in other entries share."""
        found: dict[Hashable, int] = {}
        for path in self.folder.glob("*"):
            with contextlib.suppress(OSError):
                status = path.stat()
                found[(status.st_dev, status.st_ino) if status.st_ino else path] = status.st_size
        return found

    @property
    def size(self) -> int:
        return sum(self.files.values())

    def lock(self, *, wait: bool = True) -> contextlib.AbstractContextManager[object]:
        """Held while the entry is built or removed. The system releases it if its holder dies."""
        import filelock

        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
            (self.root / "locks" / self.key).open("ab").close()
        except OSError as error:
            cause = f"cannot write to the cache in {self.root} ({error.strerror})"
            raise type(error)(f"{cause}; set TEXTFEED_HOME to another folder") from None
        return filelock.FileLock(self.root / "locks" / self.key, timeout=-1 if wait else 0)

    def remove(self) -> bool:
        """False if a process is building or reading it."""
        try:
            with self.lock(wait=False):
                with without_readers(self.folder):
                    (self.folder / FILE_NAME).unlink(missing_ok=True)
                with contextlib.suppress(FileNotFoundError):  # Another process has pruned it.
                    shutil.rmtree(self.folder)
        except (TimeoutError, BlockingIOError, PermissionError):
            return False
        self._name_file.unlink(missing_ok=True)
        return True

    def _latest_file(self, name: str, recipe: dict[str, Any]) -> Path:
        """Holds the recipe last used for the same steps on a source of this name."""
        return self.root / "latest" / digest_json([name, sorted(recipe)])

    def note_use(self, name: str, recipe: dict[str, Any]) -> None:
        """Record the name and recipe. Also tidy up after a build that was killed once it had its manifest."""
        if self.is_finished and any(self.folder.glob(f"*{RECEIPT}")):
            with contextlib.suppress(OSError, TextfeedError), self.lock(wait=False):
                path = self.folder / FILE_NAME
                tidy(self.folder, Manifest.parse(path.read_bytes(), path))
        with contextlib.suppress(OSError):  # A read-only cache still serves hits.
            write_note(self._name_file, name.encode(errors="replace"))
            write_note(self._latest_file(name, recipe), json.dumps(recipe).encode())

    def explain_miss(self, name: str, recipe: dict[str, Any]) -> list[str]:
        if self.folder.exists():
            return ["an earlier build was interrupted or damaged"]
        try:
            before = json.loads(self._latest_file(name, recipe).read_bytes())
        except (OSError, ValueError):
            return ["it was not built before"]
        return differences(before, json.loads(json.dumps(recipe))) or ["it was removed from the cache"]


def _stat(path: Path, field: str) -> float:
    with contextlib.suppress(OSError):
        return float(getattr(path.stat(), field))
    return 0

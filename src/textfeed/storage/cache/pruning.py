"""Chooses the entries to remove from the cache, and removes old bookkeeping files (notes)."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from textfeed.storage.cache.downloads import Download
from textfeed.storage.cache.entries import Cache, Entry
from textfeed.storage.cache.part_notes import PARTS, entries_in

Prunable = Entry | Download
DAY = 86_400
# A lock or name without an entry is kept this long, since a build takes its lock before it has a folder.
_ORPHAN_SECONDS = DAY
# Digests, latest recipes and converted tokenizers only save time or explain a miss, so they may always go.
_NOTE_SECONDS = 30 * DAY


class Usage:
    """The room that entries take. A file that several of them share counts once."""

    def __init__(self, entries: Iterable[Prunable]) -> None:
        self._files = {entry: entry.files for entry in entries}
        self._holders = Counter(file for files in self._files.values() for file in files)
        self.total = sum(
            {file: size for files in self._files.values() for file, size in files.items()}.values()
        )

    def size_of(self, entry: Prunable) -> int:
        return sum(self._files[entry].values())

    def shared_by(self, entry: Prunable) -> int:
        """The part of its size that other entries have too."""
        return sum(size for file, size in self._files[entry].items() if self._holders[file] > 1)

    def drop(self, entry: Prunable) -> None:
        self.total -= self.size_of(entry) - self.shared_by(entry)
        self._holders.subtract(self._files.pop(entry).keys())


def prune_entries(
    entries: list[Prunable],
    remove: Callable[[Prunable], bool],
    usage: Usage,
    *,
    older_than: float = math.inf,
    max_size: float = math.inf,
) -> None:
    """Remove unfinished and old entries, and the least recently used ones until the rest fit in `max_size`.

    `remove` returns False for an entry that has to stay. `usage` is kept up to date.
    """
    now = time.time()
    for entry in sorted(entries, key=lambda entry: (entry.is_finished, entry.last_used)):
        is_unwanted = not entry.is_finished or now - entry.last_used > older_than or usage.total > max_size
        if is_unwanted and remove(entry):
            usage.drop(entry)


def tidy_notes(cache: Cache, *, everything: bool = False) -> None:
    for note in _older(
        cache, ("digests", "latest", "tokenizers"), -math.inf if everything else _NOTE_SECONDS
    ):
        with contextlib.suppress(OSError):
            note.unlink()
    for note in _older(cache, (PARTS,), -math.inf):
        if not any(Entry(cache.root, key).folder.exists() for key in entries_in(note)):
            with contextlib.suppress(OSError):
                note.unlink()
    # Listed first, since taking a lock renews its time.
    for note in list(_older(cache, ("names", "locks"), _ORPHAN_SECONDS)):
        entry = Entry(cache.root, note.name)
        if not entry.folder.exists():
            with contextlib.suppress(OSError), entry.lock(wait=False):
                note.unlink()


def _older(cache: Cache, folders: tuple[str, ...], seconds: float) -> Iterator[Path]:
    now = time.time()
    for folder in folders:
        # TEXTFEED_HOME may hold a user's own files, so only what is named by a digest is touched.
        for note in sorted((cache.root / folder).glob("[0-9a-f]" * 32)):
            with contextlib.suppress(FileNotFoundError):
                if now - note.stat().st_mtime > seconds:
                    yield note

"""Finds the entries that have done the same work on some of the same parts.

A note `parts/KEY` lists the latest entries that have the part KEY. An entry is noted only under its few
lowest keys. Keys are digests, so those are a fair sample, which two similar sources nearly always share.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from textfeed._base.files import Place, write_note
from textfeed._base.identity.differences import DIGEST
from textfeed._base.threads import side_by_side
from textfeed.errors import TransferError

PARTS = "parts"
_SAMPLE = 8
_ENTRIES_IN_NOTE = 4


def entries_in(note: Place) -> list[str]:
    with contextlib.suppress(OSError, TransferError):
        return list(filter(DIGEST.fullmatch, note.read_bytes().decode("latin-1").split()))
    return []


class PartNotes:
    """The notes of one build's parts, as they were when it began."""

    def __init__(self, root: Place, keys: Iterable[str]) -> None:
        self._notes = [root / PARTS / key for key in sorted(set(keys))[:_SAMPLE]]
        self._at_once = 1 if isinstance(root, Path) else _SAMPLE
        self._listed = side_by_side(entries_in, self._notes, self._at_once)

    def entries(self) -> list[str]:
        """The keys of entries with some of the parts: the latest of each note first. They may be gone."""
        ranked = [(rank, key) for listed in self._listed for rank, key in enumerate(listed)]
        return list(dict.fromkeys(key for _, key in sorted(ranked, key=lambda each: each[0])))

    def add(self, entry: str) -> None:
        def write(at: int) -> None:
            note, listed = self._notes[at], list(dict.fromkeys([entry, *self._listed[at]]))
            content = "\n".join(listed[:_ENTRIES_IN_NOTE]).encode()
            with contextlib.suppress(
                OSError, TransferError
            ):  # Without a note, a later build only takes longer.
                write_note(note, content) if isinstance(note, Path) else note.write_bytes(content)

        side_by_side(write, range(len(self._notes)), self._at_once)

"""How the user learns that a title above a table's header was skipped. `formats.csv` detects titles."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from textfeed._base.overwriting import inputs_of
from textfeed.errors import count_of, show
from textfeed.reading.source import Source

_KEPT_CHARACTERS = 200
_WARNINGS = 5


class TitleWarning(UserWarning):
    """Lines above a table's header were skipped, and `skip_lines=` had not asked for that."""


class Title(NamedTuple):
    """A file's first `lines` stand above its header. `text` is the beginning of them."""

    file: str
    lines: int
    text: str

    @classmethod
    def of(cls, file: str, above: bytes) -> "Title":
        text = above.decode(errors="replace").strip()
        return cls(file, above.count(b"\n"), text[:_KEPT_CHARACTERS])

    @property
    def cause(self) -> str:
        lines = count_of(self.lines, "line")
        return f"{self.file}: skipped {lines} above the header as a title, {show(self.text)}"

    @property
    def advice(self) -> str:
        return f"Pass skip_lines={self.lines} to confirm that, or 0 if there is none"

    def __str__(self) -> str:
        return f"{self.cause}. {self.advice}"


class Titles:
    """The titles `found` in the latest pass over a source. Each gives one warning, if it `warns`."""

    def __init__(self, *, warns: bool = True) -> None:
        self._warns = warns
        self.found: list[Title] = []
        self._warned: set[Title] = set()

    def add(self, title: Title) -> None:
        self.found.append(title)
        if self._warns:
            self.warn([title])

    def warn(self, titles: Iterable[Title]) -> None:
        for title in titles:
            if title not in self._warned and len(self._warned) <= _WARNINGS:
                more = "The titles of more files are skipped too; a dataset's report.titles lists them all"
                warnings.warn(
                    str(title) if len(self._warned) < _WARNINGS else more, TitleWarning, stacklevel=2
                )
                self._warned.add(title)


def titles_of(source: object) -> Titles:
    """Empty unless the source reads CSV or TSV files."""
    return getattr(source, "titles", None) or Titles()


def tell_stored(source: Source, stored: Sequence[Title]) -> tuple[Title, ...]:
    """Warns of the titles that a cached build skipped, under the files' present names."""
    if not stored or (titles := titles_of(source)).found == list(stored):
        return tuple(stored)
    names = {PurePath(str(path)).name for listing in inputs_of(source) for path in listing()}
    renamed = tuple(
        each._replace(file=source.name) if names.isdisjoint(PurePath(each.file).parts) else each
        for each in stored
    )
    titles.warn(renamed)
    return renamed

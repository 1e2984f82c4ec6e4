"""What a format's reader must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from textfeed.reading.files.inputs import Files
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.options import Options
from textfeed.reading.source import Chunk


class Reader(ABC):
    """Subclass `TableReader` or `TextReader`, which do the work that formats have in common."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def survey(self, files: Files) -> None:  # noqa: B027 - most formats need none
        """Settle what one file's rows take from other files. After that, `chunks` may get any of them."""

    def recipe(self) -> dict[str, Any]:
        """As JSON, whatever decides the rows apart from the options and the files given to `chunks`."""
        return {}

    def sections(self, entry: FoundFile, size: int) -> list[tuple["Reader", int]]:
        """Readers for consecutive sections of a large file, with their shares of its `size`; or none."""
        return []

    def cuts_into_ranges(self, entry: FoundFile) -> bool:
        """Whether the file's chunks only say where their bytes are, and `load` reads them."""
        return False

    @abstractmethod
    def chunks(self, files: Files, chunk_bytes: int) -> Iterator[Chunk]:
        """At least one chunk. Their sizes add up to `files.size`."""

"""What a format's reader must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from textfeed.reading.files.inputs import Files
from textfeed.reading.options import Options
from textfeed.reading.source import Chunk


class Reader(ABC):
    """Subclass `TableReader` or `TextReader`, which do the work that formats have in common."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def chunks(self, files: Files, chunk_bytes: int) -> Iterator[Chunk]:
        """At least one chunk. Their sizes add up to `files.size`."""

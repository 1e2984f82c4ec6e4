"""Files of one format as a source."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from textfeed._base.overwriting import Listing, note_inputs
from textfeed.reading.files.inputs import Files
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.formats.reader import Reader
from textfeed.reading.formats.registry import reader_for
from textfeed.reading.limits import LARGEST_CHUNK_BYTES
from textfeed.reading.options import Options
from textfeed.reading.source import Chunk


class FileSource(Files):
    """A `reader` replaces the format's own. `settings` then stands for it in the cache key."""

    def __init__(
        self,
        entries: Sequence[FoundFile],
        options: Options,
        reader: Reader | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(entries, options)
        self._reader, self._settings = reader, dict(settings or {})
        note_inputs(*self.input_files)

    @property
    def input_files(self) -> list[Listing]:
        return [self.paths]

    def recipe(self) -> dict[str, Any]:
        return self._options.recipe(self.digest()) | self._settings

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        self.titles.found = []
        reader = self._reader or reader_for(self._options)
        return reader.chunks(self, min(chunk_bytes, LARGEST_CHUNK_BYTES))

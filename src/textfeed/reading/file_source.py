"""Files of one format as a source. A format's code is imported only when rows are wanted."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from textfeed._base.overwriting import Listing, note_inputs
from textfeed.reading.files.entries import Location
from textfeed.reading.files.inputs import Files
from textfeed.reading.limits import LARGEST_CHUNK_BYTES
from textfeed.reading.options import Options
from textfeed.reading.source import Chunk
from textfeed.reading.titles import Titles

if TYPE_CHECKING:
    from textfeed.reading.formats.text.parsing import TextFormat


class FileSource:
    def __init__(self, files: Files, options: Options) -> None:
        self._files, self._options = files, options
        self._is_digested = False
        self._surveyed: tuple[str | None, Any] = (None, None)  # TFRecord's types, under their files' digest.
        self.titles = Titles()
        note_inputs(*self.input_files)

    @property
    def name(self) -> str:
        return self._files.name

    @property
    def size(self) -> int:
        return self._files.size

    @property
    def locations(self) -> list[Location]:
        return self._files.locations

    @property
    def input_files(self) -> list[Listing]:
        return [listing_of(self._files)]

    def recipe(self) -> dict[str, Any]:
        self._is_digested = True
        return self._options.recipe(self._files.digest())

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        chunk_bytes = min(chunk_bytes, LARGEST_CHUNK_BYTES)
        if self._options.format == "tfrecord":
            from textfeed.reading.formats.tfrecord.reader import cut_records, survey_records
            from textfeed.reading.tables.slices import chunks_of

            digest = self._files.digest() if self._is_digested else None  # A first one would cost a pass.
            if digest is None or digest != self._surveyed[0]:
                self._surveyed = digest, survey_records(self._files)
            slices = cut_records(self._files, self._surveyed[1], self._options, chunk_bytes)
            return chunks_of(slices, chunk_bytes, self.size)
        if self._options.format in ("parquet", "arrow"):
            from textfeed.reading.formats.arrow.reader import cut_columnar
            from textfeed.reading.tables.slices import chunks_of

            return chunks_of(cut_columnar(self._files, self._options, chunk_bytes), chunk_bytes, self.size)

        from textfeed.reading.formats.text.parsing import TextChunk
        from textfeed.reading.tables.grouping import group

        format: TextFormat
        if self._options.format in ("csv", "tsv"):
            from textfeed.reading.formats.csv.reader import Delimited

            format, self.titles.found = Delimited(self._options), []
            pieces = format.cut(self._files, chunk_bytes, self.titles.add)
        else:
            format = _text_format(self._options)
            pieces = format.cut(self._files, chunk_bytes)
        groups = group(pieces, chunk_bytes, self.size)
        return (TextChunk(format, pieces, size) for pieces, size in groups)


def listing_of(files: Files) -> Listing:
    return lambda: (each if isinstance(each, str) else each.name for each in files.locations)


def _text_format(options: Options) -> "TextFormat":
    if options.format in ("json", "jsonl"):
        from textfeed.reading.formats.json.reader import Json

        return Json(options)
    if options.format in ("conll", "conllu"):
        from textfeed.reading.formats.conll import Conll

        return Conll(options)
    from textfeed.reading.formats.plain_text import PlainText

    return PlainText(options)

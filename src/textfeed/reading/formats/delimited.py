"""CSV and TSV as a `TextReader`."""

from collections.abc import Iterator

from textfeed.reading.files.inputs import Files
from textfeed.reading.formats.csv.reader import Delimited
from textfeed.reading.formats.text.parsing import TextReader
from textfeed.reading.formats.text.pieces import Piece


class Csv(Delimited, TextReader):  # type: ignore[misc, unused-ignore]
    def cut(self, files: Files, chunk_bytes: int) -> Iterator[Piece]:  # type: ignore[override, unused-ignore]
        return super().cut(files, chunk_bytes, files.titles.add)

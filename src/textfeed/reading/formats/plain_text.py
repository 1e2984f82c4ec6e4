"""Plain text: a row for each line, paragraph or file."""

from collections.abc import Iterator

import pyarrow as pa

from textfeed._base.kernels import I32
from textfeed.reading.files.inputs import Input
from textfeed.reading.formats.text.blocks import Block, find_lines, find_paragraphs, strings_at
from textfeed.reading.formats.text.extents import (
    Extent,
    after_blank_line,
    after_file,
    after_line,
    cut_anywhere,
)
from textfeed.reading.formats.text.parsing import Parsed, TextReader
from textfeed.reading.options import FileLabel, Options
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.joining import select_columns
from textfeed.reading.tables.values import column_from_values

_BORDERS = {"line": after_line, "paragraph": after_blank_line, "file": after_file}


class PlainText(TextReader):
    """An extent's context is its file's label."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._unit = options.unit or "line"
        # The gap also gives an empty file an offset of its own, so that errors can name it.
        self.gap = b"" if self._unit == "line" else b"\n"

    def cut_file(self, file: Input, chunk_bytes: int) -> Iterator[Extent]:
        return cut_anywhere(file, self.options, _BORDERS[self._unit], chunk_bytes, file.label)

    def find_records(self, block: Block, context: FileLabel | None) -> tuple[I32, I32]:
        if self._unit == "paragraph":
            return find_paragraphs(block)
        if self._unit == "file":
            return block.part_spans()
        lines = find_lines(block)
        return lines.without_blank() if self.options.skip_blank else (lines.starts, lines.ends)

    def parse(self, block: Block, context: FileLabel | None) -> Parsed:
        starts, ends = self.find_records(block, context)
        columns = {"text": strings_at(block, starts, ends, crlf_to_lf=self._unit != "line")}
        if context is not None:
            columns["label"] = pa.repeat(column_from_values([context], "label")[0], len(starts))
        return Parsed(select_columns(table_of(columns, len(starts)), self.options.columns), starts)

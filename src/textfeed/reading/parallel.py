"""Parallel files: line N of each file makes row N."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_json
from textfeed._base.overwriting import Listing, note_inputs
from textfeed.errors import DataError, count_of
from textfeed.reading.files.inputs import Files, Input
from textfeed.reading.formats.plain_text import PlainText
from textfeed.reading.formats.text.blocks import Block, find_lines, strings_at
from textfeed.reading.formats.text.parsing import parse_extents
from textfeed.reading.limits import LARGEST_CHUNK_BYTES
from textfeed.reading.options import Options
from textfeed.reading.source import Chunk
from textfeed.reading.tables.buffers import Flags, number_array, table_of
from textfeed.reading.tables.joining import select_columns
from textfeed.reading.tables.slices import Slice, chunks_of
from textfeed.reading.tables.values import column_from_values


class ParallelSource:
    def __init__(self, sides: Mapping[str, Files], options: Options) -> None:
        self._sides, self._options = sides, options
        note_inputs(*self.input_files)

    @property
    def input_files(self) -> list[Listing]:
        return [files.paths for files in self._sides.values()]

    @property
    def name(self) -> str:
        return " + ".join(files.name for files in self._sides.values())

    @property
    def size(self) -> int:
        return sum(files.size for files in self._sides.values())

    def recipe(self) -> dict[str, Any]:
        return self._options.recipe(
            digest_json([[name, files.digest()] for name, files in self._sides.items()])
        )

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return chunks_of(self._slices(min(chunk_bytes, LARGEST_CHUNK_BYTES)), chunk_bytes, self.size)

    def _slices(self, chunk_bytes: int) -> Iterator[Slice]:
        for files in zip_longest(*self._sides.values()):
            if None in files:
                alone = next(file.name for file in files if file)
                raise DataError(f"{alone} has no partner: every column needs the same number of files")
            side_bytes = max(1, chunk_bytes // len(files))
            yield from self._align([_Side(file, self._options, side_bytes) for file in files])

    def _align(self, sides: list["_Side"]) -> Iterator[Slice]:
        place = f"{' and '.join(side.name for side in sides)}, line"
        line = 1
        while (count := min(side.ready() for side in sides)) or line == 1:
            texts, blanks = zip(*(side.take(count) for side in sides), strict=True)
            table = table_of(dict(zip(self._sides, texts, strict=True)), count)
            is_row = ~np.logical_and.reduce(blanks)
            if not is_row.all():
                table = table.filter(number_array(is_row))
            share = sum(side.take_share() for side in sides)
            table, faults = (
                _escape_undecodable(table, self._options) if self._options.skip_bad_rows else (table, {})
            )
            selected = select_columns(table, self._options.columns)
            yield Slice(selected, place, line + np.flatnonzero(is_row), table.nbytes, share, faults)
            if not count:
                break
            line += count
        rests = [side.take_rest() for side in sides]
        if not all(is_blank for _, is_blank in rests):
            counts = (count_of(line - 1 + count, "line") for count, _ in rests)
            lengths = ", ".join(f"{side.name} has {count}" for side, count in zip(sides, counts, strict=True))
            raise DataError(f"parallel files must be equally long, but {lengths}")


class _Side:
    """The lines of one file that have been read and not yet paired."""

    def __init__(self, file: Input, options: Options, extent_bytes: int) -> None:
        self.name = file.name
        self._reader = PlainText(options)
        self._extents = self._reader.cut_file(file, extent_bytes)
        self._texts, self._blank = pa.nulls(0, pa.string()), np.zeros(0, bool)
        self._share = 0

    def ready(self) -> int:
        """How many lines can be taken, reading more if none can. 0 at the end of the file."""
        while not len(self._texts) and (extent := next(self._extents, None)):
            checks = not self._reader.options.skip_bad_rows
            self._texts, self._blank = parse_extents(self._reader, [extent], _lines_of, checks_text=checks)
            self._share += extent.share
        return len(self._texts)

    def take(self, count: int) -> tuple[pa.Array, Flags]:
        taken = pa.concat_arrays([self._texts[:count]]), self._blank[:count]
        self._texts, self._blank = self._texts[count:], self._blank[count:]
        return taken

    def take_share(self) -> int:
        share, self._share = self._share, 0
        return share

    def take_rest(self) -> tuple[int, bool]:
        """How many lines are left, and whether all are blank."""
        total, is_blank = 0, True
        while count := self.ready():
            _, blank = self.take(count)
            total, is_blank = total + count, is_blank and bool(blank.all())
        return total, is_blank


def _escape_undecodable(table: pa.Table, options: Options) -> tuple[pa.Table, dict[int, str]]:
    """The table with undecodable bytes escaped, and the error for each row that had any."""
    faults: dict[int, str] = {}
    for number, name in enumerate(table.column_names):
        try:
            table[name].validate(full=True)
        except pa.ArrowInvalid:
            lines = table[name].cast(pa.binary()).to_pylist()
            texts = [line.decode(errors="backslashreplace") for line in lines]
            cause = f"column {name!r}: the line is not valid {options.encoding or 'UTF-8'}"
            faults = {row: cause for row, line in enumerate(lines) if texts[row].encode() != line} | faults
            table = table.set_column(number, name, column_from_values(texts, name))
    return table, faults


def _lines_of(block: Block, context: object) -> tuple[pa.Array, Flags]:
    starts, ends, blank = find_lines(block)
    return strings_at(block, starts, ends), blank

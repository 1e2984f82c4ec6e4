"""fastText's labelled lines. A word that begins with `__label__` is a label, and the rest is the text."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_equal,
    copy_bytes,
    load_i64,
    load_u8,
    trailing_zeros,
)
from textfeed.reading.faults import Fault
from textfeed.reading.files.compression import count_byte
from textfeed.reading.files.inputs import Files
from textfeed.reading.formats.text.blocks import Block, block_of, find_lines, strings_at
from textfeed.reading.formats.text.extents import ExtentReader
from textfeed.reading.formats.text.parsing import Parsed, TextReader
from textfeed.reading.tables.buffers import list_array, string_array, table_of
from textfeed.reading.tables.columns import match_column

_PREFIX = b"__label__"
_PREFIX_BYTES, _PREFIX_START = len(_PREFIX), int.from_bytes(_PREFIX[:8], "little")
_TAB, _CR, _SPACE, _UNDERSCORE = b"\t\r _"
_NO_BREAK_SPACE, _IDEOGRAPHIC_SPACE = (int.from_bytes(each.encode(), "little") for each in "\u00a0\u3000")
_SURVEY_BYTES = 1 << 20
_COLUMNS = ("text", "label", "labels")


class _Lines(NamedTuple):
    starts: I32
    texts: pa.Array
    first_labels: I32  # For each line, and one more for the end of the last.
    label_starts: I32  # After the prefix.
    label_ends: I32


class FastText(TextReader):
    """`labels` is always a list. `label` is one too if an early line has several, and else a string."""

    _has_several = False

    def survey(self, files: Files) -> None:
        for file in itertools.islice(files, 1):
            with ExtentReader(file, self.options) as cursor:
                lines = _split(block_of(cursor.peek(_SURVEY_BYTES)))
            self._has_several = bool((np.diff(lines.first_labels) > 1).any())

    def recipe(self) -> dict[str, Any]:
        return {"several labels": self._has_several}

    def parse(self, block: Block, context: None) -> Parsed:
        lines, columns = _split(block), {}
        for name, asked in (self.options.columns or {"text": "text", "label": "label"}).items():
            if (found := match_column(asked, _COLUMNS)) == "text":
                columns[name] = lines.texts
                continue
            labels = strings_at(block, lines.label_starts, lines.label_ends)
            is_list = found == "labels" or self._has_several
            columns[name] = list_array(lines.first_labels, labels) if is_list else _one_each(lines, labels)
        return Parsed(table_of(columns, len(lines.starts)), lines.starts)


def _one_each(lines: _Lines, labels: pa.Array) -> pa.Array:
    """Null for a line without a label."""
    counts = np.diff(lines.first_labels)
    if (counts > 1).any():
        cause = "this line has several labels, but the first lines have one each; to read them all as lists"
        raise Fault(lines.starts[(counts > 1).argmax()], f"{cause}, pass columns=['text', 'labels']")
    _, offsets, data = labels.buffers()
    return string_array(np.frombuffer(offsets, np.int32)[lines.first_labels], data, counts > 0)


def _split(block: Block) -> _Lines:
    starts, ends = find_lines(block).without_blank()
    count, most = len(starts), count_byte(block.data, _UNDERSCORE) // _PREFIX.count(b"_")
    text, offsets = scratch(block.size, np.uint8), scratch(count + 1, np.int32)
    firsts, spans = scratch(count + 1, np.int32), (scratch(most, np.int32), scratch(most, np.int32))
    found = _take_labels_out(block.data, starts, ends, count, text, offsets, firsts, *spans)
    texts = string_array(offsets, text[: offsets[-1]])
    return _Lines(starts, texts, firsts, spans[0][:found], spans[1][:found])


@helper
def _is_space(byte: int) -> bool:
    return (byte == _SPACE) | ((byte >= _TAB) & (byte <= _CR))


@helper
def _wide_space(at: int) -> int:
    """The length of the no-break or ideographic space at an address, or 0."""
    first_bytes = load_i64(at)
    return 2 * (first_bytes & 0xFFFF == _NO_BREAK_SPACE) + 3 * (first_bytes & 0xFFFFFF == _IDEOGRAPHIC_SPACE)


@kernel
def _take_labels_out(
    data: U8,
    starts: I32,
    ends: I32,
    count: int,
    text: U8,
    offsets: I32,
    first_labels: I32,
    label_starts: I32,
    label_ends: I32,
) -> int:
    """Copies each line without its labels, the spaces after them, and those at its ends. Counts labels."""
    base, out = address_of(data), address_of(text)
    size = labels = offsets[0] = first_labels[0] = 0
    for line in range(count):
        at, end = starts[line] + 0, ends[line] + 0
        while at < end:
            while at < end and _is_space(load_u8(base + at)):
                at += 1
            first = at
            while at < end and not (
                load_i64(base + at) == _PREFIX_START
                and load_u8(base + at + 8) == _UNDERSCORE
                and (at == first or _is_space(load_u8(base + at - 1)))
            ):
                at = min(end, at + 1 + trailing_zeros(bytes_equal(base + at + 1, _UNDERSCORE)))
            copy_bytes(out + size, base + first, at - first)
            size += at - first
            if at < end:
                label_starts[labels] = at = at + _PREFIX_BYTES
                # A line feed ends every block.
                while not _is_space(load_u8(base + at)) and not _wide_space(base + at):
                    at += 1
                label_ends[labels] = at
                at += _wide_space(base + at)
                labels += 1
        while size > offsets[line] and _is_space(text[size - 1]):
            size -= 1
        offsets[line + 1], first_labels[line + 1] = size, labels
    return labels

"""Groups a chunk's conversations by shape, without a Python object for each.

The core of a message's text is that text without the white space at its ends. Two rows have the same shape
if they differ only in their cores, and have empty ones in the same places.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import is_json
from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, trailing_zeros
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_numpy
from textfeed.encoding.chat.json_strings import take_strings
from textfeed.encoding.chat.messages import REASONING_KEYS
from textfeed.encoding.strings.hash_table import StringTable

TEXT_KEYS = ("content", "value", *REASONING_KEYS)


class Shapes:
    """`of_rows` numbers the shapes as they first occur. `columns` has the conversations, then other cells."""

    def __init__(self, columns: Sequence[pa.Array]) -> None:
        conversations, *beside = columns
        self.first_messages, messages = split_lists(conversations)
        texts, others = _texts_of(messages)
        self._count, self._keys = len(messages), list(texts)
        # For each key and each message: the white space before its core, the core, and that after it.
        self.pieces = _cut_at_cores(Ragged.concat([Ragged.of_bytes([]), *texts.values()]))
        starts = np.arange(0, len(self.pieces), 3)
        edges = [StringTable().add(self.pieces.take(starts + side)) for side in (0, 2)]
        of_texts = _combined([*edges, self.pieces.lengths[1::3] > 0]).reshape(len(texts), len(messages))
        of_lists = _of_lists(self.first_messages, _combined([others, *of_texts]))
        self.of_rows = _combined([_with_nulls(conversations, of_lists), *map(_numbers, beside)])

    def core(self, message: int, key: str) -> int:
        """The place in `pieces` of a core of the first row. For each earlier message, add 3."""
        return 3 * (self._keys.index(key) * self._count + message) + 1

    def rows_holding(self, needle: str) -> NDArray[np.bool_]:
        """Whether any of each row's texts holds this string."""
        sought, pieces = np.frombuffer(needle.encode(errors="surrogatepass"), np.uint8), self.pieces
        places = scratch(len(pieces), np.int64)
        count = _find(pieces.offsets, pieces.values, len(pieces), sought, len(sought), places)
        cores = places[:count][places[:count] % 3 == 1] // 3
        holds = np.zeros(len(self.of_rows), bool)
        holds[np.searchsorted(self.first_messages, cores % max(self._count, 1), "right") - 1] = True
        return holds


def _texts_of(messages: pa.Array) -> tuple[dict[str, Ragged], I32]:
    """The messages' texts under each key that has any, and a number for all else in each message."""
    texts = {}
    if is_json(messages.type) and is_string(messages.storage.type):
        rest = Ragged.of_strings(messages.storage)
        for key in TEXT_KEYS:
            if key == "content" or key.encode() in rest.values.tobytes():
                rest, texts[key] = take_strings(rest, key)
        others = StringTable().add(rest)
    elif pa.types.is_struct(messages.type):
        numbers = [np.zeros(len(messages), np.int32)]
        for key, field in zip(messages.type.names, messages.flatten(), strict=True):
            if key in TEXT_KEYS and is_string(field.type):
                texts[key] = Ragged.of_strings(field)
            numbers.append(_with_nulls(field, numbers[0]) if key in texts else _numbers(field))
        others = _combined(numbers)
    else:
        others = _numbers(messages)
    return texts, _with_nulls(messages, others)


def _numbers(cells: pa.Array) -> I32:
    """Cells with equal numbers are equal."""
    cells = cells.storage if is_json(cells.type) else cells
    kind = cells.type
    if cells.null_count == len(cells):
        return np.zeros(len(cells), np.int32)
    if is_string(kind):
        numbers = StringTable().add(Ragged.of_strings(cells))
    elif is_list(kind):
        offsets, items = split_lists(cells)
        numbers = _of_lists(offsets, _numbers(items))
    elif pa.types.is_struct(kind) and kind.num_fields:
        numbers = _combined(list(map(_numbers, cells.flatten())))
    elif pa.types.is_primitive(kind) or pa.types.is_dictionary(kind):
        numbers = to_numpy(cells.dictionary_encode(null_encoding="encode").indices).astype(np.int32)
    else:
        numbers = np.arange(len(cells), dtype=np.int32)
    return _with_nulls(cells, numbers)


def _with_nulls(cells: pa.Array, numbers: I32) -> I32:
    if not cells.null_count:
        return numbers
    return np.where(to_numpy(cells.is_null().cast(pa.uint8())), -1, numbers).astype(np.int32)


def _of_lists(offsets: I64, numbers: I32) -> I32:
    return StringTable().add(Ragged(4 * offsets, np.ascontiguousarray(numbers).view(np.uint8)))


def _combined(columns: Sequence[NDArray[np.generic]]) -> I32:
    table = np.stack(columns, axis=1, dtype=np.int32)
    return _of_lists(np.arange(len(table) + 1) * len(columns), table.reshape(-1))


@functools.cache
def _white_space() -> U8:
    """By code point, as Python's `strip` has it. None lies above U+3000."""
    return np.array([chr(code).isspace() for code in range(0x3001)], np.uint8)


def _cut_at_cores(texts: Ragged) -> Ragged:
    bounds, is_space = scratch(3 * len(texts) + 1, np.int64), _white_space()
    _find_cores(texts.offsets, texts.values, len(texts), is_space, len(is_space), bounds)
    return Ragged(bounds, texts.values)


@helper
def _space_size(text: U8, at: int, end: int, is_space: U8, codes: int) -> int:
    """The size in bytes of the white space character at `at`, or 0."""
    code, size = text[at] + 0, 1
    if code >> 5 == 6 and at + 1 < end:
        code, size = (code & 31) << 6 | text[at + 1] & 63, 2
    elif code >> 4 == 14 and at + 2 < end:
        code, size = (code & 15) << 12 | (text[at + 1] & 63) << 6 | text[at + 2] & 63, 3
    elif code >= 128:
        return 0
    return size if code < codes and is_space[code] else 0


@kernel
def _find_cores(offsets: I64, text: U8, count: int, is_space: U8, codes: int, bounds: I64) -> int:
    for row in range(count):
        start, end = offsets[row], offsets[row + 1]
        size = 1
        while start < end and size:
            size = _space_size(text, start, end, is_space, codes)
            start += size
        while start < end:
            last = end - 1
            while last > start and text[last] >> 6 == 2:
                last -= 1
            if not _space_size(text, last, end, is_space, codes):
                break
            end = last
        bounds[3 * row], bounds[3 * row + 1], bounds[3 * row + 2] = offsets[row], start, end
    bounds[3 * count] = offsets[count]
    return 0


@kernel
def _find(offsets: I64, text: U8, count: int, needle: U8, size: int, found: I64) -> int:
    """Writes the rows that hold the needle, which is not empty, and returns their number."""
    total = row = at = 0
    while at + size <= offsets[count]:
        if at + 64 <= offsets[count] and text[at] != needle[0]:
            at += trailing_zeros(bytes_equal(address_of(text) + at, needle[0]))
            continue
        matched = 0
        while matched < size and text[at + matched] == needle[matched]:
            matched += 1
        while matched == size and offsets[row + 1] <= at:
            row += 1
        if matched == size and at + size <= offsets[row + 1]:
            found[total], total, at = row, total + 1, offsets[row + 1]
        else:
            at += 1
    return total

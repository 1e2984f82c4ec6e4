"""Groups a chunk's conversations by shape, without a Python object for each.

A message's text is cut at the tags that the template names, such as `</think>`. What remains of each stretch
without the white space at its ends is a core. A tool's schema and a call's arguments are one core each. Two
rows have the same shape if they differ only in their cores, and have empty ones in the same places.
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
from textfeed._base.ragged import Ragged, is_list, is_string, offsets_from, split_lists, to_numpy
from textfeed.encoding.chat.json_strings import Taken, take_values
from textfeed.encoding.chat.mask import row_sums
from textfeed.encoding.chat.messages import REASONING_KEYS
from textfeed.encoding.strings.hash_table import StringTable

# The keys of a message, a part or a call whose strings differ from row to row.
TEXT_KEYS = ("content", "value", *REASONING_KEYS, "text", "name", "id", "tool_call_id")
_ANGLE, _BRACKET = b"<["


class Shapes:
    """`of_rows` numbers the shapes as they first occur. `columns` are the fields of a `Row`.

    `pieces` has three for each core: the tag and white space before it, itself, and the white space after it.
    `cores` has for each row the places there of its cores that are not empty, in their order.
    """

    def __init__(self, columns: Sequence[pa.Array], tags: Sequence[str]) -> None:
        of_messages, said = _taken(columns[0], TEXT_KEYS, "arguments")
        of_tools, tools = _taken(columns[1], (), "function")
        count, are_whole = len(columns[0]), np.concatenate([said.are_whole, tools.are_whole])
        texts = Ragged.concat([said.values, tools.values]) if len(tools.values) else said.values
        self.pieces, first_cores = _cut(texts, are_whole, tags)
        self.are_whole = np.repeat(are_whole, 3 * np.diff(first_cores)).view(bool)  # For each piece.
        starts, is_filled = np.arange(0, len(self.pieces), 3), self.pieces.lengths[1::3] > 0
        edges = [StringTable().add(self.pieces.take(starts + side)) for side in (0, 2)]
        of_texts = _of_lists(first_cores, _combined([*edges, is_filled]))
        firsts = np.concatenate([said.firsts, tools.firsts[1:] + len(said.values)])  # Of both columns' cells.
        of_cells = _of_lists(firsts, of_texts).reshape(2, count)
        self.of_rows = _combined([of_messages, of_tools, *of_cells, *map(_numbers, columns[2:])])
        cores = Ragged(offsets_from(is_filled)[first_cores[firsts]], starts[is_filled] + 1)
        self.cores = cores.take(np.arange(2 * count).reshape(2, count).T.ravel(), 2 * np.arange(count + 1))

    def rows_holding(self, needle: str) -> NDArray[np.bool_]:
        """Whether any of each row's cores holds this string. Schemas and arguments are not searched."""
        sought, pieces = np.frombuffer(needle.encode(errors="surrogatepass"), np.uint8), self.pieces
        places, holds = scratch(len(pieces), np.int64), np.zeros(len(pieces), bool)
        holds[places[: _find(pieces.offsets, pieces.values, len(pieces), sought, len(sought), places)]] = True
        return row_sums(self.cores.offsets, (holds & ~self.are_whole)[self.cores.values]) > 0


def _taken(cells: pa.Array, keys: Sequence[str], whole_key: str) -> tuple[I32, Taken]:
    """The cells' values under these keys, and a number for all else in each cell."""
    plain, count = cells.storage if is_json(cells.type) else cells, len(cells)
    if is_list(cells.type):
        offsets, items = split_lists(cells)
        numbers, taken = _taken(items, keys, whole_key)
        return _with_nulls(cells, _of_lists(offsets, numbers)), taken._replace(firsts=taken.firsts[offsets])
    if is_string(plain.type):
        rest, taken = take_values(Ragged.of_strings(plain), keys, whole_key)
        return _with_nulls(cells, StringTable().add(rest)), taken
    is_struct = pa.types.is_struct(cells.type)
    texts, columns = [], [np.zeros(count, np.int32) if is_struct else _numbers(cells)]
    for key, field in zip(cells.type.names, cells.flatten(), strict=True) if is_struct else ():
        if is_text := key in keys and is_string(field.type):
            texts.append(Ragged.of_strings(field))
        columns.append(_with_nulls(field, columns[0]) if is_text else _numbers(field))
    order = np.arange(len(texts) * count).reshape(len(texts), count).T.ravel()
    values = texts[0] if len(texts) == 1 else Ragged.concat([Ragged.of_bytes([]), *texts]).take(order)
    taken = Taken(values, len(texts) * np.arange(count + 1), np.zeros(len(values), np.uint8))
    return _with_nulls(cells, _combined(columns)), taken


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


def _cut(texts: Ragged, are_whole: U8, tags: Sequence[str]) -> tuple[Ragged, I64]:
    """The pieces, and where each text begins among the cores."""
    known, is_space = Ragged.of_strings(tags), _white_space()
    firsts, room = scratch(len(texts) + 1, np.int64), 2 * len(texts)
    while True:  # If the guess is too small, the kernel returns the true number.
        bounds = scratch(3 * room + 1, np.int64)
        count = _find_cores(
            texts.offsets, texts.values, len(texts), are_whole, known.offsets, known.values, len(known),
            is_space, len(is_space), firsts, bounds, room,
        )  # fmt: skip
        if count <= room:
            return Ragged(bounds[: 3 * count + 1], texts.values), firsts
        room = count


@helper
def _next_tag(text: U8, at: int, end: int, size: int, offsets: I64, tags: U8, count: int) -> tuple[int, int]:
    """Its start and its end. Both are `end` if there is none."""
    while at < end:
        if text[at] == _ANGLE or text[at] == _BRACKET:
            for tag in range(count):
                length, matched = offsets[tag + 1] - offsets[tag], 0
                while matched < length <= end - at and text[at + matched] == tags[offsets[tag] + matched]:
                    matched += 1
                if matched == length:
                    return at, at + length
        elif at + 64 <= size:
            address = address_of(text) + at
            at += trailing_zeros(bytes_equal(address, _ANGLE) | bytes_equal(address, _BRACKET)) - 1
        at += 1
    return end, end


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


@helper
def _core(text: U8, start: int, end: int, is_space: U8, codes: int) -> tuple[int, int]:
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
    return start, end


@kernel
def _find_cores(
    offsets: I64, text: U8, count: int, are_whole: U8, tag_offsets: I64, tags: U8, tag_count: int,
    is_space: U8, codes: int, firsts: I64, bounds: I64, room: int,
) -> int:  # fmt: skip
    """Returns the number of cores. Those past `room` are counted and not written."""
    total = firsts[0] = 0
    for row in range(count):
        lead, start, end, goes_on = offsets[row], offsets[row], offsets[row + 1], True
        while goes_on:
            first = end if are_whole[row] else start
            stop, after = _next_tag(text, first, end, offsets[count], tag_offsets, tags, tag_count)
            if total < room:
                bounds[3 * total] = lead
                bounds[3 * total + 1], bounds[3 * total + 2] = _core(text, start, stop, is_space, codes)
            total, lead, start, goes_on = total + 1, stop, after, stop < end
        firsts[row + 1] = total
    bounds[3 * min(total, room)] = offsets[count]
    return total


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

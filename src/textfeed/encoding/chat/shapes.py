"""Groups a chunk's conversations by shape, without a Python object for each.

A message's text is cut at the tags that the template names, such as `</think>`. What remains of each stretch
without the white space at its ends is a core. Two rows have the same shape if they differ only in their
cores, and have empty ones in the same places.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import is_json
from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, bytes_equal, trailing_zeros
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_numpy
from textfeed.encoding.chat.json_strings import take_strings
from textfeed.encoding.chat.messages import REASONING_KEYS
from textfeed.encoding.chat.observing import placeholder
from textfeed.encoding.chat.variants import text_of
from textfeed.encoding.strings.hash_table import StringTable

TEXT_KEYS = ("content", "value", *REASONING_KEYS)
_SLOT_KEYS = (*TEXT_KEYS, "text")  # The last is that of a content's only part.
# A slot is a core's number within its row. Each text of each message has this many.
SLOTS_OF_A_TEXT = 1 << 14
REMEMBERED_SHAPES = 2048
# In bytes of JSON. This bounds the memory of the remembered shapes, and keeps slots within their limits.
LONGEST_SHAPE = 16 << 10
_ANGLE, _BRACKET = b"<["


@functools.lru_cache(4)
def cutter_of(tags: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, tags)) or '(?!)'})")


def is_simple(message: Any, *, may_have_part: bool) -> bool:
    """Whether it has only texts and single values. Its content may be a list of one part with a text."""
    if not isinstance(message, dict):
        return False
    if may_have_part and _only_part(message):
        message = message | {"content": None}
    if any(isinstance(value, dict | list) and value for value in message.values()):
        return False
    return all(isinstance(message.get(key), str | None) for key in TEXT_KEYS)


def _only_part(message: dict[str, Any]) -> dict[str, Any] | None:
    match message.get("content"):
        case [dict() as part] if text_of(part) is not None:
            return part
    return None


def with_placeholders(message: dict[str, Any], number: int, tags: tuple[str, ...]) -> dict[str, Any]:
    """A simple message with the placeholder of each core's slot in place of that core."""

    def replaced(text: str, key: str) -> str:
        stretches = cutter_of(tags).split(text)
        first = (number * len(_SLOT_KEYS) + _SLOT_KEYS.index(key)) * SLOTS_OF_A_TEXT
        for at, stretch in enumerate(stretches[::2]):
            if core := stretch.strip():
                stretches[2 * at] = stretch.replace(core, placeholder(first + at), 1)
        return "".join(stretches)

    texts = {key: replaced(message[key], key) for key in TEXT_KEYS if isinstance(message.get(key), str)}
    if part := _only_part(message):
        return message | texts | {"content": [part | {"text": replaced(part["text"], "text")}]}
    return message | texts


class Shapes:
    """`of_rows` numbers the shapes as they first occur. `columns` has the conversations, then other cells."""

    def __init__(self, columns: Sequence[pa.Array], tags: Sequence[str]) -> None:
        conversations, *beside = columns
        self._first_messages, messages = split_lists(conversations)
        texts, others = _texts_of(messages)
        self.has_parts = "text" in texts
        self._count = count = len(messages)
        self._first_texts = np.array(
            [list(texts).index(key) * count if key in texts else 0 for key in _SLOT_KEYS]
        )
        # Three for each core: the tag and white space before it, itself, and the white space after it.
        self.pieces, self._first_cores = _cut(Ragged.concat([Ragged.of_bytes([]), *texts.values()]), tags)
        starts = np.arange(0, len(self.pieces), 3)
        edges = [StringTable().add(self.pieces.take(starts + side)) for side in (0, 2)]
        of_texts = _of_lists(self._first_cores, _combined([*edges, self.pieces.lengths[1::3] > 0]))
        of_messages = _combined([others, *of_texts.reshape(len(texts), count)])
        of_lists = _with_nulls(conversations, _of_lists(self._first_messages, of_messages))
        self.of_rows = _combined([of_lists, *map(_numbers, beside)])

    def cores(self, rows: I64, slots: I64) -> I64:
        """The place in `pieces` of each of these slots of these rows."""
        texts, within = np.divmod(slots, SLOTS_OF_A_TEXT)
        messages, keys = np.divmod(texts, len(_SLOT_KEYS))
        firsts = self._first_cores[self._first_texts[keys] + self._first_messages[rows] + messages]
        return np.asarray(3 * (firsts + within) + 1)

    def rows_holding(self, needle: str) -> NDArray[np.bool_]:
        """Whether any of each row's cores holds this string."""
        sought, pieces = np.frombuffer(needle.encode(errors="surrogatepass"), np.uint8), self.pieces
        places = scratch(len(pieces), np.int64)
        places = places[: _find(pieces.offsets, pieces.values, len(pieces), sought, len(sought), places)]
        texts = np.searchsorted(self._first_cores, places[places % 3 == 1] // 3, "right") - 1
        holds = np.zeros(len(self.of_rows), bool)
        holds[np.searchsorted(self._first_messages, texts % max(self._count, 1), "right") - 1] = True
        return holds


def _texts_of(messages: pa.Array) -> tuple[dict[str, Ragged], I32]:
    """The messages' texts under each key that has any, and a number for all else in each message."""
    texts = {}
    if is_json(messages.type) and is_string(messages.storage.type):
        rest = Ragged.of_strings(messages.storage)
        for key in _SLOT_KEYS:
            if key == "content" or key.encode() in rest.values.tobytes():
                rest, texts[key] = take_strings(rest, key, depth=3 if key == "text" else 1)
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


def _cut(texts: Ragged, tags: Sequence[str]) -> tuple[Ragged, I64]:
    """The pieces, and where each text begins among the cores."""
    known, is_space = Ragged.of_strings(tags), _white_space()
    firsts, room = scratch(len(texts) + 1, np.int64), 2 * len(texts)
    while True:  # If the guess is too small, the kernel returns the true number.
        bounds = scratch(3 * room + 1, np.int64)
        count = _find_cores(
            texts.offsets, texts.values, len(texts), known.offsets, known.values, len(known),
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
    offsets: I64, text: U8, count: int, tag_offsets: I64, tags: U8, tag_count: int,
    is_space: U8, codes: int, firsts: I64, bounds: I64, room: int,
) -> int:  # fmt: skip
    """Returns the number of cores. Those past `room` are counted and not written."""
    total = firsts[0] = 0
    for row in range(count):
        lead, start, end, goes_on = offsets[row], offsets[row], offsets[row + 1], True
        while goes_on:
            stop, after = _next_tag(text, start, end, offsets[count], tag_offsets, tags, tag_count)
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

"""Finds the texts in columns of any shape: strings, lists of words, conversations and other objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import holds_objects, python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, is_string, offsets_from, ranges, split_lists, to_numpy
from textfeed.cleaning.shingles import Words, words_of

# In a message, these say who speaks and what kind of part follows. Formats name them differently.
_NOT_SAID = {"role", "from", "type"}
_PART_BYTES = 1 << 20  # The words of so much text stay in the CPU's cache.


class Texts(NamedTuple):
    """Row `i` has the strings from `rows[i]` to `rows[i + 1]`."""

    strings: Ragged
    rows: I64
    # Whether a string is a word of a list that goes on in the next string. None if there are no such lists.
    continues: NDArray[np.bool_] | None = None

    def in_parts(self) -> Iterator[tuple[Words, I64]]:
        """The words of consecutive rows, and the offsets of each row's texts. A list of words is one text."""
        sizes = Ragged(self.strings.offsets[self.rows], self.strings.values)
        start = 0
        for part in sizes.parts(_PART_BYTES):
            rows, start = self.rows[start : start + len(part) + 1], start + len(part)
            words, texts = words_of(self.strings.slice(rows[0], rows[-1])), rows - rows[0]
            if self.continues is not None:
                borders = np.flatnonzero(np.append(True, ~self.continues[rows[0] : rows[-1]]))
                words, texts = words._replace(offsets=words.offsets[borders]), np.searchsorted(borders, texts)
            yield words, texts


def can_hold_text(kind: pa.DataType) -> bool:
    if is_list(kind):
        return can_hold_text(kind.value_type)
    return is_string(kind) or holds_objects(kind) or pa.types.is_union(kind) or pa.types.is_null(kind)


def is_valid(cells: pa.Array) -> NDArray[np.bool_]:
    if pa.types.is_null(cells.type):
        return np.zeros(len(cells), bool)
    bits = np.unpackbits(np.frombuffer(cells.buffers()[0], np.uint8), bitorder="little")
    return bits[cells.offset : cells.offset + len(cells)].view(bool)


def texts_in(columns: Sequence[pa.Array]) -> Texts:
    """Each row's texts, column after column. Values that are not text, such as numbers, are left out."""
    found = [_texts_of(column) for column in columns]
    if len(found) == 1:
        return found[0]
    firsts = offsets_from(np.array([len(each.strings) for each in found]))
    starts = np.column_stack([each.rows[:-1] + first for each, first in zip(found, firsts, strict=False)])
    counts = np.column_stack([np.diff(each.rows) for each in found])
    strings, rows = Ragged.concat([each.strings for each in found]), offsets_from(counts.sum(axis=1))
    joined = Texts(strings, rows)
    if any(each.continues is not None for each in found):
        flags = [
            np.zeros(len(each.strings), bool) if each.continues is None else each.continues for each in found
        ]
        joined = joined._replace(continues=np.concatenate(flags))
    return _reordered(joined, ranges(starts.ravel(), counts.ravel()), rows)


def _reordered(texts: Texts, order: I64, rows: I64) -> Texts:
    return Texts(texts.strings.take(order), rows, None if texts.continues is None else texts.continues[order])


def _texts_of(cells: pa.Array) -> Texts:
    kind = cells.type
    if is_string(kind):
        texts = Texts(Ragged.of_strings(cells), np.arange(len(cells) + 1))
    elif is_list(kind):
        texts = _texts_of_lists(cells)
    elif pa.types.is_union(kind):
        return _texts_of_union(pa.concat_arrays([cells]))  # `type_codes` ignores the offset of a slice.
    elif holds_objects(kind):
        return _texts_of_objects(python_values(cells))
    else:
        return Texts(Ragged.of_bytes([]), np.zeros(len(cells) + 1, np.int64))
    if not cells.null_count:
        return texts
    counts = np.diff(texts.rows) * is_valid(cells)  # Arrow allows any content under a null.
    return _reordered(texts, ranges(texts.rows[:-1], counts), offsets_from(counts))


def _texts_of_lists(cells: pa.Array) -> Texts:
    offsets, items = split_lists(cells)
    strings, of_items, continues = _texts_of(items)
    rows = of_items[offsets]
    if is_string(items.type):  # A list in which no string has a space is a text that was cut into words.
        spaces = np.searchsorted(np.flatnonzero(strings.values == ord(" ")), strings.offsets[rows])
        continues = np.repeat(np.diff(spaces) == 0, np.diff(rows))
        continues[rows[rows > 0] - 1] = False
    return Texts(strings, rows, continues)


def _texts_of_union(cells: pa.Array) -> Texts:
    """As a column for each member, with nulls in the rows that hold another."""
    codes, places = to_numpy(cells.type_codes), to_numpy(cells.offsets)
    members = enumerate(cells.type.type_codes)
    return texts_in(
        [cells.field(index).take(pa.array(places, mask=codes != code)) for index, code in members]
    )


def _texts_of_objects(values: list[Any]) -> Texts:
    strings: list[str] = []
    rows = [0]
    for value in values:
        waiting = [value]
        while waiting:
            if isinstance(part := waiting.pop(), str):
                strings.append(part)
            elif isinstance(part, dict):  # By key, since files differ in the order of theirs.
                waiting += [part[key] for key in sorted(part, reverse=True) if key not in _NOT_SAID]
            elif isinstance(part, list):
                waiting += reversed(part)
        rows.append(len(strings))
    return Texts(
        Ragged.of_bytes([each.encode(errors="replace") for each in strings]), np.array(rows, np.int64)
    )

"""Rows with the same text, within a split and between splits. A row is known by a digest of 126 bits."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.kernels import I32, I64, U8, kernel
from textfeed._base.kernels.primitives import address_of, load_i64, random_bits
from textfeed._base.ragged import Ragged, is_list, is_string, split_lists, to_numpy
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.inspection.encoded import as_read, parts_of
from textfeed.inspection.figures import Duplicates, Example, Overlap, Repeats
from textfeed.inspection.labels import has_lists
from textfeed.inspection.wording import cell_text

_EXAMPLES = 5
_DIGEST_BYTES = 16
_ROWS_IN_A_TABLE = 1 << 17


def find_repeats(splits: Mapping[str, Dataset], columns: list[str], label: str | None) -> Repeats:
    """Texts are compared as they were read if they are at hand, since unknown words all have one id."""
    originals = list(map(as_read, columns))
    by_text = all(set(originals) <= set(data.columns) for data in splits.values())
    compared = originals if by_text else columns
    numbers, count = _number_rows(splits, columns, compared)

    def examples(name: str, copies: I32, least: int) -> list[Example]:
        """The texts of a split with the most `copies`, each at its first row."""
        own, left = numbers[name], copies[numbers[name]]
        found: list[Example] = []
        while len(found) < _EXAMPLES and left.max(initial=0) >= least:
            row = int(left.argmax())
            cells = splits[name].rows.row(row)
            texts = [cell_text(cells[key], splits[name].features.get(key)) for key in compared]
            found.append(Example(row, texts, int(left[row])))
            left[own == own[row]] = 0
        return found

    duplicates, overlaps = {}, []
    for place, (name, own) in enumerate(numbers.items()):
        copies = np.zeros(count + 1, np.int32)
        np.add.at(copies, own, np.int32(1))
        copies[-1] = 0  # Empty rows, whose number is -1.
        differs = _conflicts(splits[name], label, own, count)
        conflicts = int(np.count_nonzero(differs)), examples(name, copies * differs, 2)
        repeated = int(copies.sum() - np.count_nonzero(copies))
        duplicates[name] = Duplicates(repeated, examples(name, copies, 2), *conflicts)
        for later in itertools.islice(numbers, place + 1, None):
            shared = int(np.count_nonzero(copies[numbers[later]]))
            overlaps.append(Overlap(later, name, shared, examples(later, copies, 1)))
    return Repeats("text" if by_text else "ids", duplicates, overlaps)


def _conflicts(data: Dataset, label: str | None, numbers: I32, count: int) -> NDArray[np.bool_]:
    """For each text, whether it has more than one label."""
    differs = np.zeros(count + 1, bool)
    if label is None or not isinstance(data.features.get(label), Label) or has_lists(data, label):
        return differs
    seen = np.full(count, -1, np.int32)
    for first, part in parts_of(data, [label]):
        labels, texts = to_numpy(part[label]), numbers[first : first + len(part)]
        counted = (labels >= 0) & (texts >= 0)
        labels, texts = labels[counted], texts[counted]
        is_new = seen[texts] < 0
        seen[texts[is_new]] = labels[is_new]
        differs[texts[seen[texts] != labels]] = True
    return differs


def _number_rows(
    splits: Mapping[str, Dataset], columns: list[str], compared: list[str]
) -> tuple[dict[str, I32], int]:
    """Equal rows of any split get equal numbers, and rows without tokens -1. Also gives their count."""
    total = sum(map(len, splits.values()))
    digests, numbers = np.empty((total, 2), np.int64), np.full(total, -1, np.int32)
    # Equal digests fall into the same table. Several small tables stay in the processor's cache.
    tables = min(total // _ROWS_IN_A_TABLE + 1, 64)
    table_of, own, start = np.empty(total, np.int8), {}, 0
    for name, data in splits.items():
        for first, part in parts_of(data, list(dict.fromkeys([*columns, *compared]))):
            rows = slice(start + first, start + first + len(part))
            of_cells = np.hstack([_digests(part[column]) for column in compared])
            digests[rows] = _digests_of(np.arange(len(part) + 1) * len(compared), of_cells, _DIGEST_BYTES)
            tokens = sum(Ragged.of_lists(part[column]).lengths for column in columns)
            table_of[rows] = np.where(tokens, digests[rows, 0] % tables, -1)
        own[name], start = numbers[start : start + len(data)], start + len(data)
    count = 0
    for number in range(tables):
        chosen = np.flatnonzero(table_of == number)
        table, keys = StringTable(len(chosen)), digests.take(chosen, axis=0).reshape(-1).view(np.uint8)
        numbers[chosen] = count + table.add(Ragged(np.arange(len(chosen) + 1) * _DIGEST_BYTES, keys))
        count += len(table)
    return own, count


def _digests(cells: pa.Array) -> I64:
    """Two numbers for each string, list of strings, or list of ids."""
    if pa.types.is_union(cells.type):
        cells = pa.concat_arrays([cells])  # `type_codes` ignores the offset of a slice.
        digests = np.empty((len(cells), 2), np.int64)
        for index, code in enumerate(cells.type.type_codes):
            rows = to_numpy(cells.type_codes) == code
            digests[rows] = _digests(cells.field(index))[to_numpy(cells.offsets)[rows]]
        return digests
    if not is_list(cells.type):
        strings = Ragged.of_strings(cells if is_string(cells.type) else cells.cast(pa.string()))
        return _digests_of(strings.offsets, strings.values, 1)
    offsets, items = split_lists(cells)
    if pa.types.is_integer(items.type):
        return _digests_of(offsets, to_numpy(items), items.type.byte_width)
    return _digests_of(offsets, _digests(items), _DIGEST_BYTES)


def _digests_of(offsets: I64, values: NDArray[np.generic], width: int) -> I64:
    digests = np.empty((len(offsets) - 1, 2), np.int64)
    _digest_rows(offsets * width, values.reshape(-1).view(np.uint8), len(digests), digests)
    return digests


@kernel
def _digest_rows(offsets: I64, content: U8, count: int, digests: I64) -> int:
    """Two chains of SplitMix64 from different seeds, over the length and then eight bytes at a time."""
    for row in range(count):
        position, end = offsets[row], offsets[row + 1]
        one, other = random_bits(1, end - position), random_bits(2, end - position)
        while position + 8 <= end:
            word = load_i64(address_of(content) + position)
            one, other = random_bits(one, word), random_bits(other, word)
            position += 8
        rest = 0
        for place in range(position, end):
            rest = rest << 8 | (content[place] + 0)
        digests[2 * row], digests[2 * row + 1] = random_bits(one, rest), random_bits(other, rest)
    return 0

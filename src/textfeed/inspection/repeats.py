"""The report's figures on duplicate rows, conflicting labels, and what two splits share."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32
from textfeed._base.ragged import Ragged, to_numpy
from textfeed.cleaning.contamination import DEFAULT_RUN, find_contamination
from textfeed.cleaning.duplicates import find_duplicates
from textfeed.cleaning.minhash import DEFAULT_SIMILARITY, Bands
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.inspection.encoded import raw_column
from textfeed.inspection.figures import Duplicates, Example, Overlap, Repeats, Similar
from textfeed.inspection.labels import has_lists
from textfeed.inspection.wording import cell_text
from textfeed.storage.options import Build
from textfeed.storage.removals import Compared

_EXAMPLES = 5
_Flags = NDArray[np.bool_]


class _Groups(NamedTuple):
    """Copies form a group, whichever splits they are in. A group's number is below `rows`."""

    of_rows: dict[str, I32]  # For each split, the group of each row; -1 for an empty row.
    rows: int

    @classmethod
    def of(cls, splits: Mapping[str, Compared], empty: _Flags, bands: Bands | None, build: Build) -> _Groups:
        groups = np.empty(len(empty), np.int32)
        for first, matches in find_duplicates(list(splits.values()), bands, build).parts():
            rows = np.arange(first, first + len(matches))
            groups[rows] = np.where(matches < 0, rows, matches)
        groups[empty] = -1
        ends = np.cumsum([len(each.rows) for each in splits.values()])
        return cls(dict(zip(splits, np.split(groups, ends[:-1]), strict=True)), len(groups))

    def sizes(self, name: str) -> I32:
        """How many rows each group has in one split. A final 0 lets an empty row's -1 index the result."""
        sizes = np.zeros(self.rows + 1, np.int32)
        np.add.at(sizes, self.of_rows[name], np.int32(1))
        sizes[-1] = 0
        return sizes

    def copies(self, name: str, other: str) -> I32:
        """For each row of one split, how many rows of the other are in its group."""
        return self.sizes(other)[self.of_rows[name]]

    def repeated(self, name: str) -> int:
        sizes = self.sizes(name)
        return int(sizes.sum() - np.count_nonzero(sizes))


def measure_repeats(
    splits: Mapping[str, Dataset], columns: list[str], label: str | None, build: Build
) -> Repeats:
    """Compares the raw texts where they were kept, because ids cannot tell unknown words apart."""
    originals = list(map(raw_column, columns))
    by_text = all(set(originals) <= set(data.columns) for data in splits.values())
    names = originals if by_text else columns
    compared = {name: Compared(data.rows, names) for name, data in splits.items()}
    empty = np.concatenate([_is_empty(data, columns) for data in splits.values()])
    equal = _Groups.of(compared, empty, None, build)
    # Ids have no words to fold, so their only near copies are the equal rows.
    near = _Groups.of(compared, empty, Bands.for_similarity(DEFAULT_SIMILARITY), build) if by_text else equal

    def examples(name: str, copies: I32, groups: _Groups) -> list[Example]:
        """Among the rows that have `copies`, the first of each of the largest groups."""
        rows = np.flatnonzero(copies)
        copies, own = copies[rows], groups.of_rows[name][rows]
        found: list[Example] = []
        while len(found) < _EXAMPLES and copies.any():
            cells = splits[name].rows.row(row := int(rows[index := copies.argmax()]))
            texts = [cell_text(cells[key], splits[name].features.get(key)) for key in names]
            found.append(Example(row, texts, int(copies[index])))
            copies[own == own[index]] = 0
        return found

    def similar(name: str, copies: I32) -> Similar:
        return Similar(int(np.count_nonzero(copies)), examples(name, copies, near))

    def duplicates(name: str) -> Duplicates:
        copies, near_copies = equal.copies(name, name), near.copies(name, name)
        differs = _conflicts(splits[name], label, equal.of_rows[name], equal.rows)
        repeated = equal.repeated(name)
        return Duplicates(
            repeated,
            examples(name, copies * (copies > 1), equal),
            int(np.count_nonzero(differs)),
            examples(name, copies * differs[equal.of_rows[name]], equal),
            Similar(
                near.repeated(name) - repeated, examples(name, near_copies * (near_copies > copies), near)
            ),
        )

    def overlap(name: str, later: str) -> Overlap:
        copies, runs = equal.copies(later, name), np.zeros(len(splits[name]), np.int32)
        if by_text and name == next(iter(splits)):
            found = find_contamination(
                compared[name], [compared[later]], DEFAULT_RUN, build, short_items=False
            )
            runs[(found.whole() >= 0) & (near.copies(name, later) == 0)] = 1
        shared = int(np.count_nonzero(copies)), examples(later, copies, equal)
        return Overlap(
            later,
            name,
            *shared,
            similar(later, near.copies(later, name) * (copies == 0)),
            similar(name, runs),
        )

    overlaps = list(itertools.starmap(overlap, itertools.combinations(splits, 2)))
    return Repeats("text" if by_text else "ids", {name: duplicates(name) for name in splits}, overlaps)


def _is_empty(data: Dataset, columns: list[str]) -> _Flags:
    empty = np.ones(len(data), bool)
    for first, part in scan(data, columns):
        for column in part.columns:
            empty[first : first + len(part)] &= Ragged.of_lists(column).lengths == 0
    return empty


def _conflicts(data: Dataset, label: str | None, group_of: I32, count: int) -> _Flags:
    """For each group of equal texts, whether it has more than one label."""
    differs = np.zeros(count + 1, bool)
    if label is None or not isinstance(data.features.get(label), Label) or has_lists(data, label):
        return differs
    seen = np.full(count, -1, np.int32)
    for first, part in scan(data, [label]):
        labels, groups = to_numpy(part[label]), group_of[first : first + len(part)]
        counted = (labels >= 0) & (groups >= 0)
        labels, groups = labels[counted], groups[counted]
        is_new = seen[groups] < 0
        seen[groups[is_new]] = labels[is_new]
        differs[groups[seen[groups] != labels]] = True
    return differs

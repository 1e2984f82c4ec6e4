"""The report's figures on duplicate rows, conflicting labels, and rows that two splits share."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32
from textfeed._base.ragged import to_numpy
from textfeed.cleaning.duplicates import group_equal_rows
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.inspection.encoded import raw_column
from textfeed.inspection.figures import Duplicates, Example, Overlap, Repeats
from textfeed.inspection.labels import has_lists
from textfeed.inspection.wording import cell_text

_EXAMPLES = 5


def measure_repeats(splits: Mapping[str, Dataset], columns: list[str], label: str | None) -> Repeats:
    """Compares the raw texts where they were kept, because ids cannot tell unknown words apart."""
    originals = list(map(raw_column, columns))
    by_text = all(set(originals) <= set(data.columns) for data in splits.values())
    compared = originals if by_text else columns
    groups = group_equal_rows(splits, compared, ids=columns)

    def examples(name: str, sizes: I32, least: int) -> list[Example]:
        """A split's first row of each of the largest groups, among those with `least` rows or more."""
        own = groups.of_rows[name]
        copies = sizes[own]
        found: list[Example] = []
        while len(found) < _EXAMPLES and copies.max(initial=0) >= least:
            row = int(copies.argmax())
            cells = splits[name].rows.row(row)
            texts = [cell_text(cells[key], splits[name].features.get(key)) for key in compared]
            found.append(Example(row, texts, int(copies[row])))
            copies[own == own[row]] = 0
        return found

    duplicates, overlaps = {}, []
    for index, (name, data) in enumerate(splits.items()):
        sizes = groups.sizes(name)
        differs = _conflicts(data, label, groups.of_rows[name], groups.count)
        conflicts = int(np.count_nonzero(differs)), examples(name, sizes * differs, 2)
        repeated = int(sizes.sum() - np.count_nonzero(sizes))
        duplicates[name] = Duplicates(repeated, examples(name, sizes, 2), *conflicts)
        for later in itertools.islice(splits, index + 1, None):
            shared = int(np.count_nonzero(sizes[groups.of_rows[later]]))
            overlaps.append(Overlap(later, name, shared, examples(later, sizes, 1)))
    return Repeats("text" if by_text else "ids", duplicates, overlaps)


def _conflicts(data: Dataset, label: str | None, group_of: I32, count: int) -> NDArray[np.bool_]:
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

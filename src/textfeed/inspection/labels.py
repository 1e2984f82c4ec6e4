"""How often each class occurs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from textfeed._base.ragged import Ragged, to_numpy
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.encoding import Label
from textfeed.inspection.figures import Balance, LabelColumn


def has_lists(data: Dataset, column: str) -> bool:
    return data.rows.store.manifest.numbers[column].is_list


def measure_labels(splits: Mapping[str, Dataset], column: str) -> LabelColumn:
    labelled = {name: data for name, data in splits.items() if isinstance(data.features.get(column), Label)}
    balances = {name: _balance(data, column) for name, data in labelled.items()}
    name, first = next(iter(labelled.items()))
    unused = len(first.features[column].names) - len(balances[name].counts)
    return LabelColumn(column, has_lists(first, column), unused, balances)


def _balance(data: Dataset, column: str) -> Balance:
    names, in_lists = data.features[column].names, has_lists(data, column)
    counts = np.zeros(len(names) + 1, np.int64)  # The id -1, unlabelled, is counted in the last entry.
    runs, previous = 0, -2
    for _, part in scan(data, [column]):
        ids = Ragged.of_lists(part[column]).values if in_lists else to_numpy(part[column])
        np.add.at(counts, ids, 1)
        if len(ids := ids[ids >= 0]):
            runs, previous = runs + int(np.count_nonzero(np.diff(ids, prepend=previous))), ids[-1]
    found = {names[number]: int(counts[number]) for number in np.flatnonzero(counts[:-1]).tolist()}
    return Balance(found, int(counts[-1]), not in_lists and runs == len(found) > 1)

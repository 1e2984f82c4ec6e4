"""Exact duplicates, within a dataset and between datasets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from textfeed._base.kernels import I32
from textfeed._base.ragged import Ragged
from textfeed.cleaning.row_digests import DIGEST_BYTES, row_digests
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.encoding.strings.hash_table import StringTable

# Digests are partitioned among several hash tables, because a small table stays in the CPU's cache.
_ROWS_PER_TABLE, _MAX_TABLES = 1 << 17, 64


@dataclass(frozen=True)
class Groups:
    """Equal rows form a group, whichever datasets they are in. Groups are numbered from 0 to `count - 1`."""

    of_rows: dict[str, I32]  # For each dataset, the group of each row; -1 for an empty row.
    count: int

    def sizes(self, name: str) -> I32:
        """How many rows each group has in one dataset. A final 0 lets an empty row's -1 index the result."""
        sizes = np.zeros(self.count + 1, np.int32)
        np.add.at(sizes, self.of_rows[name], np.int32(1))
        sizes[-1] = 0
        return sizes


def group_equal_rows(datasets: Mapping[str, Dataset], compared: Sequence[str], ids: Sequence[str]) -> Groups:
    """Group the rows that are equal in all `compared` columns.

    A row is empty, and joins no group, if it has no token in any of the `ids` columns.
    """
    total = sum(map(len, datasets.values()))
    tables = min(total // _ROWS_PER_TABLE + 1, _MAX_TABLES)
    digests, table_of = np.empty((total, 2), np.int64), np.empty(total, np.int8)
    groups, of_rows, start = np.full(total, -1, np.int32), {}, 0
    for name, data in datasets.items():
        for first, part in scan(data, list(dict.fromkeys([*ids, *compared]))):
            rows = slice(start + first, start + first + len(part))
            digests[rows] = row_digests(part.select(compared))
            tokens = sum(Ragged.of_lists(part[column]).lengths for column in ids)
            table_of[rows] = np.where(tokens, digests[rows, 0] % tables, -1)
        of_rows[name], start = groups[start : start + len(data)], start + len(data)  # A view, filled below.
    count = 0
    for number in range(tables):
        chosen = np.flatnonzero(table_of == number)
        table, keys = StringTable(len(chosen)), digests.take(chosen, axis=0).reshape(-1).view(np.uint8)
        groups[chosen] = count + table.add(Ragged(np.arange(len(chosen) + 1) * DIGEST_BYTES, keys))
        count += len(table)
    return Groups(of_rows, count)

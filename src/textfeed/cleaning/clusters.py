"""Joins rows that share a key into clusters, in linear time and bounded memory."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from textfeed._base.kernels import I64, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, prefetch
from textfeed._base.ragged import offsets_from
from textfeed._base.temporary import temporary_folder

_ROWS_IN_MEMORY = 1 << 20
_PARTITIONS = 256
_AHEAD = 16
_INDEX = (1 << 40) - 1


class Clusters:
    """Every row begins alone. Call `join` for each kind of key, then `firsts`. Use it in a `with` block.

    A key has `width` hashes, which is 1 or 2.
    """

    def __init__(self, count: int, width: int) -> None:
        self._count, self._width = count, width
        self._folder = temporary_folder() if count > _ROWS_IN_MEMORY else None
        try:
            # A union-find forest: how far before each row its parent is.
            self._distances = self._zeros("distances", count)
            # Each row's key and then its number, sorted by partition.
            self._entries = self._zeros("entries", count * (width + 1))
        except BaseException:  # A full disk must not stay full.
            self.__exit__()
            raise

    def __enter__(self) -> Clusters:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def join(self, parts: Callable[[], Iterable[Sequence[I64]]]) -> None:
        """Join the rows with equal keys. `parts` yields the columns of hashes for all rows, a part at a time.

        The keys are first sorted into partitions, so that each one's hash table fits the processor's cache.
        """
        sizes = np.zeros(_PARTITIONS, np.int64)
        for columns in parts():
            _count_partitions(columns[0], len(columns[0]), sizes)
        borders, row = offsets_from(sizes), 0
        ends = borders.copy()
        for columns in parts():
            row = _scatter(columns[0], columns[-1], len(columns[0]), row, self._width, ends, self._entries)
        # Copies may crowd one partition, but distinct keys spread evenly, so the table seldom has to grow.
        table = scratch(1 << (3 * self._count // _PARTITIONS).bit_length(), np.int64)
        while not _join(self._entries, self._width, borders, table, len(table), self._distances):
            table = scratch(2 * len(table), np.int64)

    def firsts(self) -> Iterator[I64]:
        """In blocks: for each row, the first row of its cluster, or -1 if it is that row itself."""
        _flatten(self._distances, self._count)
        for start in range(0, self._count, _ROWS_IN_MEMORY):
            distances = self._distances[start : start + _ROWS_IN_MEMORY]
            yield np.where(distances, np.arange(start, start + len(distances)) - distances, -1)

    def _zeros(self, name: str, count: int) -> I64:
        if self._folder is None:
            return np.zeros(count, np.int64)
        # The zeros are really written, since a full disk would kill a process that fills a sparse file.
        with (path := self._folder / name).open("wb") as file:
            file.writelines(bytes(8 * min(1 << 17, count - start)) for start in range(0, count, 1 << 17))
        return np.memmap(path, np.int64, "r+")


@helper
def _partition(key: int) -> int:
    """From other bits than those that choose the key's slot, or that the slot keeps."""
    return key >> 32 & _PARTITIONS - 1


@kernel
def _count_partitions(keys: I64, count: int, sizes: I64) -> int:
    for index in range(count):
        sizes[_partition(keys[index])] += 1
    return 0


@kernel
def _scatter(keys: I64, lasts: I64, count: int, row: int, width: int, ends: I64, entries: I64) -> int:
    """Append each row's entry to its partition. Returns the number of the next row."""
    for index in range(count):
        at = ends[_partition(keys[index])] * (width + 1)
        ends[_partition(keys[index])] += 1
        prefetch(address_of(entries) + 8 * at + 128)
        entries[at], entries[at + width - 1], entries[at + width] = keys[index], lasts[index], row + index
    return row + count


@helper
def _root(distances: I64, row: int) -> int:
    while distances[row]:
        distances[row] += distances[row - distances[row]]  # Halve the path.
        row -= distances[row]
    return row


@kernel
def _join(entries: I64, width: int, borders: I64, table: I64, slots: int, distances: I64) -> int:
    """Returns 0 if the table got half full. A slot has a key's high bits, and 1 + the place of its entry."""
    step, mask = width + 1, slots - 1
    for partition in range(_PARTITIONS):
        for slot in range(slots):
            table[slot] = 0
        room, end = slots // 2, borders[partition + 1]
        for index in range(borders[partition], end):
            prefetch(address_of(table) + 8 * (entries[min(index + _AHEAD, end - 1) * step] & mask))
            at = index * step
            key, last = entries[at], entries[at + width - 1]
            slot = key & mask
            while table[slot]:
                if (table[slot] ^ key) & ~_INDEX == 0:
                    earlier = (table[slot] & _INDEX) - 1
                    if entries[earlier] == key and entries[earlier + width - 1] == last:
                        one = _root(distances, entries[at + width])
                        other = _root(distances, entries[earlier + width])
                        distances[max(one, other)] = abs(one - other)
                        break
                slot = (slot + 1) & mask
            else:
                if room == 0:
                    return 0
                table[slot] = key & ~_INDEX | at + 1
                room -= 1
    return 1


@kernel
def _flatten(distances: I64, count: int) -> int:
    """Point every row at its root. Its parent comes earlier, so that is done already."""
    for row in range(count):
        if distances[row]:
            distances[row] += distances[row - distances[row]]
    return 0

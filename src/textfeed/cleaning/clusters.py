"""Joins rows that share a key into clusters, in linear time and bounded memory."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I32, I64, helper, kernel, scratch
from textfeed._base.kernels.primitives import address_of, prefetch
from textfeed._base.ragged import offsets_from, to_arrow, to_numpy
from textfeed._base.temporary import temporary_folder

_KEYS_IN_MEMORY = 1 << 20
_MOST_PARTITIONS = 256
_AHEAD = 16
_INDEX = (1 << 32) - 1


class Clusters:
    """Every row begins alone. Call `join` for each kind of key, then `firsts`. Use it in a `with` block."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.block_rows = max(_KEYS_IN_MEMORY, -(-count // _MOST_PARTITIONS))
        self._folder: Path | None = None
        # A union-find forest: how far before each row its parent is.
        self._distances: I64
        if count <= self.block_rows:
            self._distances = np.zeros(count, np.int64)
        else:
            self._folder = temporary_folder()
            self._distances = _zeros_on_disk(self._folder / "distances", count)

    def __enter__(self) -> Clusters:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def join(self, blocks: Iterable[I64]) -> None:
        """Join the rows with equal keys. The blocks have a line of one or two hashes for every row, in order.

        Each block but the last has `block_rows` lines. If there are several, their distinct keys are sorted
        into partitions on disk, and each partition is then joined like a block.
        """
        if self._folder is None:
            for keys in blocks:
                self._join_equal(keys, np.arange(len(keys)))
            return
        partitions = -(-self._count // self.block_rows)
        _spill(self._distinct(blocks), partitions, path := self._folder / "keys.arrow")
        with pa.memory_map(str(path)) as file:
            reader = pa.ipc.open_file(file)
            for partition in range(partitions):
                batches = map(reader.get_batch, range(partition, reader.num_record_batches, partitions))
                rows, *words = (to_numpy(each) for each in pa.concat_batches(list(batches)).columns)
                self._join_equal(np.column_stack(words), rows)

    def firsts(self) -> Iterator[I64]:
        """In blocks: for each row, the first row of its cluster, or -1 if it is that row itself."""
        _flatten(self._distances, self._count)
        for start in range(0, self._count, self.block_rows):
            distances = self._distances[start : start + self.block_rows]
            yield np.where(distances, np.arange(start, start + len(distances)) - distances, -1)

    def _distinct(self, blocks: Iterable[I64]) -> Iterator[tuple[I64, I64]]:
        """Copies within a block are joined at once, so that they cannot crowd one partition."""
        for number, keys in enumerate(blocks):
            rows = np.arange(len(keys)) + number * self.block_rows
            distinct = self._join_equal(keys, rows)
            yield keys.take(distinct, axis=0), rows.take(distinct)

    def _join_equal(self, keys: I64, rows: I64) -> I32:
        """Returns the index of each key's first occurrence."""
        table, distinct = (
            scratch(1 << (3 * len(keys) // 2).bit_length(), np.int64),
            scratch(len(keys), np.int32),
        )
        table.fill(0)
        count = _join(keys, keys.shape[1], rows, len(keys), table, len(table) - 1, self._distances, distinct)
        return distinct[:count]


def _zeros_on_disk(path: Path, count: int) -> I64:
    """The zeros are really written, since a full disk would kill a process that fills a sparse file."""
    with path.open("wb") as file:
        file.writelines(bytes(8 * min(1 << 17, count - start)) for start in range(0, count, 1 << 17))
    return np.memmap(path, np.int64, "r+")


def _spill(blocks: Iterable[tuple[I64, I64]], partitions: int, path: Path) -> None:
    """Write a record batch for each block and partition."""
    with contextlib.ExitStack() as stack:
        writer = None
        for keys, rows in blocks:
            # From other bits than those that choose a key's slot in the hash table.
            partition = ((keys[:, 0] >> 32 & 0xFFFF) * partitions >> 16).astype(np.uint8)
            order = np.argsort(partition, kind="stable")
            columns = [to_arrow(each.take(order)) for each in (rows, *keys.T)]
            batch = pa.record_batch(columns, names=list(map(str, range(len(columns)))))
            writer = writer or stack.enter_context(pa.ipc.new_file(str(path), batch.schema))
            offsets = offsets_from(np.bincount(partition, minlength=partitions)).tolist()
            for number in range(partitions):
                writer.write_batch(batch[offsets[number] : offsets[number + 1]])


@helper
def _root(distances: I64, row: int) -> int:
    while distances[row]:
        distances[row] += distances[row - distances[row]]  # Halve the path.
        row -= distances[row]
    return row


@kernel
def _join(
    keys: I64, width: int, rows: I64, count: int, table: I64, mask: int, distances: I64, distinct: I32
) -> int:
    """A slot of `table` has the high half of a key's first number, and 1 + the key's index."""
    found = 0
    for index in range(count):
        prefetch(address_of(table) + 8 * (keys[min(index + _AHEAD, count - 1) * width] & mask))
        key, last = keys[index * width], keys[index * width + width - 1]
        slot = key & mask
        while table[slot]:
            if (table[slot] ^ key) & ~_INDEX == 0:
                earlier = (table[slot] & _INDEX) - 1
                if keys[earlier * width] == key and keys[earlier * width + width - 1] == last:
                    one, other = _root(distances, rows[index]), _root(distances, rows[earlier])
                    distances[max(one, other)] = abs(one - other)
                    break
            slot = (slot + 1) & mask
        else:
            table[slot] = key & ~_INDEX | index + 1
            distinct[found] = index
            found += 1
    return found


@kernel
def _flatten(distances: I64, count: int) -> int:
    """Point every row at its root. Its parent comes earlier, so that is done already."""
    for row in range(count):
        if distances[row]:
            distances[row] += distances[row - distances[row]]
    return 0

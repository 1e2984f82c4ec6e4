"""A selection of a store's rows, in any order. It can be the source of another build."""

from __future__ import annotations

import functools
import itertools
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.kernels import I64
from textfeed._base.overwriting import Listing
from textfeed._base.ragged import offsets_from, row_holding
from textfeed.reading import Source
from textfeed.reading.tables.slices import Slice, SliceRecords
from textfeed.storage.format.checksums import FileRecord
from textfeed.storage.mapped import Located
from textfeed.storage.shard_runs import runs_along_shards
from textfeed.storage.store import Store

_LARGEST_IN_CHUNKS = 3  # A shard is somewhat larger than the chunk that it was made of, and stays one chunk.


@dataclass(eq=False, repr=False)
class Rows:
    """The rows of `store` whose numbers are in `selection`. `name` stands for them in messages."""

    store: Store
    name: str
    selection: range | I64
    first: int = 0  # For a part of other rows: its position among them.

    @classmethod
    def all_of(cls, store: Store, name: str) -> Rows:
        return cls(store, name, range(len(store)))

    def __len__(self) -> int:
        return len(self.selection)

    @property
    def is_whole(self) -> bool:
        return isinstance(self.selection, range) and self.selection == range(len(self.store))

    @property
    def is_ascending(self) -> bool:
        """Whether the rows are in the order of the shards that hold them."""
        chosen = self.selection
        is_sorted = chosen.step > 0 if isinstance(chosen, range) else (chosen[1:] > chosen[:-1]).all()
        return bool(is_sorted) and self.store.is_ascending

    @property
    def is_consecutive(self) -> bool:
        return isinstance(self.selection, range) and self.selection.step == 1 and self.store.is_consecutive

    def numbers_at(self, positions: range | I64) -> range | I64:
        """The numbers in the store of the rows at these positions."""
        if not isinstance(positions, range):
            return self._in_store(positions)
        if not positions:
            return range(0)
        return self.selection[
            positions.start : None if positions.stop < 0 else positions.stop : positions.step
        ]

    def in_base(self) -> Rows:
        """The same rows, numbered as in the shards that hold them."""
        return Rows(self.store.in_base_order, self.name, self.store.in_base(self.selection), self.first)

    def select(self, positions: slice | I64) -> Rows:
        chosen = self.selection[positions] if isinstance(positions, slice) else self._in_store(positions)
        return Rows(self.store, self.name, chosen)

    def _in_store(self, positions: I64) -> I64:
        if isinstance(self.selection, range):
            return self.selection.start + positions * self.selection.step
        return self.selection[positions]

    def locate(self, column: str, positions: I64, *, values: bool = True) -> Located:
        if len(positions) and not 0 <= positions.min() <= positions.max() < len(self):
            raise IndexError(f"{self.name} has only {len(self):,} rows")  # The kernel would not notice.
        return self.store.locate(column, self._in_store(positions), values=values)

    def take(self, positions: I64, columns: list[str] | None = None) -> pa.Table:
        names = self.store.manifest.columns if columns is None else columns
        return self.store.take(self._in_store(positions), names)

    def row(self, position: int, columns: list[str] | None = None) -> pa.Table:
        names = self.store.manifest.columns if columns is None else columns
        return self.store.row(int(self.selection[position]), names)

    # As a `reading.Source`

    @property
    def size(self) -> int:
        return self.store.size * len(self) // max(len(self.store), 1)

    @property
    def input_files(self) -> list[Listing]:
        return self.store.input_files

    def recipe(self) -> dict[str, Any]:
        chosen = self.selection
        rows = repr(chosen) if isinstance(chosen, range) else digest_bytes(np.ascontiguousarray(chosen))
        manifest = self.store.manifest
        features = digest_json(manifest.features)
        recipe = {"content": self.store.digest, "rows": rows, "features": features, "inputs": manifest.inputs}
        return recipe | ({"skipped": manifest.skipped.checksums} if manifest.skipped else {})

    def parts(self) -> Iterator[Source]:
        if not (len(self) and self.is_ascending):
            yield self
            return
        store, first = self.store.in_base_order, 0
        columns = digest_json([list(store.names_in_base.items()), store.manifest.features])
        for numbers, digest, size in runs_along_shards(self.store, self.selection):
            yield RowsPart(
                Rows(store, self.name, numbers, first), size, {"content": digest, "columns": columns}
            )
            first += len(numbers)

    def chunks(self, chunk_bytes: int) -> Iterator[RowsChunk]:
        # A row is taken to be as large as the mean of its shard.
        base, flat = self.store.base, self.in_base()
        sizes = offsets_from(np.array([shard.size for shard in base.manifest.shards]))
        first_rows, chosen = base.first_rows, flat.selection
        if isinstance(chosen, range) and chosen.step == 1:
            first, last = np.interp([chosen.start, chosen.stop], first_rows, sizes)
            inner = np.interp(np.arange(first, last, chunk_bytes), sizes, first_rows) - chosen.start
        else:
            rows = flat._in_store(np.arange(len(self)))
            ends = np.cumsum(np.interp(rows + 1, first_rows, sizes) - np.interp(rows, first_rows, sizes))
            inner = np.flatnonzero(np.diff(ends // chunk_bytes)) + 1
        borders = [0, *sorted(set(inner[(inner >= 1) & (inner < len(self))].astype(int).tolist())), len(self)]
        return (RowsChunk(flat, start, stop) for start, stop in itertools.pairwise(borders))


@dataclass(eq=False, repr=False)
class RowsPart:
    """A source of the chosen rows of one shard, or of a few."""

    rows: Rows
    size: int
    described: dict[str, Any]

    @property
    def name(self) -> str:
        return self.rows.name

    def recipe(self) -> dict[str, Any]:
        return self.described

    def chunks(self, chunk_bytes: int) -> Iterator[RowsChunk]:
        rows = len(self.rows)
        count = min(rows, self.size // chunk_bytes) if self.size >= _LARGEST_IN_CHUNKS * chunk_bytes else 1
        for index in range(count):
            yield RowsChunk(self.rows, rows * index // count, rows * (index + 1) // count)


@dataclass(eq=False, repr=False)
class RowsChunk:
    """The rows from `start` to `stop` of a selection, as a `reading.Chunk`."""

    rows: Rows
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.rows.size * (self.stop - self.start) // max(len(self.rows), 1)

    def load(self) -> pa.Table:
        return self.rows.take(np.arange(self.start, self.stop))

    def locate(self, row: int) -> str:
        return f"{self.rows.name}, row {self.rows.first + self.start + row}"

    def records(self) -> Iterator[SliceRecords]:
        """For `skip_bad_rows`."""
        numbers = range(self.rows.first + self.start, self.rows.first + self.stop)
        yield SliceRecords(Slice(self.load(), f"{self.rows.name}, row", numbers, 0, 0))

    def whole_shard(self) -> tuple[Place, FileRecord] | None:
        """The local file that holds these rows and columns and nothing else, if there is one."""
        rows = self.rows.select(slice(self.start, self.stop))
        base, names = rows.store.base, rows.store.names_in_base
        if not (len(rows) and rows.is_consecutive and list(names) == list(names.values())):
            return None
        index = row_holding(base.first_rows, first := rows.in_base().selection[0])
        record = base.manifest.shards[index]
        is_whole = (first, len(rows)) == (base.first_rows[index], record.rows)
        return (file.path, record) if is_whole and (file := base.whole_shard(index, list(names))) else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's node gets only this chunk's row numbers, and opens the store once for many chunks."""
        rows = self.rows
        numbers = rows.selection[self.start : self.stop]
        return _chunk_on_node, (pickle.dumps(rows.store), rows.name, numbers, rows.first + self.start)


_store_on_node = functools.lru_cache(1)(pickle.loads)


def _chunk_on_node(store: bytes, name: str, numbers: range | I64, first: int) -> RowsChunk:
    return RowsChunk(Rows(_store_on_node(store), name, numbers, first), 0, len(numbers))

"""An open dataset: its manifest, and reads from its shards."""

from __future__ import annotations

import contextlib
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place, finish_replacing
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.kernels import I64
from textfeed._base.overwriting import InputFiles, Listing
from textfeed._base.ragged import row_holding, to_arrow
from textfeed._base.remote import Remote
from textfeed.encoding import Feature
from textfeed.errors import DamagedError, MissingFileError, TransferError
from textfeed.reading import concat_tables
from textfeed.storage.cache.read_locks import lock_for_reading
from textfeed.storage.format.checksums import CheckedFile
from textfeed.storage.format.manifest import FILE_NAME, Manifest, read_features
from textfeed.storage.mapped import Located, Mapped
from textfeed.storage.remote_blocks import CopyLost, Fetcher, fetcher_for
from textfeed.storage.scattered import ShardTables, Unsupported

_Result = TypeVar("_Result")
# Systems limit how many files a process may map; Linux to about 65,000.
MAX_MAPPED_SHARDS = 16_384
# Arrow's `take` imports pyarrow.compute, which costs more than slicing this many rows one by one.
_SLICED_ROWS = 2048
# Up to this many shards, one call to Arrow for each costs less than copying rows by their addresses.
_FEW_SHARDS = 8
# Copying one type of a column by address costs as much as this many calls to Arrow.
_SHARDS_LIKE_A_TYPE = 8
# Copying by address needs a kernel, and loading that costs about as much as this many calls to Arrow.
_PICKED_SHARDS = 1024
# With the time, since a new file may get an old one's inode.
_file_identity = operator.attrgetter("st_dev", "st_ino", "st_mtime_ns")


class Store:
    """With `in_cache`, finding damage also deletes the manifest, so that the next run rebuilds the entry."""

    def __init__(self, folder: Place, *, in_cache: bool = False) -> None:
        self.folder = folder if isinstance(folder, Remote) else folder.absolute()
        self._in_cache = in_cache
        self._picked = self._picked_shards = 0
        self._tables = weakref.WeakKeyDictionary[Mapped, dict[str, ShardTables]]()
        self.made_from = InputFiles()
        self.close: Callable[[], object] = lambda: None
        finish_replacing(self.folder)
        try:
            content = self._open_manifest(self.folder / FILE_NAME)
        except (FileNotFoundError, NotADirectoryError):
            raise MissingFileError(f"{folder} is no saved dataset: it has no {FILE_NAME}") from None
        with self._reading():
            self.manifest = Manifest.parse(content, self.folder / FILE_NAME)
        self._mapped = self._map_anew()
        self.first_rows = self._mapped.first_rows

    def _open_manifest(self, path: Place) -> bytes:
        if isinstance(path, Remote):
            self._manifest_digest = digest_bytes(content := path.read_bytes())
            return content
        self.close = weakref.finalize(self, lock_for_reading(path))
        try:
            with path.open("rb") as file:
                self._manifest_identity = _file_identity(os.fstat(file.fileno()))
                return file.read()
        except OSError:
            self.close()
            raise

    @property
    def input_files(self) -> list[Listing]:
        """The dataset's own files, and those that this process made it from."""
        return [partial(_files_in, self.folder, self.manifest), *self.made_from]

    @property
    def is_remote(self) -> bool:
        return isinstance(self.folder, Remote)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.folder, self.digest)

    def __deepcopy__(self, memo: object) -> Store:
        return self

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    @cached_property
    def digest(self) -> str:
        return digest_json([shard.checksums for shard in self.manifest.shards])

    @cached_property
    def size(self) -> int:
        return sum(record.size for record in self.manifest.files)

    @property
    def skipped_file(self) -> Place | None:
        return self.base.folder / self.manifest.skipped.name if self.manifest.skipped else None

    def skipped_lines(self) -> bytes:
        base, record = self.base, self.manifest.skipped
        with base._reading():
            return CheckedFile(base.folder, record).read_bytes() if record else b""

    # A `View` has no shards of its own. These members lead to the store that has them.

    is_ascending = is_consecutive = True  # How its rows lie in `base`.

    @property
    def base(self) -> Store:
        return self

    @property
    def names_in_base(self) -> dict[str, str]:
        return {name: name for name in self.manifest.columns}

    def in_base(self, rows: range | I64) -> range | I64:
        return rows

    @property
    def in_base_order(self) -> Store:
        """This store's columns, with the rows of `base`."""
        return self

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """Tells real damage from a dataset that was replaced after it was opened."""
        try:
            yield
        except DamagedError as error:
            if self._is_replaced():
                raise MissingFileError(
                    f"{self.folder} was moved or replaced after it was opened; open it again"
                ) from None
            if not self._in_cache:
                raise
            with contextlib.suppress(OSError):
                (self.folder / FILE_NAME).unlink()
            raise DamagedError(f"{error}. It is in the cache, so the next run builds it again") from None

    def _is_replaced(self) -> bool:
        path = self.folder / FILE_NAME
        try:
            if isinstance(path, Remote):
                return digest_bytes(path.read_bytes()) != self._manifest_digest
            return bool(self._manifest_identity != _file_identity(path.stat()))
        except TransferError:
            return False
        except OSError:
            return not self._in_cache

    def _map_anew(self, *, in_memory: bool = False) -> Mapped:
        if not isinstance(folder := self.folder, Remote):
            return Mapped(folder, self.manifest)
        fetcher = Fetcher(folder) if in_memory else fetcher_for(folder, self._manifest_digest)
        return Mapped(folder, self.manifest, fetcher)

    def _read(self, action: Callable[[Mapped], _Result]) -> _Result:
        """Results keep their own memory maps alive, so the store may drop its maps and start afresh."""
        mapped = self._mapped
        if len(mapped.files) > MAX_MAPPED_SHARDS or mapped.needs_remapping():
            mapped = self._mapped = self._map_anew()
        with self._reading():
            for in_memory in (False, True):
                try:
                    return action(mapped)
                except CopyLost:  # A second try recovers from an eviction. A full disk needs memory.
                    mapped = self._mapped = self._map_anew(in_memory=in_memory)
            return action(mapped)

    def features(self) -> dict[str, Feature]:
        return self._read(lambda mapped: read_features(self.manifest, self.folder, mapped.attachment))

    def locate(self, column: str, rows: I64, *, values: bool = True) -> Located:
        return self._read(lambda mapped: mapped.locate(column, rows, values=values))

    def shard(self, index: int, columns: list[str]) -> pa.Table:
        return self._read(lambda mapped: self._table(mapped, index, columns))

    def whole_shard(self, index: int, columns: list[str]) -> CheckedFile | None:
        """The shard's file, verified, if it is local and has just these columns."""
        if self.is_remote:
            return None
        file = self._read(lambda mapped: mapped.file(index))
        with self._reading():
            file.verify()
            return file if file.unverified_batch.schema.names == columns and file.is_at_its_path() else None

    def row(self, number: int, columns: list[str]) -> pa.Table:
        shard = row_holding(self.first_rows, number)
        return self.shard(shard, columns).slice(number - int(self.first_rows[shard]), 1)

    def shards(self, columns: list[str]) -> list[pa.Table]:
        every = range(len(self.manifest.shards))
        return self._read(lambda mapped: mapped.each(lambda each: self._table(mapped, each, columns), every))

    def _table(self, mapped: Mapped, shard: int, columns: list[str]) -> pa.Table:
        table = mapped.file(shard).read_table(columns)
        if table.column_names == columns:
            return table
        # No row of this part of a JSON file had the key.
        nulls, present = pa.nulls(self.manifest.shards[shard].rows), set(table.column_names)
        arrays = [table[name] if name in present else nulls for name in columns]
        return pa.Table.from_arrays(arrays, columns)

    def take(self, rows: I64, columns: list[str]) -> pa.Table:
        is_ascending = bool((rows[1:] >= rows[:-1]).all())
        ascending = rows if is_ascending else np.sort(rows)
        borders = np.searchsorted(ascending, self.first_rows)
        shards = np.flatnonzero(np.diff(borders))
        is_scattered = not is_ascending and _FEW_SHARDS < len(shards) < len(borders) <= MAX_MAPPED_SHARDS + 1
        self._picked_shards += is_scattered * len(shards)
        if columns and is_scattered and self._picked_shards > _PICKED_SHARDS:
            with contextlib.suppress(Unsupported):
                return self._read(lambda mapped: self._scattered(mapped, rows, shards, columns))

        def part(shard: int) -> pa.Table:
            within = ascending[borders[shard] : borders[shard + 1]] - self.first_rows[shard]
            table, is_slice = self.shard(shard, columns), (np.diff(within) == 1).all()
            return table.slice(int(within[0]), len(within)) if is_slice else self._pick(table, within)

        parts = self._mapped.each(part, shards.tolist())
        table = concat_tables(parts or [self.shard(0, columns).slice(0, 0)])
        return table if is_ascending else self._pick(table, np.searchsorted(ascending, rows))

    def _scattered(self, mapped: Mapped, rows: I64, shards: I64, columns: list[str]) -> pa.Table:
        """Goes column by column, since shards of JSON may all differ in which columns they have."""
        known = self._tables.setdefault(mapped, {})
        for name in set(columns) - known.keys():
            known.setdefault(name, ShardTables(len(self.manifest.shards)))

        def add(shard: int) -> None:
            table = self._table(mapped, shard, columns)
            for place, name in enumerate(columns):
                known[name].add(shard, table.select([place]))

        is_new = np.logical_or.reduce([known[name].models[shards] < 0 for name in columns])
        mapped.each(add, shards[is_new].tolist())
        # The rows are copied in the order of the files, with one table for each type, and then reordered.
        ascending = rows[order := np.argsort(rows)]
        owners = np.searchsorted(self.first_rows, ascending, "right") - 1
        within, positions, found = ascending - self.first_rows[owners], np.empty_like(order), []
        for tables in map(known.__getitem__, columns):
            used, models = dict.fromkeys(tables.models[shards].tolist()), tables.models[owners]
            if len(used) > max(_SHARDS_LIKE_A_TYPE, len(shards) // _SHARDS_LIKE_A_TYPE):
                raise Unsupported
            groups = [np.flatnonzero(models == each) for each in used]
            table = concat_tables(tables.take(owners[group], within[group]) for group in groups)
            positions[order[np.concatenate(groups)]] = np.arange(len(rows))
            found.append(self._pick(table, positions))
        return pa.Table.from_arrays(
            [each[0] for each in found], schema=pa.schema(each.field(0) for each in found)
        )

    def _pick(self, table: pa.Table, rows: I64) -> pa.Table:
        self._picked += len(rows)
        is_cheaper = self._picked <= _SLICED_ROWS and "pyarrow.compute" not in sys.modules
        # Joining slices of a union would copy all its values for each.
        if not is_cheaper or any(map(pa.types.is_union, table.schema.types)):
            return table.take(to_arrow(rows))
        return pa.concat_tables([table.slice(row, 1) for row in rows.tolist()]).combine_chunks()

    def verify(self) -> None:
        with self._reading():
            self._mapped.each(lambda record: CheckedFile(self.folder, record).verify(), self.manifest.files)


def _files_in(folder: Place, manifest: Manifest) -> list[Place]:
    return [folder / FILE_NAME, *(folder / record.name for record in manifest.files)]


def _reopen(folder: Place, digest: str) -> Store:
    store = Store(folder)
    if store.digest != digest:
        raise DamagedError(f"{folder} holds other data than when it was pickled")
    return store

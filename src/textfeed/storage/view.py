"""Some rows or columns of a stored dataset, which look like a copy of them but read its shards."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.identity.differences import DIGEST
from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64
from textfeed._base.overwriting import InputFiles, Listing
from textfeed.encoding import Feature
from textfeed.errors import DamagedError, MissingFileError, TextfeedError
from textfeed.storage.format.manifest import ROW, Manifest
from textfeed.storage.mapped import Located
from textfeed.storage.rows import Rows
from textfeed.storage.shard_runs import as_array
from textfeed.storage.store import Store


class View(Store):
    """The rows of `parent` whose numbers the store `choice` holds, or else all of them.

    `names` has the parent's name for each column. The manifest describes the columns as that of a copy
    would, so that loaders and their states cannot tell the two apart. It lists no shards.
    """

    def __init__(self, parent: Rows, names: Mapping[str, str], choice: Store | None = None) -> None:
        self.parent, self._names, self._choice = parent, dict(names), choice
        self.folder, self.made_from = (parent.store if choice is None else choice).folder, InputFiles()
        self.close = lambda: None
        self.entry = choice  # The store in `folder`, which stays there while it is open.
        self.manifest = _renamed(parent.store.manifest, self._names)
        self.is_ascending = parent.is_ascending
        self.is_consecutive = parent.is_consecutive and choice is None
        if choice is not None and (chosen := choice.manifest.chosen):
            self.manifest = self.manifest._replace(numbers=chosen.numbers, recipe=choice.manifest.recipe)
            self._starts = np.array(chosen.starts, np.int64)
            self.is_ascending &= chosen.is_ascending

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self.parent, self._names, self._choice)

    def __len__(self) -> int:
        return len(self.parent if self._choice is None else self._choice)

    @property
    def _stores(self) -> list[Store]:
        return [self.parent.store] + ([] if self._choice is None else [self._choice])

    @property
    def input_files(self) -> list[Listing]:
        return [*(files for store in self._stores for files in store.input_files), *self.made_from]

    @property
    def is_remote(self) -> bool:
        return any(store.is_remote for store in self._stores)

    @cached_property
    def digest(self) -> str:
        choice = None if self._choice is None else [self._choice.digest, self._starts.tolist()]
        return digest_json([self.parent.recipe(), list(self._names.items()), choice])

    @cached_property
    def size(self) -> int:
        return self.parent.size * len(self) // max(len(self.parent), 1)

    @property
    def base(self) -> Store:
        return self.parent.store.base

    @property
    def names_in_base(self) -> dict[str, str]:
        older = self.parent.store.names_in_base
        return {name: older[old] for name, old in self._names.items()}

    def in_base(self, rows: range | I64) -> range | I64:
        if self._choice is not None:
            rows = self.in_parent(as_array(rows))
        return self.parent.store.in_base(self.parent.numbers_at(rows))

    @property
    def in_base_order(self) -> Store:
        if self._choice is None and self.parent.is_whole and self.parent.store is self.base:
            return self
        return View(Rows.all_of(self.base, self.parent.name), self.names_in_base)

    def in_parent(self, rows: I64) -> I64:
        """The positions of these rows in the dataset that they were chosen from."""
        if (choice := self._choice) is None:
            return rows
        found = choice.locate(ROW, rows).lists().values.astype(np.int64)
        if self._starts[-1]:
            found += self._starts[np.searchsorted(choice.first_rows, rows, "right") - 1]
        if len(found) and not 0 <= found.min() <= found.max() < len(self.parent):
            raise DamagedError(f"{choice.folder} is damaged: it names rows that {self.parent.name} lacks")
        return found

    def features(self) -> dict[str, Feature]:
        older = self.parent.store.features()
        return {name: older[old] for name, old in self._names.items() if old in older}

    def locate(self, column: str, rows: I64, *, values: bool = True) -> Located:
        return self.parent.locate(self._names[column], self.in_parent(rows), values=values)

    def take(self, rows: I64, columns: list[str]) -> pa.Table:
        table = self.parent.take(self.in_parent(rows), [self._names[name] for name in columns])
        return self._named(table, columns)

    def row(self, number: int, columns: list[str]) -> pa.Table:
        position = int(self.in_parent(np.array([number]))[0])
        return self._named(self.parent.row(position, [self._names[name] for name in columns]), columns)

    @staticmethod
    def _named(table: pa.Table, columns: list[str]) -> pa.Table:
        return table if table.column_names == columns else table.rename_columns(columns)

    def shard(self, index: int, columns: list[str]) -> pa.Table:
        """A view counts as one shard."""
        return self.take(np.arange(len(self)), columns)

    def shards(self, columns: list[str]) -> list[pa.Table]:
        return [self.shard(0, columns)]

    def verify(self) -> None:
        for store in self._stores:
            store.verify()


def route_to(rows: Rows) -> list[Any]:
    """JSON from which `open_rows` finds these rows again. Their selection must be a range."""
    store, chosen = rows.store, cast(range, rows.selection)
    span = [chosen.start, chosen.stop, chosen.step]
    if not isinstance(store, View):
        return [span, _address_of(store), store.digest]
    choice = None if store._choice is None else _address_of(store._choice)
    return [span, choice, store.digest, route_to(store.parent), store._names]


def _address_of(store: Store) -> str:
    """A URL is left out, since it may hold a password."""
    return str(store.folder) if isinstance(store.folder, Path) else store.folder.name


def _store_at(address: str, beside: Place) -> Store:
    """A cache may have moved, or be mounted elsewhere, so an entry is first looked for next to `beside`."""
    path = Path(address)
    if DIGEST.fullmatch(path.name):
        with contextlib.suppress(MissingFileError):
            return Store(beside.with_name(path.name))
    if not path.is_absolute():
        raise ValueError(address)
    return Store(path)


def open_rows(folder: Place) -> Rows:
    """A saved dataset or a cache entry. An entry of row numbers needs the entries that hold those rows."""
    store = Store(folder)
    if not (chosen := store.manifest.chosen):
        return Rows.all_of(store, store.folder.name)
    try:
        parent = _follow(store.folder, *chosen.route)
    except (TextfeedError, TypeError, ValueError, LookupError):
        raise MissingFileError(
            f"{folder} holds only the numbers of rows that are stored elsewhere, and were not found. "
            "Run the steps again, and `save` their result"
        ) from None
    names = {name: name for name in parent.store.manifest.columns}
    return Rows.all_of(View(parent, names, store if chosen.starts else None), parent.name)


def _follow(beside: Place, span: list[int], address: str | None, digest: str, *view: Any) -> Rows:
    entry = None if address is None else _store_at(address, beside)
    store = View(_follow(beside, *view[0]), view[1], entry) if view else entry
    chosen = range(*span)
    if (
        store is None
        or store.digest != digest
        or not all(0 <= row < len(store) for row in (*chosen[:1], *chosen[-1:]))
    ):
        raise ValueError(digest)
    return Rows(store, beside.name, chosen)


def _renamed(manifest: Manifest, names: dict[str, str]) -> Manifest:
    new_names = {old: name for name, old in names.items()}
    features = [
        each | {"columns": columns}
        for each in manifest.features
        if (columns := sorted(new_names[old] for old in each["columns"] if old in new_names))
    ]
    return manifest._replace(
        columns=list(names),
        numbers={name: manifest.numbers[old] for name, old in names.items() if old in manifest.numbers},
        edges={name: manifest.edges[old] for name, old in names.items() if old in manifest.edges},
        features=features,
        shards=[],
        titles=(),
        kept=(),
    )

"""The jobs that only choose rows or columns of a stored dataset. They store row numbers at most."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, to_arrow, to_numpy
from textfeed.encoding import Feature, Number
from textfeed.errors import UsageError
from textfeed.reading import Source
from textfeed.storage.build.jobs import Job, Step
from textfeed.storage.format.manifest import ROW, Chosen, NumberColumn
from textfeed.storage.rows import Rows
from textfeed.storage.store import Store
from textfeed.storage.view import View, route_to

_SUMMARY = b"textfeed.chosen"  # In the metadata of a shard's field.


class Choosing(Job):
    """Chooses rows chunk by chunk. A subclass's step returns `chosen(table, rows)`."""

    needs_stored_rows = True
    _dtype = "uint32"

    @property
    def stored_features(self) -> dict[str, Feature]:
        return {ROW: Number(self._dtype)}

    def recipe(self) -> dict[str, Any]:
        return {"stores": "chosen rows"}

    def chosen(self, table: pa.Table, rows: I64) -> pa.Table:
        """What to store for a chunk of which these rows are kept."""
        encoded = table.select(list(self.features))
        return self._shard(rows, encoded.take(to_arrow(rows)) if self.features else encoded, len(table))

    def _shard(self, rows: I64, encoded: pa.Table, passed: int) -> pa.Table:
        """`encoded` has the ids of `rows`. The numbers of the next chunk count from `passed` rows later."""
        numbers = {name: NumberColumn.of(encoded[name]) for name in self.features}
        ends = rows[[0, -1]].tolist() if len(rows) and (rows[1:] > rows[:-1]).all() else None
        column = to_arrow(rows.astype(self._dtype))
        field = pa.field(
            ROW, column.type, metadata={_SUMMARY: json.dumps([passed, len(rows), numbers, ends])}
        )
        return pa.Table.from_arrays([column], schema=pa.schema([field]))

    def summary(self, shard: pa.Table) -> Any:
        return json.loads(shard.field(ROW).metadata[_SUMMARY])

    def describe_choice(self, source: Source, summaries: list[Any]) -> Chosen:
        passed, kept, numbers, ends = zip(*summaries, strict=True)
        starts = offsets_from(np.array(passed))[:-1][np.array(kept) > 0].tolist() or [0]
        ends = tuple(itertools.compress(ends, kept))
        is_ascending = all(ends) and all(
            starts[at] + ends[at][1] < starts[at + 1] + ends[at + 1][0] for at in range(len(ends) - 1)
        )
        joined = {
            name: NumberColumn.joined([NumberColumn(*each[name]) for each in numbers], kept)
            for name in self.features
        }
        rows = source.rows if isinstance(source, _Computed) else cast(Rows, source)
        return Chosen(starts, joined, is_ascending, route_to(rows))

    def result(self, source: Source, store: Store) -> Store:
        rows = cast(Rows, source)
        return View(rows, {name: name for name in rows.store.manifest.columns}, store)


class Choose(Choosing):
    """Keeps the rows, in any order, whose numbers `compute` gives. `recipe` stands for it in the key."""

    def __init__(
        self, features: Mapping[str, Feature], recipe: Mapping[str, Any], compute: Callable[[Rows], I64]
    ) -> None:
        super().__init__(features)
        self._recipe, self._compute = dict(recipe), compute

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_compute": None}

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | self._recipe

    def input(self, source: Source) -> Source:
        rows = cast(Rows, source)
        self._dtype = "uint32" if len(rows) <= 1 << 32 else "int64"
        return _Computed(rows, self._compute, list(self.features))

    def running(self, processes: int) -> contextlib.AbstractContextManager[Step]:
        def step(table: pa.Table) -> pa.Table:
            last = table.num_columns - 1
            return self._shard(to_numpy(table.column(last).chunk(0)), table.remove_column(last), 0)

        return contextlib.nullcontext(step)


class Select(Choose):
    """Keeps some columns. `columns` lists them, or has the present name for each name in the result."""

    def __init__(self, features: Mapping[str, Feature], columns: Sequence[str] | Mapping[str, str]) -> None:
        names = dict(columns) if isinstance(columns, Mapping) else {name: name for name in columns}
        new_names = {old: name for name, old in names.items()}
        for old, feature in features.items():
            companions = feature.companions(old)
            if old in new_names:
                for name, its_old in zip(feature.companions(new_names[old]), companions, strict=True):
                    if names.get(name, its_old) != its_old:
                        raise UsageError(
                            f"the column {name!r} would hide one that goes with {new_names[old]!r}"
                        )
                    if new_names.get(its_old, name) != name:
                        del names[new_names[its_old]]
                    names[name] = its_old
            elif stray := [each for each in companions if companions[each] and each in new_names]:
                raise UsageError(f"{stray[0]!r} belongs to {old!r}, and is selected with it")
        super().__init__(features, {"select": "every row"}, self._rows_to_store)
        self.features = {name: features[old] for name, old in names.items() if old in features}
        self._names, self._source_features = names, dict(features)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_source_features": {}}

    @property
    def source_features(self) -> dict[str, Feature]:
        return self._source_features

    def _needs_numbers(self, rows: Rows) -> bool:
        """Some rows of encoded columns need a pass for their fingerprints. Else the entry is only a route."""
        return bool(self.features) and not rows.is_whole

    def _rows_to_store(self, rows: Rows) -> I64:
        return np.arange(len(rows) if self._needs_numbers(rows) else 0)

    def describe_choice(self, source: Source, summaries: list[Any]) -> Chosen:
        chosen = super().describe_choice(source, summaries)
        return chosen if self._needs_numbers(cast(_Computed, source).rows) else chosen._replace(starts=[])

    def input(self, source: Source) -> Source:
        return super().input(self._narrowed(source))

    def result(self, source: Source, store: Store) -> Store:
        rows = cast(Rows, source)
        if self._needs_numbers(rows):
            return super().result(self._narrowed(rows), store)
        view = View(rows, self._names)
        view.folder, view.entry = store.folder, store
        return view

    def _narrowed(self, source: Source) -> Rows:
        rows = cast(Rows, source)
        return Rows(View(Rows.all_of(rows.store, rows.name), self._names), rows.name, rows.selection)


class _Computed:
    """The source of `Choose`: the encoded columns of the chosen rows, and after them the rows' numbers."""

    def __init__(self, rows: Rows, compute: Callable[[Rows], I64], encoded: list[str]) -> None:
        self.rows, self._compute, self._encoded = rows, compute, encoded
        self.name, self.size, self.recipe = rows.name, rows.size, rows.recipe

    @cached_property
    def _numbers(self) -> I64:
        numbers = np.ascontiguousarray(self._compute(self.rows), np.int64)
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(self.rows):
            raise IndexError(f"{self.name} has only {len(self.rows):,} rows")
        return numbers

    def chunks(self, chunk_bytes: int) -> Iterator[_NumbersChunk]:
        numbers = self._numbers
        row_bytes = 8 + (self.size // max(len(self.rows), 1) if self._encoded else 0)
        count = max(1, chunk_bytes // row_bytes)
        for start in range(0, max(len(numbers), 1), count):
            some = numbers[start : start + count]
            rows = self.rows.select(some).in_base() if self._encoded else None
            yield _NumbersChunk(some, rows, self._encoded, self.size * len(some) // max(len(numbers), 1))


class _NumbersChunk(NamedTuple):
    numbers: I64
    rows: Rows | None
    encoded: list[str]
    size: int

    def load(self) -> pa.Table:
        numbers = to_arrow(self.numbers)
        if self.rows is None:
            return pa.Table.from_arrays([numbers], [ROW])
        return self.rows.take(np.arange(len(self.rows)), self.encoded).append_column(ROW, numbers)

    def locate(self, row: int) -> str:
        return f"row {self.numbers[row]}"

"""`View`: reads stored rows as a chain's elements or batches."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import is_list, offsets_from, one_array, to_arrow
from textfeed._base.trees import children_of, leaves, zipped
from textfeed.batching.fields import Field
from textfeed.dataset import Dataset
from textfeed.encoding import Number, Text
from textfeed.encoding.companion import Companion
from textfeed.errors import UsageError
from textfeed.reading import CHUNK_BYTES, concat_tables
from textfeed.tfds.chains.stacking import Padding, column_batches
from textfeed.tfds.chains.storing import Tables
from textfeed.tfds.chains.values import values_of

_MAX_ROWS = 8192
_HEAD_BYTES = 64 << 10


@dataclass(frozen=True, eq=False)
class View:
    """The rows of the datasets in `parts`, concatenated, or those of them that `chosen` lists.

    `structure` is a tree of column names that gives each element its form. By default an element is a dict
    of all the columns.
    """

    parts: tuple[Dataset, ...]
    structure: Any = None
    chosen: I64 | None = None

    @cached_property
    def _offsets(self) -> I64:
        return offsets_from(np.array([len(part) for part in self.parts]))

    def __len__(self) -> int:
        return int(self._offsets[-1]) if self.chosen is None else len(self.chosen)

    @cached_property
    def tree(self) -> Any:
        return {name: name for name in self.parts[0].columns} if self.structure is None else self.structure

    @property
    def is_dict(self) -> bool:
        """Whether an element is a row: each column under its own name."""
        return bool(self.tree == {name: name for name in self.columns})

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(leaves(self.tree)))

    @cached_property
    def features(self) -> dict[str, Any]:
        return {name: each for name, each in self.parts[0].stored_features.items() if name in self.columns}

    @cached_property
    def rows_at_a_time(self) -> int:
        size = sum(part.rows.size for part in self.parts)
        return int(min(CHUNK_BYTES * self._offsets[-1] // max(size, 1) + 1, _MAX_ROWS))

    def _in_parts(self, positions: I64) -> I64:
        return positions if self.chosen is None else self.chosen[positions]

    def pick(self, positions: I64) -> View:
        return replace(self, chosen=self._in_parts(positions))

    def followed_by(self, other: View) -> View | None:
        """The two views concatenated, or None if their elements differ in structure or in column names."""
        if self.tree != other.tree:
            return None
        other.check_same_ids({name: self.features.get(name) for name in self.columns})
        chosen = None
        if self.chosen is not None or other.chosen is not None:
            mine, theirs = (view._in_parts(np.arange(len(view))) for view in (self, other))
            chosen = np.concatenate([mine, theirs + self._offsets[-1]])
        return View(self.parts + other.parts, self.tree, chosen)

    def check_same_ids(self, features: Mapping[str, Any]) -> None:
        """Refuse features that differ from those of this view. None stands for a column without one."""
        for name, theirs in features.items():
            ours: Any = self.features.get(name)
            if theirs is not ours and not (type(theirs) is type(ours) and theirs.gives_same_ids(ours)):
                raise UsageError(f"the datasets encode {name!r} differently; use encode(**first.features)")

    def table(self, positions: I64) -> pa.Table:
        rows = self._in_parts(positions)
        if len(self.parts) == 1 or not len(rows):
            return self.parts[0].rows.take(rows, self.columns)
        owners = np.searchsorted(self._offsets, rows, "right") - 1
        table = concat_tables(
            self.parts[owner].rows.take(rows[owners == owner] - self._offsets[owner], self.columns)
            for owner in np.unique(owners).tolist()
        )
        return table.take(to_arrow(np.argsort(np.argsort(owners, kind="stable"))))

    def first_rows(self) -> pa.Table:
        """A few rows, to learn the columns from. They are streamed, so nothing is copied into the cache."""
        return next(iter(self.parts[0].current_source().chunks(_HEAD_BYTES))).load()

    def _column(self, table: pa.Table, name: str) -> pa.Array:
        """A column as elements show it: ids, which are stored in 2 or 4 bytes, become int64."""
        column = table[name].combine_chunks()
        if name not in self.features or isinstance(self.features[name], Number | Companion):
            return column
        return column.cast(pa.large_list(pa.int64()) if is_list(column.type) else pa.int64())

    def elements(self, positions: I64) -> list[Any]:
        table = self.table(positions)

        def of(tree: Any) -> list[Any]:
            if isinstance(tree, str):
                return values_of(self._column(table, tree))
            return zipped(tree, list(map(of, children_of(tree))))

        return of(self.tree)

    def batches(self, positions: I64, size: int, padding: Padding) -> list[Any]:
        table, borders = self.table(positions), np.append(np.arange(0, len(positions), size), len(positions))

        def of(tree: Any, its: Padding) -> list[Any]:
            if not isinstance(tree, str):
                return zipped(tree, list(map(of, children_of(tree), its.children(tree))))
            text = self._text_field(tree)
            column = self._column(table, tree) if text is None else one_array(table[tree])
            try:
                return column_batches(column, borders, its, text)
            except UsageError as error:
                raise UsageError(f"column {tree!r}: {error}") from None

        return of(self.tree, padding)

    def _text_field(self, name: str) -> Field | None:
        """How a column's ids go into a batch, if it is encoded with `Text`."""
        if not isinstance(feature := self.features.get(name), Text):
            return None
        field = Field.of(name, feature)
        aligned = [other for other, each in self.features.items() if isinstance(each, Companion)]
        if aligned and (field.template or field.limit is not None):
            raise UsageError(
                f"a batch gives {name!r} its start and end tokens and its max_length, and then "
                f"{aligned[0]!r} would not line up with it; use a Loader with a task"
            )
        return field

    def dataset(self) -> Dataset:
        """These rows and columns alone. Joining parts or dropping columns makes a copy in the cache."""
        if len(self.parts) == 1:
            rows = self.parts[0] if self.chosen is None else self.parts[0][self.chosen]
            is_whole = self.structure is None or set(self.columns) == set(self.first_rows().column_names)
            return rows if is_whole else rows.select(self.columns)
        loaders = [partial(self._table_from, row) for row in range(0, max(len(self), 1), self.rows_at_a_time)]
        chosen = None if self.chosen is None else digest_bytes(np.ascontiguousarray(self.chosen))
        recipes = [part.rows.recipe() for part in self.parts]
        content = digest_json([recipes, chosen, self.columns, list(self.features)])
        return Dataset(Tables(content, loaders, sum(part.rows.size for part in self.parts)), self.features)

    def _table_from(self, row: int) -> pa.Table:
        return self.table(np.arange(row, min(row + self.rows_at_a_time, len(self))))

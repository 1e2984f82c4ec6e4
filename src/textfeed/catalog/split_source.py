"""Runs a `Split`'s function, and presents its rows as a `Source` that storage can build from."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from textfeed._base.identity.digests import digest_json
from textfeed._base.identity.user_code import UserCode
from textfeed._base.trees import WITH_LISTS, leaves
from textfeed.catalog.columns import fingerprint
from textfeed.catalog.conforming import conform, table_of_examples
from textfeed.catalog.entry import Entry
from textfeed.catalog.key_order import KeyOrder
from textfeed.catalog.locating import Input, Location
from textfeed.catalog.parts import Part, parts_of
from textfeed.dataset import Dataset
from textfeed.errors import DataError, RowError, UsageError, show
from textfeed.reading import Chunk
from textfeed.reading.tables.grouping import group
from textfeed.reading.tables.slices import SliceChunk, cut_table
from textfeed.storage.build.jobs import Job
from textfeed.storage.options import Build

_EXAMPLES_AT_A_TIME = 512


class SplitSource:
    size = 0  # Unknown in advance.

    def __init__(
        self, entry: Entry, split: str, inputs: list[Input], limit: int | None, build: Build
    ) -> None:
        self.name = f"{entry.label} {split}"
        self.split = entry.splits[split]
        self._entry, self._split_name, self._inputs = entry, split, inputs
        self._limit, self._build = limit, build
        self._keeps_others = entry.keeps_other_columns or not entry.features
        self.keys = None if entry.order == "file" else KeyOrder(split, is_hashed=entry.order == "hashed")
        # A generator may give other rows in each run, so an interrupted build must not be resumed.
        # A random value in the recipe gives each build its own cache key.
        self._attempt = os.urandom(8).hex()
        self.job = Job({})  # For a user's generator it gets a watch, which tells whether to cache the rows.
        self._code = self._identify_code()

    def is_official(self) -> bool:
        return bool(self._inputs) and self._limit is None and all(each.is_official() for each in self._inputs)

    @functools.cached_property
    def locations(self) -> list[Location]:
        """The local paths of the split's files. The first access downloads them."""
        return [each.location() for each in self._inputs]

    @functools.cached_property
    def _rows(self) -> Any:
        keywords = {"build": self._build} if self.split.takes_build else {}
        rows = self.split.rows(*self.locations, **keywords)
        if isinstance(rows, str | dict) or not hasattr(rows, "__iter__"):
            raise UsageError(
                f"{self.name}: a split's function returns a Dataset or examples, not {show(rows)}"
            )
        return rows

    def _identify_code(self) -> dict[str, Any]:
        """The function's part of the cache key. For a user's generator, this also starts the watch."""
        split = self.split
        function = getattr(split.rows, "func", split.rows)
        if (getattr(function, "__module__", None) or "").startswith(f"{__package__}."):
            bound = [getattr(split.rows, "args", ()), getattr(split.rows, "keywords", {})]
            return {"built in": f"{function.__module__}.{function.__qualname__}", "arguments": repr(bound)}
        from textfeed.reading.generators import WatchedItems

        _ = self.locations  # Download now, or the watch would count it as the function's side effect.
        code = UserCode(split.rows, split.version, split.depends_on)
        items = WatchedItems(code, lambda: () if isinstance(self._rows, Dataset) else self._rows)
        if isinstance(self._rows, Dataset):
            if self._rows.features:
                raise UsageError(f"{self.name}: a split's Dataset must not be encoded; encode what is loaded")
            return {"dataset": self._rows.current_source().recipe(), "version": split.version}
        self.job.watch = items.watch
        items.watch.ignore([*leaves(self.locations, WITH_LISTS), *map(str, code.dependencies)])
        take = functools.partial(items.take, 1 if self._limit else _EXAMPLES_AT_A_TIME)
        self._rows = itertools.chain.from_iterable(iter(take, []))
        return items.watch.recipe

    def content(self) -> str:
        """A digest of everything that determines the rows and their order."""
        return digest_json([self._data_digest(), self._code])

    def _data_digest(self) -> str:
        """The digest for loader states. It omits the code, so it survives upgrades of Python and textfeed."""
        entry = self._entry
        shape = [fingerprint(entry.features), self._keeps_others, entry.order, self._limit]
        given = self._code.get("dataset", {}).get("content") or self._code.get("rows", {}).get("results")
        inputs = [each.identity() for each in self._inputs]
        return digest_json([entry.full_name, self._split_name, shape, given, inputs])

    def recipe(self) -> dict[str, Any]:
        return {"content": self.content(), "inputs": self._data_digest(), "attempt": self._attempt}

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        tables = self._tables()
        first = list(itertools.islice(tables, 1)) or [self._table_of([])]
        slices = (
            each
            for table in itertools.chain(first, tables)
            for each in cut_table(table, self.name, 0, None, chunk_bytes)
        )
        for some, _ in group(slices, chunk_bytes, self.size):
            yield SliceChunk(some, sum(each.length for each in some))

    def _tables(self) -> Iterator[pa.Table]:
        if isinstance(self._rows, Dataset):
            return self._tables_of_parts(parts_of(self._rows.current_source()))
        rest = iter(self._rows)
        first = list(itertools.islice(rest, 1))
        items = itertools.chain(first, rest)
        are_parts = first and isinstance(first[0], Part)
        return self._tables_of_parts(items) if are_parts else self._tables_of_examples(items)

    def _tables_of_parts(self, parts: Iterator[Part]) -> Iterator[pa.Table]:
        left = self._limit
        for whole in parts:
            part = whole.slice(0, left)
            try:
                if self.keys:
                    self.keys.add(part.keys.tolist())
                yield conform(part.table, self._entry.features, keep_others=self._keeps_others)
            except RowError as error:
                raise DataError(f"{part.locate(error.row)}: {error.cause}") from None
            if left is not None and not (left := left - len(part)):
                return

    def _tables_of_examples(self, items: Iterator[Any]) -> Iterator[pa.Table]:
        pairs = (
            item if isinstance(item, tuple) and len(item) == 2 else (number, item)
            for number, item in enumerate(itertools.islice(items, self._limit))
        )
        while batch := list(itertools.islice(pairs, _EXAMPLES_AT_A_TIME)):
            try:
                if self.keys:
                    self.keys.add(key for key, _ in batch)
                yield self._table_of([example for _, example in batch])
            except RowError as error:
                raise DataError(f"{self.name}, example {show(batch[error.row][0])}: {error.cause}") from None

    def _table_of(self, examples: list[Any]) -> pa.Table:
        return table_of_examples(examples, self._entry.features, keep_others=self._keeps_others)

"""Stores the elements that a chain's functions computed, as the rows of a dataset."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.ragged import dtype_of, is_list
from textfeed._base.trees import leaves, map_leaves, unzipped
from textfeed.dataset import Dataset
from textfeed.errors import DataError, RowError
from textfeed.reading.tables.slices import Slice, SliceChunk, serialise
from textfeed.tfds.chains.values import column_of


@dataclass(frozen=True)
class Tables:
    """A `reading.Source` with a chunk for each table in `loaders`. `content` is a digest of them all."""

    content: str
    loaders: Sequence[Callable[[], pa.Table]]
    size: int
    name = "a chain"

    def recipe(self) -> dict[str, Any]:
        return {"content": self.content}

    def chunks(self, chunk_bytes: int) -> Iterator[SliceChunk]:
        first, share = 0, self.size // len(self.loaders)
        for table in (load() for load in self.loaders):
            rows = range(first, first := first + len(table))
            yield SliceChunk([Slice(table, f"{self.name}, row", rows, table.nbytes, share)], share)


def dataset_of(
    blocks: Iterable[list[Any]], features: Mapping[str, Any], types: pa.Schema
) -> tuple[Dataset, Any]:
    """A dataset of the elements, and the `View.structure` that gives them back.

    `features` and `types` describe the columns that the elements came from. A dict's value keeps its feature
    if it still fits the stored type. The members of tuples become the columns "0", "1" and so on.
    """
    tables: list[pa.Table] = []
    first: list[Any] = []
    structure = None
    for block in blocks:
        first = first or block[:1]  # It goes before each block, so that all are checked against its form.
        if isinstance(first[0], dict):
            names, values = list(map(str, first[0])), unzipped(first + block)
        else:
            structure, values = _numbered(first[0]), _values_of_leaves(first + block)
            names = list(leaves(structure))
        try:
            columns = [column_of(each[1:], name) for name, each in zip(names, values, strict=True)]
        except RowError as error:
            raise DataError(f"element {sum(map(len, tables)) + error.row}: {error.cause}") from None
        tables.append(pa.Table.from_arrays(columns, names))
    tables = tables or [pa.Table.from_arrays([], [])]
    kept = {}
    for name in features if structure is None else ():
        if (index := tables[0].schema.get_field_index(name)) >= 0:
            cast = [_as_stored(table[name].combine_chunks(), types.field(name).type) for table in tables]
            if all(column is not None for column in cast):
                tables = [one.set_column(index, name, each) for one, each in zip(tables, cast, strict=True)]
                kept[name] = features[name]
    content = digest_json([[digest_bytes(serialise(table)) for table in tables], list(kept)])
    source = Tables(content, [table.slice for table in tables], sum(table.nbytes for table in tables))
    return Dataset(source, kept), structure


def _numbered(tree: Any) -> Any:
    numbers = itertools.count()
    return map_leaves(lambda _: str(next(numbers)), tree)


def _values_of_leaves(elements: list[Any]) -> list[list[Any]]:
    if not isinstance(elements[0], dict | tuple):
        return [elements]
    return [values for child in unzipped(elements) for values in _values_of_leaves(child)]


def _as_stored(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The column cast to `kind`, or None if its values do not fit."""
    if column.null_count or is_list(column.type) != is_list(kind):
        return None
    items, wanted = (column.values, kind.value_type) if is_list(kind) else (column, kind)
    is_alike = pa.types.is_floating if dtype_of(wanted).kind == "f" else pa.types.is_integer
    fits = not items.null_count and (is_alike(items.type) or not len(items))
    try:
        return column.cast(kind) if fits else None
    except pa.ArrowInvalid:
        return None

"""Reading for the built-in datasets and the Hub: whole tables at a time, instead of a dict for each row."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import python_values
from textfeed._base.ragged import one_array, to_arrow
from textfeed.errors import DataError
from textfeed.reading import CHUNK_BYTES, Source, check_options, open_source
from textfeed.reading.files.compression import Unpacked
from textfeed.reading.files.inputs import Files
from textfeed.reading.files.paths import find_files
from textfeed.reading.tables.buffers import table_of
from textfeed.reading.tables.values import column_from_values
from textfeed.storage.build.row_jobs import rows_of

Examples = Iterator[tuple[Any, dict[str, Any]]]


@dataclass(frozen=True)
class Part:
    """Some rows of a split, with the sort key of each. `locate(row)` names its file and line, for errors."""

    table: pa.Table
    keys: Any  # A NumPy array.
    locate: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> pa.Array:
        return one_array(self.table[column])

    def values(self, column: str) -> list[Any]:
        return python_values(self[column])

    def with_columns(self, columns: Mapping[str, Any]) -> Part:
        """The same rows with only these columns, given as Arrow arrays, NumPy arrays of numbers, or lists."""
        arrays = {name: _array(values, name) for name, values in columns.items()}
        return dataclasses.replace(self, table=table_of(arrays, len(self)))

    def with_keys(self, keys: Any) -> Part:
        return dataclasses.replace(self, keys=np.asarray(keys))

    def where(self, mask: Any) -> Part:
        rows = np.flatnonzero(np.asarray(mask))
        return Part(self.table.take(to_arrow(rows)), self.keys[rows], lambda row: self.locate(int(rows[row])))

    def slice(self, start: int, stop: int | None = None) -> Part:
        return Part(self.table[start:stop], self.keys[start:stop], lambda row: self.locate(start + row))


def _array(values: Any, name: str) -> pa.Array:
    if isinstance(values, list):
        return column_from_values(values, name)
    return to_arrow(values) if isinstance(values, np.ndarray) else values


def parts_of(source: Source) -> Iterator[Part]:
    """The chunks of a source, with row numbers as keys."""
    first = 0
    for chunk in source.chunks(CHUNK_BYTES):
        table = chunk.load()
        yield Part(table, np.arange(first, first + len(table)), chunk.locate)
        first += len(table)


def read_parts(location: Any, **options: Any) -> Iterator[Part]:
    return filter(len, parts_of(open_source(location, **options)))


def lines(location: Any, **options: Any) -> Iterator[Part]:
    return read_parts(location, format="text", **options)


def texts(location: Any, **options: Any) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each line or paragraph, with a function that says where it is."""
    for part in lines(location, **options):
        for row, text in enumerate(part.values("text")):
            yield text, functools.partial(part.locate, row)


def examples_in(
    parts: Iterator[Part], examples_of: Callable[[dict[str, Any]], Examples], dataset: str
) -> Examples:
    """The keys and examples that the nested records of a JSON file hold."""
    for part in parts:
        for row, record in enumerate(rows_of(part.table, {})):
            try:
                yield from examples_of(record)
            except (LookupError, TypeError, AttributeError) as error:
                raise DataError(f"{part.locate(row)} is not in the layout of {dataset}: {error!r}") from None


def raw_files(location: str | list[str]) -> Iterator[tuple[str, Unpacked]]:
    """The name and the unpacked bytes of each file or archive member."""
    paths = [location] if isinstance(location, str) else location
    for file in Files([entry for path in paths for entry in find_files(path)], check_options("text", {})):
        with file.open() as stream:
            yield file.name, file.unpacked(stream)


def paired(sides: Mapping[str, Iterator[Part]]) -> Iterator[Part]:
    """Joins the lines of two parallel files into a column for each. The keys are those of the first."""
    (left_name, lefts), (right_name, rights) = ((name, filter(len, parts)) for name, parts in sides.items())
    left, right = next(lefts, None), next(rights, None)
    while left and right:
        count = min(len(left), len(right))
        yield left.slice(0, count).with_columns(
            {left_name: left["text"][:count], right_name: right["text"][:count]}
        )
        left, right = left.slice(count) or next(lefts, None), right.slice(count) or next(rights, None)
    if rest := left or right:
        raise DataError(f"{rest.locate(0)} has no partner: parallel files must be equally long")

"""A source whose tables pass through a function."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from textfeed._base.overwriting import InputFiles, inputs_of
from textfeed.errors import DataError, RowError
from textfeed.reading.parts import parts_of
from textfeed.reading.source import Chunk, Source
from textfeed.reading.titles import titles_of

Change = Callable[[pa.Table], pa.Table]


def unchanged(table: pa.Table) -> pa.Table:
    return table


class Changed:
    """`change` must not add, drop or reorder rows. `described` identifies it in the cache key."""

    def __init__(self, source: Source, change: Change = unchanged, described: Mapping[str, Any] = {}) -> None:
        self.source, self.change, self.described = source, change, described
        self.name, self.titles = source.name, titles_of(source)

    @property
    def input_files(self) -> InputFiles:
        return inputs_of(self.source)

    @property
    def size(self) -> int:
        return self.source.size

    def recipe(self) -> dict[str, Any]:
        return self.source.recipe() | dict(self.described)

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return (_ChangedChunk(chunk, self.change) for chunk in self.source.chunks(chunk_bytes))

    def parts(self) -> Iterator[Source]:
        return (type(self)(part, self.change, self.described) for part in parts_of(self.source))


class _ChangedChunk(NamedTuple):
    chunk: Chunk
    change: Change

    @property
    def size(self) -> int:
        return self.chunk.size

    def load(self) -> pa.Table:
        try:
            return self.change(self.chunk.load())
        except RowError as error:
            raise DataError(f"{self.locate(error.row)}: {error.cause}") from None

    def locate(self, row: int) -> str:
        return self.chunk.locate(row)

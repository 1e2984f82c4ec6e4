"""A source whose tables pass through a function."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from textfeed._base.overwriting import InputFiles, inputs_of
from textfeed.errors import DataError, RowError
from textfeed.reading.source import Chunk, Source
from textfeed.reading.titles import Titles, titles_of


@dataclass(frozen=True)
class Changed:
    """`change` must not add, drop or reorder rows. `described` identifies it in the cache key."""

    source: Source
    change: Callable[[pa.Table], pa.Table]
    described: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def input_files(self) -> InputFiles:
        return inputs_of(self.source)

    @property
    def titles(self) -> Titles:
        return titles_of(self.source)

    def recipe(self) -> dict[str, Any]:
        return self.source.recipe() | dict(self.described)

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return (_ChangedChunk(chunk, self.change) for chunk in self.source.chunks(chunk_bytes))


@dataclass(frozen=True)
class _ChangedChunk:
    chunk: Chunk
    change: Callable[[pa.Table], pa.Table]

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

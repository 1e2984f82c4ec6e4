"""What every reader gives the rest of textfeed: rows, a chunk at a time."""

from collections.abc import Iterator
from typing import Any, Protocol

import pyarrow as pa

CHUNK_BYTES = 4 << 20


class Chunk(Protocol):
    """Some consecutive rows, not yet parsed. Making one is cheap; `load` does the work, on any thread."""

    @property
    def size(self) -> int:
        """This chunk's share of `Source.size`."""

    def load(self) -> pa.Table:
        """The rows, perhaps none. Strings are valid UTF-8."""

    def locate(self, row: int) -> str:
        """Where a row of this chunk came from, such as `train.tsv, line 12`. Only errors call this."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """A short name for people. It is never part of a cache key, and holds no credentials."""

    @property
    def size(self) -> int:
        """The amount of input in bytes, for progress."""

    def recipe(self) -> dict[str, Any]:
        """The source's part of the cache key, as JSON: `content`, a digest of the input as it is now, and
        the reader's options. It holds no path, so moving a file keeps the key."""

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        """At least one chunk. Their boundaries depend on the recipe and `chunk_bytes` alone."""

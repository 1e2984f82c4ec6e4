"""Reading some columns of a whole dataset in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from textfeed.reading import CHUNK_BYTES
from textfeed.storage.rows import Rows


class HasRows(Protocol):
    @property
    def rows(self) -> Rows: ...


def scan(data: HasRows, columns: Sequence[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield the columns a few megabytes at a time, each part with the number of its first row."""
    for chunk in data.rows.chunks(CHUNK_BYTES):
        first = chunk.start
        for part in data.rows.take(np.arange(chunk.start, chunk.stop), list(columns)).to_batches():
            if len(part):
                yield first, part
            first += len(part)

"""What the first lines of a vector file tell, and the columns that its rows become."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged, join_lists, to_arrow
from textfeed.reading.tables.buffers import table_of

TOKEN, VECTOR = "token", "vector"
HEADER = re.compile(rb"[ \t]*(\d{1,15})[ \t]+([1-9]\d{0,6})[ \t\r]*(?:\n|\Z)")


class Header(NamedTuple):
    file: str
    is_binary: bool
    dim: int
    declared_rows: int | None  # None if the file has no header line.


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def table_from(tokens: Ragged, vectors: NDArray[np.float32]) -> pa.Table:
    """Tokens stay bytes, so that a cache hit can warn again about those that are not UTF-8."""
    count, dim = vectors.shape
    buffers = [None, pa.py_buffer(tokens.offsets.astype(np.int32)), pa.py_buffer(tokens.values)]
    columns = {
        TOKEN: pa.Array.from_buffers(pa.binary(), count, buffers),
        VECTOR: join_lists(np.arange(count + 1) * dim, to_arrow(vectors.reshape(-1))),
    }
    return table_of(columns, count)

"""Arrow arrays over NumPy buffers. `pa.array` and `to_numpy` would import pandas where it is installed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import JSON
from textfeed._base.kernels import I32

Flags = NDArray[np.bool_]


def offsets_from(lengths: Iterable[int]) -> I32:
    ends = np.cumsum(np.fromiter(lengths, np.int64))
    if len(ends) and ends[-1] >= 2**31:
        raise OverflowError("more than 2 GiB in one column of one chunk")
    return np.concatenate([[0], ends]).astype(np.int32)


def _bits(flags: Flags | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def string_array(offsets: I32, data: Any, valid: Flags | None = None) -> pa.Array:
    buffers = [_bits(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def json_array(texts: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(JSON, texts)


def number_array(numbers: NDArray[Any], valid: Flags | None = None) -> pa.Array:
    data = _bits(numbers) if numbers.dtype == bool else pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [_bits(valid), data])


def list_array(offsets: I32, items: pa.Array, valid: Flags | None = None) -> pa.Array:
    buffers = [_bits(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])


def struct_array(fields: Mapping[str, pa.Array], length: int, valid: Flags | None = None) -> pa.Array:
    kind = pa.struct([(name, field.type) for name, field in fields.items()])
    return pa.Array.from_buffers(kind, length, [_bits(valid)], children=list(fields.values()))


def table_of(columns: Mapping[str, pa.Array], length: int) -> pa.Table:
    """A table that knows its length even if it has no columns."""
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(struct_array(columns, length))])

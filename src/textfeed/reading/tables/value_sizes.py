"""The sizes of Arrow values once expanded. Dictionaries, views and runs store one value for many rows."""

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from textfeed._base.kernels import I64
from textfeed._base.ragged import dtype_of, offsets_from, to_numpy

VALUE_BYTES = 4  # The least that any value counts as.
_is_a = pa.types
_SHARING = {
    pa.lib.Type_DICTIONARY, pa.lib.Type_STRING_VIEW, pa.lib.Type_BINARY_VIEW, pa.lib.Type_LIST_VIEW,
    pa.lib.Type_LARGE_LIST_VIEW, pa.lib.Type_RUN_END_ENCODED, pa.lib.Type_DENSE_UNION,
}  # fmt: skip
_BYTES = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def shares_values(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return shares_values(kind.storage_type)
    return kind.id in _SHARING or any(shares_values(kind.field(each).type) for each in range(kind.num_fields))


def value_sizes(array: pa.Array) -> I64:
    """About how many bytes each value takes."""
    if isinstance(array, pa.ExtensionArray):
        return value_sizes(array.storage)
    if not len(array):
        return np.zeros(0, np.int64)
    rows = slice(array.offset, array.offset + len(array))
    sizes: I64 = np.add(_content_sizes(array, rows), VALUE_BYTES, dtype=np.int64)
    if bits := array.null_count and array.buffers()[0]:
        indices = np.arange(rows.start, rows.stop)
        sizes[np.frombuffer(bits, np.uint8)[indices >> 3] >> (indices & 7) & 1 == 0] = VALUE_BYTES
    return sizes


def _content_sizes(array: pa.Array, rows: slice) -> I64:
    kind = array.type
    if _is_a.is_dictionary(kind) and len(entries := value_sizes(array.dictionary)):
        return entries.take(_numbers(array, 1, dtype_of(kind.index_type))[rows], mode="clip")
    if kind in _BYTES:
        offsets = _numbers(array, 1, np.int32 if kind in _BYTES[:2] else np.int64)
        return offsets[1:][rows] - offsets[rows]
    if _is_a.is_string_view(kind) or _is_a.is_binary_view(kind):
        return _numbers(array, 1, np.int32)[::4][rows]
    if _is_a.is_run_end_encoded(kind):
        runs = np.searchsorted(to_numpy(array.run_ends), np.arange(rows.start, rows.stop), "right")
        return value_sizes(array.values)[runs]
    sizes = np.full(len(array), kind.byte_width if _is_a.is_fixed_size_binary(kind) else 0)
    if _is_a.is_struct(kind) or (_is_a.is_union(kind) and kind.mode == "sparse"):
        sizes += sum(value_sizes(array.field(index)) for index in range(kind.num_fields))
    elif _is_a.is_union(kind):
        codes, indices = _numbers(array, 1, np.int8)[rows], _numbers(array, 2, np.int32)[rows]
        for index, code in enumerate(kind.type_codes):
            sizes[codes == code] += value_sizes(array.field(index))[indices[codes == code]]
    elif kind.num_fields:
        starts, ends = _item_spans(array, rows)
        first = int(starts.min())
        before = offsets_from(value_sizes(array.values[first : int(ends.max())]))
        sizes += before[ends - first] - before[starts - first]
    return sizes


def _item_spans(array: pa.Array, rows: slice) -> tuple[I64, I64]:
    """Where each list or map starts and ends among the array's `values`."""
    kind = array.type
    if _is_a.is_fixed_size_list(kind):
        starts = np.arange(rows.start, rows.stop) * kind.list_size
        return starts, starts + kind.list_size
    width = np.int64 if _is_a.is_large_list(kind) or _is_a.is_large_list_view(kind) else np.int32
    offsets = _numbers(array, 1, width)[rows.start : rows.stop + 1].astype(np.int64)
    if _is_a.is_list_view(kind) or _is_a.is_large_list_view(kind):
        return offsets[: len(array)], offsets[: len(array)] + _numbers(array, 2, width)[rows]
    return offsets[:-1], offsets[1:]


def _numbers(array: pa.Array, buffer: int, dtype: DTypeLike) -> I64:
    """A whole buffer as numbers. The entries for null values may hold anything."""
    data = array.buffers()[buffer]
    return np.frombuffer(data, dtype, data.size // np.dtype(dtype).itemsize)

"""Copies rows that are scattered over many shards, at a cost that does not grow with the number of shards.

Arrow's `take` needs one call for each shard, or else joins the shards first. A shuffled selection needs every
shard for each of its chunks, so here the rows are copied from the addresses of the shards' buffers.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64, U8, lend
from textfeed._base.ragged import is_list, is_string, offsets_from, ranges
from textfeed.storage.mapped import Located


class Unsupported(Exception):
    """The rows are left to Arrow, for their type, their many types, or an overflow of offsets."""


class ShardTables:
    """One column of a store's shards. It must be validated, since its offsets reach a kernel."""

    def __init__(self, shards: int) -> None:
        # For each shard that has been added: the first added shard with the same schema. Otherwise -1.
        self.models = np.full(shards, -1)
        self._models_by_schema: dict[bytes, int] = {}
        self._tables: dict[int, pa.Table] = {}
        self._addresses: dict[int, I64] = {}  # By model, with shape (buffers, shards). An absent buffer is 0.

    def add(self, shard: int, table: pa.Table) -> None:
        """Threads may race to add a shard. `models` is written last, and the first table is kept."""
        table = self._tables.setdefault(shard, table)
        model = self._models_by_schema.setdefault(table.schema.serialize().to_pybytes(), shard)
        buffers = [buffer for column in table.columns for buffer in column.chunk(0).buffers()]
        addresses = self._addresses.setdefault(model, np.zeros((len(buffers), len(self.models)), np.int64))
        addresses[:, shard] = [lend(buffer) if buffer else 0 for buffer in buffers]
        self.models[shard] = model

    def take(self, shards: I64, rows: I64) -> pa.Table:
        """Row `rows[i]` of shard `shards[i]`. These shards must have one model."""
        model = int(self.models[shards[0]])
        schema, buffers = self._tables[model].schema, iter(self._addresses[model])
        arrays = [_runs(kind, buffers, shards, rows, np.ones_like(rows)) for kind in schema.types]
        return pa.Table.from_arrays(arrays, schema=schema)


def _runs(kind: pa.DataType, buffers: Iterator[I64], shards: I64, starts: I64, lengths: I64) -> pa.Array:
    """Joins a run of items from each of `shards`. `buffers` yields addresses in `Array.buffers` order."""
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_runs(kind.storage_type, buffers, shards, starts, lengths))
    count, validity = int(lengths.sum()), next(buffers)
    parts = [_bits(validity[shards], starts, lengths) if validity.any() else None]
    children = []
    if pa.types.is_null(kind):
        return pa.nulls(count)
    if pa.types.is_struct(kind):
        children = [_runs(field.type, buffers, shards, starts, lengths) for field in kind]
    elif pa.types.is_boolean(kind):
        parts.append(_bits(next(buffers)[shards], starts, lengths))
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_fixed_size_binary(kind):
        parts.append(_bytes(next(buffers)[shards] + starts * kind.byte_width, lengths * kind.byte_width))
    elif pa.types.is_union(kind) and kind.mode == "dense":
        codes = _bytes(next(buffers)[shards] + starts, lengths)
        items = _bytes(next(buffers)[shards] + 4 * starts, 4 * lengths).view(np.int32).astype(np.int64)
        shards, places = np.repeat(shards, lengths), np.empty(count, np.int32)
        for field, code in zip(kind, kind.type_codes, strict=True):
            chosen = np.flatnonzero(codes == code)
            places[chosen] = np.arange(len(chosen))
            children.append(_runs(field.type, buffers, shards[chosen], items[chosen], np.ones_like(chosen)))
        parts += [codes, places.view(np.uint8)]
    elif is_list(kind) or is_string(kind) or pa.types.is_binary(kind) or pa.types.is_map(kind):
        width = 8 if pa.types.is_large_list(kind) or pa.types.is_large_string(kind) else 4
        shards = np.repeat(shards, lengths)
        pairs = _bytes(next(buffers)[shards] + ranges(starts, lengths) * width, np.full(count, 2 * width))
        starts, stops = pairs.view(f"i{width}").reshape(-1, 2).T.astype(np.int64, order="C")
        offsets = offsets_from(lengths := stops - starts)
        if offsets[-1] >> 8 * width - 1:
            raise Unsupported
        parts.append(offsets.astype(f"i{width}"))
        if kind.num_fields:
            children = [_runs(kind.field(0).type, buffers, shards, starts, lengths)]
        else:
            parts.append(_bytes(next(buffers)[shards] + starts, lengths))
    else:
        raise Unsupported
    wrapped = [None if part is None else pa.py_buffer(part) for part in parts]
    return pa.Array.from_buffers(kind, count, wrapped, children=children)


def _bytes(addresses: I64, sizes: I64) -> U8:
    return Located(addresses, sizes, np.dtype(np.uint8), None).lists().values


def _bits(bitmaps: I64, starts: I64, lengths: I64) -> U8:
    """Joins runs of bits. A shard without nulls has no bitmap, which stands for ones."""
    items, bitmaps = ranges(starts, lengths), np.repeat(bitmaps, lengths)
    bits, stored = np.ones(len(items), np.uint8), np.flatnonzero(bitmaps)
    items = items[stored]
    bits[stored] = _bytes(bitmaps[stored] + (items >> 3), np.ones_like(items)) >> (items & 7) & 1
    return np.packbits(bits, bitorder="little")

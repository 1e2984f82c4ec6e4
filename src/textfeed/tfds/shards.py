"""The TFRecord shards of one split that TFDS prepared, as a source whose columns follow its features."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import to_numpy
from textfeed.errors import DataError, RowError
from textfeed.reading.file_source import FileSource
from textfeed.reading.files.inputs import Input
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.formats.tfrecord.examples import BYTES, FLOATS, INTEGERS, Examples
from textfeed.reading.formats.tfrecord.reader import ColumnType, RecordReader
from textfeed.reading.options import Options
from textfeed.reading.tables.buffers import list_array, struct_array, table_of
from textfeed.tfds import features


class Shards(FileSource):
    def __init__(
        self, paths: Sequence[Path], lengths: Sequence[int], described: features.FeatureConnector
    ) -> None:
        reader = _ShardReader(dict(zip(map(str, paths), lengths, strict=True)), described)
        settings = {"features": repr(described), "lengths": list(lengths)}
        super().__init__(
            [FoundFile(str(path), str(path)) for path in paths], reader.options, reader, settings
        )


class _ShardReader(RecordReader):
    def __init__(self, lengths: Mapping[str, int], described: features.FeatureConnector) -> None:
        super().__init__(Options("tfrecord"))
        self._lengths, self._described = lengths, described

    def batches(self, file: Input, chunk_bytes: int) -> Iterator[tuple[Examples, float]]:
        count, expected = 0, self._lengths[file.name]
        for examples, fraction in super().batches(file, chunk_bytes):
            count += len(examples)
            yield examples, fraction
        if count != expected:
            raise DataError(f"{file.name} has {count:,} records, but dataset_info.json says {expected:,}")

    def to_table(self, batch: Examples) -> pa.Table:
        return table_of(_children(batch, self._described, "", 0), len(batch))


def _children(examples: Examples, feature: Any, prefix: str, depth: int) -> dict[str, pa.Array]:
    """`depth` counts the sequences around the feature."""
    if isinstance(feature, features.Sequence):
        return _children(examples, feature.feature, prefix, depth + 1)
    return {name: _column(examples, child, prefix + name, depth) for name, child in feature.items()}


def _column(examples: Examples, feature: Any, key: str, depth: int) -> pa.Array:
    if isinstance(feature, features.Sequence):
        return _column(examples, feature.feature, key, depth + 1)
    if isinstance(feature, Mapping):
        return struct_array(_children(examples, feature, f"{key}/", depth), len(examples))
    scalar = pa.from_numpy_dtype(feature.dtype)
    kind = BYTES if scalar == pa.string() else FLOATS if pa.types.is_floating(scalar) else INTEGERS
    shape = (None,) * min(depth, 1) + feature.shape
    key_of_values = key if depth < 2 else f"{key}/ragged_flat_values"
    column = examples.column(key_of_values)
    stored = ColumnType(kind, is_single=not shape).array(key_of_values, column)
    if not shape:
        return _cast(stored, scalar, key)
    values = _reshaped(_cast(stored.values, scalar, key), column.offsets, shape, key)
    for level in reversed(range(depth - 1)):
        name = f"{key}/ragged_row_lengths_{level}"
        lengths = examples.column(name)
        sizes = to_numpy(ColumnType(INTEGERS, is_single=False).array(name, lengths).values)
        ends, own = np.concatenate([[0], sizes.cumsum()]), to_numpy(values.offsets)
        is_wrong = ends[lengths.offsets] != own
        if is_wrong.any() or ((sizes < 0) | (sizes > own[-1])).any():
            raise RowError(int(is_wrong[1:].argmax()), f"{name!r} does not fit its values")
        values = list_array(lengths.offsets, list_array(ends.astype(np.int32), values.values))
    return values


def _cast(values: pa.Array, kind: pa.DataType, key: str) -> pa.Array:
    if values.type == kind:
        return values
    try:
        return values.view(kind) if kind == pa.uint64() else values.cast(kind)
    except pa.ArrowException as error:
        raise DataError(f"the records' {key!r} does not fit {kind}: {error}") from None


def _reshaped(values: pa.Array, offsets: Any, shape: tuple[int | None, ...], key: str) -> pa.Array:
    """Restores the axes of tensors, which are stored flat. Only the first axis may vary in length."""
    for size in reversed(shape[1:]):
        if not size:
            raise DataError(f"{key!r} has the shape {shape}, which its flat values do not tell")
        if len(wrong := np.flatnonzero(offsets % size)):
            raise RowError(int(wrong[0]) - 1, f"{key!r} does not have the shape {shape}")
        values = list_array(np.arange(0, len(values) + 1, size).astype(np.int32), values)
        offsets = offsets // size
    return list_array(offsets, values)

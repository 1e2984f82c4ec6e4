"""Parquet and Arrow IPC files."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from textfeed.errors import UsageError
from textfeed.reading.columns import Selection
from textfeed.reading.inputs import Input
from textfeed.reading.ipc_sizes import unpacked_sizes
from textfeed.reading.options import Options
from textfeed.reading.slices import BATCH_ROWS, Slice, cut_table
from textfeed.reading.streams import Allowance, unpacking
from textfeed.reading.tables import empty_batch, needed_columns, normalise

# A batch, and how much of its file it is.
_Batches = Iterator[tuple[pa.RecordBatch, float]]

_IPC_FILE_MAGIC = b"ARROW1"
_TEXT_TYPES = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
_VALUE_BYTES = 4


def cut_columnar(files: Iterable[Input], options: Options, chunk_bytes: int) -> Iterator[Slice]:
    read = _parquet_batches if options.format == "parquet" else _ipc_batches
    for file in files:
        with _seekable(file) as stored, unpacking(file.name):
            try:
                number, allowance = 1, file.allowance()
                for batch, fraction in read(stored, options.columns, chunk_bytes, allowance):
                    allowance.spend(sum(map(_repeated_bytes, batch.columns)))
                    table = normalise(batch, options.columns)
                    share = int(file.share * fraction)
                    yield from cut_table(table, f"{file.name}, row", number, share, chunk_bytes)
                    number += len(table)
            except UsageError as error:
                raise UsageError(f"{file.name}: {error}") from None


@contextlib.contextmanager
def _seekable(file: Input) -> Iterator[Any]:
    if file.plain_path:
        with pa.OSFile(file.plain_path) if isinstance(file.plain_path, str) else file.open() as plain:
            yield plain
        return
    with file.open() as stored, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file.unpacked(stored), copy)
        yield copy


def _repeated_bytes(column: pa.Array) -> int:
    """What a column of dictionary-encoded text takes once each row has its own copy."""
    if not pa.types.is_dictionary(column.type) or column.type.value_type not in _TEXT_TYPES:
        return 0
    import pyarrow.compute as pc

    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _declared_bytes(part: Any) -> int:
    """Of one column in one row group. A run of equal values is stored in a few bytes, however long."""
    return int(max(part.total_uncompressed_size, part.num_values * _VALUE_BYTES))


def _repeats_text(part: Any) -> bool:
    if part.physical_type != "BYTE_ARRAY" or not part.has_dictionary_page:
        return False
    indices = part.total_compressed_size - (part.data_page_offset - part.dictionary_page_offset)
    return bool(indices < _VALUE_BYTES * part.num_values)


def _parquet_batches(
    stored: IO[bytes], selection: Selection | None, chunk_bytes: int, allowance: Allowance
) -> _Batches:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(stored)
    metadata = parquet.metadata
    columns = needed_columns(parquet.schema_arrow.names, selection)
    prefixes = tuple(f"{name}." for name in columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    parts = [rows.column(number) for rows in groups for number in range(metadata.num_columns)]
    parts = [part for part in parts if f"{part.path_in_schema}.".startswith(prefixes)]
    allowance.spend(sum(map(_declared_bytes, parts)))
    # These are read as dictionaries, so that they can be measured before they are spelled out.
    texts = {field.name for field in parquet.schema_arrow if field.type in _TEXT_TYPES}
    repeating = texts & {part.path_in_schema for part in parts if _repeats_text(part)}
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    parquet = pq.ParquetFile(stored, metadata=metadata, read_dictionary=list(repeating), **options)
    if not metadata.num_rows:
        yield empty_batch(parquet.schema_arrow), 1
    for number in range(metadata.num_row_groups):
        rows = metadata.row_group(number)
        fitting = chunk_bytes * rows.num_rows // max(1, rows.total_byte_size)
        # A quarter of a chunk, so that grouping fills chunks well.
        batch_rows = min(max(fitting // 4, 1), BATCH_ROWS)
        for batch in parquet.iter_batches(batch_rows, [number], columns, use_threads=False):
            yield batch, len(batch) / metadata.num_rows


def _ipc_batches(
    stored: IO[bytes], selection: Selection | None, chunk_bytes: int, allowance: Allowance
) -> _Batches:
    size = stored.seek(0, 2)
    stored.seek(0)
    is_file = stored.read(len(_IPC_FILE_MAGIC)) == _IPC_FILE_MAGIC
    allowance.spend(sum(unpacked_sizes(stored, has_footer=is_file)))
    opener = pa.ipc.open_file if is_file else pa.ipc.open_stream
    stored.seek(0)
    names = opener(stored).schema.names
    needed = sorted(map(names.index, needed_columns(names, selection)))
    stored.seek(0)
    reader = opener(stored, options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=needed))
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
    position, is_empty = 0, True
    for batch in batches:
        fraction = 1 / reader.num_record_batches if is_file else (stored.tell() - position) / size
        position, is_empty = stored.tell(), is_empty and not len(batch)
        for start in range(0, len(batch), BATCH_ROWS):
            rows = batch.slice(start, BATCH_ROWS)
            yield rows, fraction * len(rows) / len(batch)
    if is_empty:
        yield empty_batch(reader.schema), 1

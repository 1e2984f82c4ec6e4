"""Parquet and Arrow IPC files."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from textfeed.errors import UsageError
from textfeed.reading.columns import Selection
from textfeed.reading.entries import compression_of
from textfeed.reading.inputs import Input
from textfeed.reading.options import Options
from textfeed.reading.slices import BATCH_ROWS, Slice, cut_table
from textfeed.reading.streams import Unpacked, unpacking
from textfeed.reading.tables import empty_batch, needed_columns, normalise

# A batch, and how much of its file it is.
_Batches = Iterator[tuple[pa.RecordBatch, float]]

_IPC_FILE_MAGIC = b"ARROW1"


def cut_columnar(files: Iterable[Input], options: Options, chunk_bytes: int) -> Iterator[Slice]:
    read = _parquet_batches if options.format == "parquet" else _ipc_batches
    for file in files:
        with _seekable(file) as stored, unpacking(file.name):
            try:
                number = 1
                for batch, fraction in read(stored, options.columns, chunk_bytes):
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
        shutil.copyfileobj(Unpacked(stored, compression_of(file.name), file.name, file.allowance()), copy)
        yield copy


def _parquet_batches(stored: IO[bytes], selection: Selection | None, chunk_bytes: int) -> _Batches:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(stored, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    metadata = parquet.metadata
    columns = needed_columns(parquet.schema_arrow.names, selection)
    if not metadata.num_rows:
        yield empty_batch(parquet.schema_arrow), 1
    for number in range(metadata.num_row_groups):
        rows = metadata.row_group(number)
        fitting = chunk_bytes * rows.num_rows // max(1, rows.total_byte_size)
        # A quarter of a chunk, so that grouping fills chunks well.
        batch_rows = min(max(fitting // 4, 1), BATCH_ROWS)
        for batch in parquet.iter_batches(batch_rows, [number], columns, use_threads=False):
            yield batch, len(batch) / metadata.num_rows


def _ipc_batches(stored: IO[bytes], selection: Selection | None, chunk_bytes: int) -> _Batches:
    size = stored.seek(0, 2)
    stored.seek(0)
    is_file = stored.read(len(_IPC_FILE_MAGIC)) == _IPC_FILE_MAGIC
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

"""Parquet and Arrow IPC files."""

import contextlib
import copy
import functools
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from textfeed.reading.files.compression import Allowance, Growth
from textfeed.reading.files.inputs import Input
from textfeed.reading.files.paths import FoundFile
from textfeed.reading.formats.arrow.ipc_sizes import unpacked_sizes
from textfeed.reading.formats.reader import Reader
from textfeed.reading.formats.table_reader import TableReader
from textfeed.reading.options import Options
from textfeed.reading.tables.columns import Selection, match_columns
from textfeed.reading.tables.grouping import least_chunk_bytes
from textfeed.reading.tables.joining import empty_batch, needed_columns
from textfeed.reading.tables.slices import BATCH_ROWS
from textfeed.reading.tables.value_sizes import VALUE_BYTES, shares_values, value_sizes

# Each batch with the fraction of its file that it stands for.
_Batches = Iterator[tuple[pa.RecordBatch, float]]

_IPC_FILE_MAGIC = b"ARROW1"
_EXPANDED_BYTES = 16 << 20  # At a time.
_FEWEST_ROWS = 64
SECTION_BYTES = 32 << 20  # Unpacked. Each section's reader parses the file's footer again.


class Columnar(TableReader):
    """For a section of a Parquet file, `row_groups` holds `fraction` of the file's unpacked bytes."""

    def __init__(
        self, options: Options, row_groups: range | None = None, first_number: int = 1, fraction: float = 1
    ) -> None:
        super().__init__(options)
        self._row_groups, self.first_number, self._fraction = row_groups, first_number, fraction

    def recipe(self) -> dict[str, Any]:
        return {"row groups": repr(self._row_groups)} if self._row_groups else {}

    def sections(self, entry: FoundFile, size: int) -> list[tuple[Reader, int]]:
        if self.options.format != "parquet" or not entry.plain_path:
            return []
        groups = _row_group_sizes(entry)
        rows, unpacked = ([0, *itertools.accumulate(each[at] for each in groups)] for at in (0, 1))
        borders = [0]
        for stop, before in enumerate(unpacked):
            if min(before - unpacked[borders[-1]], 2 * (unpacked[-1] - before)) >= SECTION_BYTES:
                borders.append(stop)
        if len(borders) == 1 or not rows[-1]:
            return []
        sections: list[tuple[Reader, int]] = []
        for start, stop in itertools.pairwise([*borders, len(groups)]):
            fraction = (unpacked[stop] - unpacked[start]) / unpacked[-1]
            reader = Columnar(self.options, range(start, stop), rows[start] + 1, fraction)
            sections.append((reader, size * rows[stop] // rows[-1] - size * rows[start] // rows[-1]))
        return sections

    def batches(self, file: Input, chunk_bytes: int) -> _Batches:
        is_parquet = self.options.format == "parquet"
        read = functools.partial(_parquet_batches, self._row_groups) if is_parquet else _ipc_batches
        with _seekable(file) as stored:
            batches = functools.partial(read, stored, self.options.columns, chunk_bytes)
            yield from _measured(stored, batches, file.allowance().share(self._fraction))


def _row_group_sizes(entry: FoundFile) -> list[tuple[int, int]]:
    """The rows and the unpacked bytes of each. Nothing for a damaged file, whose error comes at its turn."""
    import pyarrow.parquet as pq

    with contextlib.suppress(pa.ArrowException, OSError, ValueError), entry.open() as stored:
        metadata = pq.read_metadata(stored)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        return sizes if all(min(each) >= 0 for each in sizes) else []
    return []


@contextlib.contextmanager
def _seekable(file: Input) -> Iterator[Any]:
    if file.plain_path:
        with pa.OSFile(file.plain_path) if isinstance(file.plain_path, str) else file.open() as plain:
            yield plain
        return
    with file.open() as stored, tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(file.unpacked(stored), spool)
        yield spool


def _measured(stored: IO[bytes], read: Callable[[Allowance], _Batches], allowance: Allowance) -> _Batches:
    """Charges each batch's expanded size to the allowance, and splits one that would expand too far."""
    untouched = copy.copy(allowance)  # Declared sizes are checked separately, and may be far smaller.

    def costs() -> Iterator[int]:
        position = stored.tell()
        yield from (_sizes(batch)[0] for batch, _ in read(copy.copy(untouched)))
        stored.seek(position)

    growth, size, done = Growth(allowance, costs), stored.seek(0, 2), 0.0
    for batch, fraction in read(copy.copy(untouched)):
        cost, borders = _sizes(batch)
        growth.add(cost, int((done := done + fraction) * size))
        if not borders:
            yield batch, fraction
            continue
        for start, stop in itertools.pairwise([0, *borders, len(batch)]):
            yield batch[start:stop], fraction * (stop - start) / len(batch)


def _sizes(batch: pa.RecordBatch) -> tuple[int, list[int]]:
    """The batch's expanded size, and the rows at which to split it."""
    total, shared = 0, []
    for column in batch.columns:
        if shares_values(column.type):
            column.validate()
            shared.append(value_sizes(column))
            total += int(shared[-1].sum(dtype=float))
        else:
            total += column.nbytes
    if not shared or total <= _EXPANDED_BYTES:
        return total, []
    return total, (np.flatnonzero(np.diff(np.cumsum(sum(shared)) // _EXPANDED_BYTES)) + 1).tolist()


def _declared_bytes(part: Any, width: int) -> int:
    """The size of a column in one row group. A run of equal values, however long, takes few bytes."""
    return int(max(part.total_uncompressed_size, part.num_values * max(width, VALUE_BYTES)))


def _repeats_text(part: Any) -> bool:
    """Whether a column chunk is dictionary-encoded text whose indices take few bytes for each value."""
    if part.physical_type != "BYTE_ARRAY" or not part.has_dictionary_page:
        return False
    indices = part.total_compressed_size - (part.data_page_offset - part.dictionary_page_offset)
    return bool(indices < VALUE_BYTES * part.num_values)


def _prefixes(path: str) -> set[str]:
    return set(itertools.accumulate(path.split("."), "{}.{}".format))


def _parquet_batches(
    numbers: range | None,
    stored: IO[bytes],
    selection: Selection | None,
    chunk_bytes: int,
    allowance: Allowance,
) -> _Batches:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(stored)
    metadata = parquet.metadata
    columns = needed_columns(parquet.schema_arrow.names, selection)
    leaves, wanted = enumerate(map(metadata.schema.column, range(metadata.num_columns))), set(columns)
    widths = {index: leaf.length for index, leaf in leaves if not selection or wanted & _prefixes(leaf.path)}
    chunk_bytes = max(chunk_bytes, 4 * least_chunk_bytes(len(widths)))
    numbers = numbers or range(metadata.num_row_groups)
    groups = [metadata.row_group(number) for number in numbers]
    parts = [[rows.column(index) for index in widths] for rows in groups]
    sizes = [sum(map(_declared_bytes, its_parts, widths.values())) for its_parts in parts]
    allowance.spend(sum(sizes))
    # These are read as dictionaries, so that they can be measured before they are expanded.
    repeating = {part.path_in_schema for its_parts in parts for part in its_parts if _repeats_text(part)}
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    parquet = pq.ParquetFile(stored, metadata=metadata, read_dictionary=list(repeating), **options)
    if not any(rows.num_rows for rows in groups):
        yield empty_batch(parquet.schema_arrow), 1
    for number, rows, its_parts, size in zip(numbers, groups, parts, sizes, strict=True):
        fitting = chunk_bytes * rows.num_rows // max(1, rows.total_byte_size, size)
        # A quarter of a chunk, so that grouping fills chunks well.
        batch_rows = min(max(fitting // 4, 1), BATCH_ROWS)
        if any("DELTA_BYTE_ARRAY" in part.encodings for part in its_parts):
            # Each value may repeat the one before it, and be nearly as long as the whole column.
            batch_rows = min(batch_rows, max(_EXPANDED_BYTES // max(1, size), _FEWEST_ROWS))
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
    needed = sorted(match_columns(needed_columns(names, selection), names))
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

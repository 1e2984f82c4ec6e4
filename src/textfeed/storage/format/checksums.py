"""Files whose blocks have checksums, each verified when it is first read."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import xxhash

from textfeed._base.files import Place, naming, sync, temporary_name
from textfeed._base.kernels import scratch
from textfeed._base.ragged import one_array
from textfeed._base.remote import Remote
from textfeed.errors import DamagedError
from textfeed.reading.tables.buffers import struct_array

BLOCK_BITS = 17
BLOCK_BYTES = 1 << BLOCK_BITS
_DIGITS = 16
_MAGIC_BYTES = 8  # An Arrow file has these, then a stream, then a footer that we need not read.
_change_stamp = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")


class FileRecord(NamedTuple):
    """A file's entry in a manifest or a receipt. `checksums` has 16 hex digits for each block."""

    name: str
    size: int
    checksums: str
    rows: int = 0

    @property
    def blocks(self) -> int:
        return -(-self.size // BLOCK_BYTES)

    def matches(self, block: int, data: Any) -> bool:
        return xxhash.xxh3_64_hexdigest(data) == self.checksums[block * _DIGITS : (block + 1) * _DIGITS]


class PendingFile(NamedTuple):
    """A file written under a temporary name. `publish` syncs and renames it, on any thread that can wait.

    A remote upload is atomic, so it is written under its final name at once.
    """

    temporary: Path | None
    record: FileRecord
    is_link: bool = False

    @classmethod
    def write(cls, path: Place, content: bytes | pa.Table) -> PendingFile:
        data = memoryview(content if isinstance(content, bytes) else _serialize(content))
        blocks = [data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES)]
        checksums = "".join(map(xxhash.xxh3_64_hexdigest, blocks))
        rows = 0 if isinstance(content, bytes) else content.num_rows
        record = FileRecord(path.name, len(data), checksums, rows)
        if isinstance(path, Remote):
            path.write_bytes(data)
            return cls(None, record)
        temporary = temporary_name(path)
        try:
            with naming(path), temporary.open("wb") as file:
                # In blocks: one large write makes Linux allocate huge pages, slowly in a virtual machine.
                file.writelines(blocks)
        except OSError:
            temporary.unlink(missing_ok=True)
            raise
        return cls(temporary, record)

    @classmethod
    def link(cls, file: Place, record: FileRecord, path: Place) -> PendingFile | None:
        """Give `file` another name, or have its server copy it. None where that cannot be done."""
        record = record._replace(name=path.name)
        if isinstance(file, Remote) and isinstance(path, Remote):
            return cls(None, record) if file.copy_to(path) else None
        if isinstance(file, Path) and isinstance(path, Path):
            with contextlib.suppress(OSError):
                os.link(file, temporary := temporary_name(path))
                return cls(temporary, record, True)
        return None

    def publish(self, *, durable: bool = True) -> FileRecord:
        if self.temporary:
            if durable and not self.is_link:
                sync(self.temporary)
            self.temporary.replace(self.temporary.with_name(self.record.name))
            if self.is_link:  # Renaming does nothing if both names are already one file's.
                self.temporary.unlink(missing_ok=True)
        return self.record


def _serialize(table: pa.Table) -> pa.Buffer:
    """An Arrow IPC file of exactly one record batch."""
    arrays = [one_array(column) for column in table.columns]
    if arrays:
        batch = pa.RecordBatch.from_arrays(arrays, schema=table.schema.remove_metadata())
    else:  # `from_arrays` would lose the number of rows.
        batch = pa.RecordBatch.from_struct_array(struct_array({}, len(table)))

    def write(sink: pa.NativeFile) -> int:
        with pa.ipc.new_file(sink, batch.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as writer:
            writer.write_batch(batch)
        return int(sink.tell())

    buffer = scratch(write(pa.MockOutputStream()), np.uint8)
    write(pa.FixedSizeBufferWriter(pa.py_buffer(buffer)))
    return buffer


class CheckedFile:
    """A memory-mapped file. It keeps no descriptor open. A remote one is fetched whole, into memory."""

    def __init__(self, folder: Place, record: FileRecord) -> None:
        self.path = folder / record.name
        self._record = record
        self._status: os.stat_result | None = None
        try:
            self.buffer = self._map()
        except FileNotFoundError:
            raise self.damaged("it is missing") from None
        if self.buffer.size != record.size:
            raise self.damaged(f"it has {self.buffer.size:,} bytes instead of {record.size:,}")
        self._unverified = set(range(record.blocks))
        self._batch: pa.RecordBatch | None = None
        self._valid_columns: set[str] = set()

    def _map(self) -> pa.Buffer:
        if isinstance(self.path, Remote):
            return pa.py_buffer(self.path.read_bytes())
        with pa.memory_map(str(self.path)) as file:
            self._status = os.fstat(file.fileno())
            return file.read_buffer()

    def has_changed(self) -> bool:
        """Whether the file was modified in place. Removing or replacing it leaves the mapping intact."""
        if (then := self._status) and isinstance(self.path, Path):
            with contextlib.suppress(OSError):
                now = self.path.stat()
                return os.path.samestat(now, then) and _change_stamp(now) != _change_stamp(then)
        return False

    def is_at_its_path(self) -> bool:
        """False once the mapped file was removed or replaced."""
        with contextlib.suppress(OSError):
            return isinstance(self.path, Path) and os.path.samestat(self.path.stat(), cast(Any, self._status))
        return False

    def damaged(self, cause: str) -> DamagedError:
        return DamagedError(f"{self.path} is damaged: {cause}")

    def _mismatch(self, block: int) -> DamagedError:
        return self.damaged(f"the bytes from {block * BLOCK_BYTES:,} on do not match their checksum")

    def _check(self, blocks: list[int]) -> None:
        for block in blocks:
            if not self._record.matches(block, self.buffer[block * BLOCK_BYTES : (block + 1) * BLOCK_BYTES]):
                raise self._mismatch(block)

    def verify_blocks(self, blocks: Iterable[int]) -> None:
        if wanted := sorted(self._unverified & set(blocks)):
            self._check(wanted)
            self._unverified.difference_update(wanted)

    def verify(self, stop: int | None = None) -> None:
        """Verify the first `stop` bytes, or all."""
        self.verify_blocks(self._blocks(0, self._record.size if stop is None else stop))

    def _blocks(self, start: int, stop: int) -> range:
        return range(start >> BLOCK_BITS, min(-(-stop // BLOCK_BYTES), self._record.blocks))

    def detach(self) -> None:
        """Hold a copy of the content in place of the mapping. Call this before any other reading."""
        self.buffer = pa.py_buffer(self.read_bytes())

    def read_bytes(self) -> bytes:
        self.verify()
        return bytes(self.buffer.to_pybytes())

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(str(error)) from None

    @property
    def unverified_batch(self) -> pa.RecordBatch:
        """The batch, with only its metadata verified. The caller checks blocks and buffer sizes."""
        if self._batch is None:
            with self._parsing():
                self._verify_metadata()
                options = pa.ipc.IpcReadOptions(use_threads=False)
                batch = pa.ipc.open_stream(self.buffer[_MAGIC_BYTES:], options=options).read_next_batch()
            if batch.num_rows != self._record.rows:
                raise self.damaged(f"it has {batch.num_rows:,} rows instead of {self._record.rows:,}")
            self._batch = batch
        return self._batch

    def _verify_metadata(self) -> None:
        """Verify all that precedes the batch's buffers: the schema, any dictionaries, and its header."""
        start = _MAGIC_BYTES
        while True:
            self.verify(start + 8)
            length = int.from_bytes(self.buffer[start + 4 : start + 8], "little")
            if not length:
                raise self.damaged("it has no record batch")
            self.verify(body := start + 8 + length)
            message = pa.ipc.read_message(self.buffer[start:])
            if message.type == "record batch":
                return
            start = body + message.body.size

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        """Those of `columns` that the file has, verified."""
        batch = self.unverified_batch
        if columns is None:
            self.verify()
        else:
            present = set(batch.schema.names)
            batch = batch.select([name for name in columns if name in present])
        names = set(batch.schema.names) - self._valid_columns
        if names and self._unverified:
            blocks = set[int]()
            for part in (part for name in names for part in batch[name].buffers() if part):
                if 0 <= (start := part.address - self.buffer.address) < self.buffer.size:
                    blocks.update(self._blocks(start, start + part.size))
            self.verify_blocks(blocks)
        for name in names:
            with self._parsing():
                batch[name].validate(full=True)
            self._valid_columns.add(name)
        return pa.Table.from_batches([batch])

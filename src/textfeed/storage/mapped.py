"""A dataset's memory-mapped shards, and the addresses of rows' ids in them.

Checksums are verified lazily, by block. The kernel `_locate` marks the unverified blocks that it needs as
wanted; Python verifies them, and runs the kernel again.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.kernels import I64, U8, helper, kernel, lend
from textfeed._base.kernels.primitives import address_of, copy_bytes, load_i64, prefetch
from textfeed._base.ragged import Ragged, offsets_from, row_holding
from textfeed._base.threads import side_by_side
from textfeed.storage.format.checksums import BLOCK_BITS, CheckedFile, FileRecord
from textfeed.storage.format.manifest import Manifest
from textfeed.storage.options import Build
from textfeed.storage.remote_blocks import Fetcher

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_UNVERIFIED, _WANTED, _VERIFIED = 0, 1, 2
# What the kernel knows of one column of one shard. The file's address is zero until the shard is open.
_FILE, _OFFSETS, _VALUES, _VALUE_COUNT, _FIELDS = range(5)
_AHEAD = 24
_BLOCKS_WORTH_THREADS = 512
# Polling for changed files may take this share of the time. Unused time is saved for up to this many seconds.
_POLL_SHARE, _POLL_SECONDS = 0.01, 2.0


@dataclass(eq=False, repr=False)
class Located:
    """Where rows' values lie. The addresses are valid for as long as this object lives."""

    addresses: I64
    lengths: I64
    dtype: np.dtype[np.generic]
    owner: object

    def lists(self) -> Ragged:
        """A copy of the values."""
        offsets = offsets_from(self.lengths)
        values = np.empty(offsets[-1], self.dtype)
        _copy_out(self.addresses, offsets, len(self.lengths), self.dtype.itemsize, values.view(np.uint8))
        return Ragged(offsets, values)


class _ChangePoller:
    """Checks the mapped files for changes before each read: all of them, or a few in turn if that is slow."""

    def __init__(self) -> None:
        self.files: deque[CheckedFile] = deque()
        self._next_poll = 0.0
        self._has_seen_change = False

    def sees_change(self) -> bool:
        for _ in range(len(self.files)):
            if self._has_seen_change or (began := time.perf_counter()) < self._next_poll:
                break
            self.files.rotate()
            self._has_seen_change |= self.files[0].has_changed()
            cost = (time.perf_counter() - began) / _POLL_SHARE
            self._next_poll = max(self._next_poll, began - _POLL_SECONDS) + cost
        return self._has_seen_change


class Mapped:
    """Shards are opened, and their blocks verified, when first needed. Threads may race to do either."""

    def __init__(self, folder: Place, manifest: Manifest, fetcher: Fetcher | None = None) -> None:
        self._open = fetcher.open if fetcher else partial(CheckedFile, folder)
        self._fetcher = fetcher
        self._manifest = manifest
        self.files: dict[int, CheckedFile] = {}
        self._poller = _ChangePoller()
        self.first_rows = offsets_from(np.array([shard.rows for shard in manifest.shards]))
        self._first_blocks = offsets_from(np.array([shard.blocks for shard in manifest.shards]))
        # `_hints[row >> _hint_bits]` is the row's shard, or one just before it. A binary search would
        # mispredict branches, and stall the loads for other rows.
        total = int(self.first_rows[-1])
        self._hint_bits = (total // (32 * len(manifest.shards))).bit_length()
        self._hints = np.searchsorted(self.first_rows, np.arange(0, total, 1 << self._hint_bits), "right") - 1
        self._states = np.zeros(self._first_blocks[-1], np.uint8)
        self._buffers = {
            name: np.zeros((len(manifest.shards), _FIELDS), np.int64) for name in manifest.numbers
        }

    def file(self, shard: int) -> CheckedFile:
        if shard not in self.files:
            self._poller.files.append(self.files.setdefault(shard, self._open(self._manifest.shards[shard])))
        return self.files[shard]

    def attachment(self, record: FileRecord) -> CheckedFile:
        file = self._open(record)
        file.detach()  # A vocabulary outlives its file's eviction or damage.
        return file

    def needs_remapping(self) -> bool:
        """Whether the shards should be mapped and verified anew."""
        return self._fetcher.needs_remapping() if self._fetcher else self._poller.sees_change()

    def each(self, function: Callable[[_Item], _Result], of_shards: Sequence[_Item]) -> list[_Result]:
        return side_by_side(function, of_shards) if self._fetcher else list(map(function, of_shards))

    def locate(self, column: str, rows: I64, *, values: bool) -> Located:
        """Without `values`, only the lengths are verified and may be used."""
        dtype = np.dtype(self._manifest.numbers[column].dtype)
        buffers = self._buffers[column]
        addresses, lengths = np.empty((2, len(rows)), np.int64)
        while outcome := _locate(
            rows, len(rows), self.first_rows, self._hints, self._hint_bits, buffers, self._first_blocks,
            self._states, dtype.itemsize, values, addresses, lengths,
        ):  # fmt: skip
            if outcome < 0:
                raise self.file(-outcome - 1).damaged(f"the offsets of {column!r} are out of order")
            self._verify_wanted()
        return Located(addresses, lengths, dtype, self)

    def _verify_wanted(self) -> None:
        blocks = np.flatnonzero(self._states == _WANTED)
        self._states[blocks] = _UNVERIFIED  # A damaged block must fail only the reads that need it.
        shards = np.searchsorted(self._first_blocks, blocks, "right") - 1
        parts = np.split(blocks, np.flatnonzero(np.diff(shards)) + 1) if len(blocks) else []
        if len(blocks) < _BLOCKS_WORTH_THREADS or self._fetcher:
            self.each(self._verify, parts)
        else:
            side_by_side(self._verify, parts, Build().threads)

    def _verify(self, blocks: I64) -> None:
        """Verify some blocks of one shard, after opening it if needed."""
        shard = row_holding(self._first_blocks, int(blocks[0]))
        for name, buffers in self._buffers.items():
            if not buffers[shard, _FILE]:
                buffers[shard, 1:] = self._buffers_of(shard, name)
                buffers[shard, _FILE] = lend(self.file(shard).buffer)
        self.file(shard).verify_blocks((blocks - self._first_blocks[shard]).tolist())
        self._states[blocks] = _VERIFIED

    def _buffers_of(self, shard: int, name: str) -> tuple[int, int, int]:
        """The addresses of a column's offsets and values, and the number of values. All are checked."""
        file, column = self.file(shard), self._manifest.numbers[name]
        batch, kind = file.unverified_batch, pa.from_numpy_dtype(np.dtype(column.dtype))
        expected = pa.large_list(kind) if column.is_list else kind
        if (index := batch.schema.get_field_index(name)) < 0 or (array := batch[index]).type != expected:
            raise file.damaged(f"it has no column {name!r} of {column.dtype}")
        values = array.values if column.is_list else array
        parts = array.buffers()[1], values.buffers()[1]
        addresses = [part.address if part else 0 for part in parts]
        sizes = [part.size if part else 0 for part in parts]
        is_short = column.is_list and len(batch) and sizes[0] < 8 * (len(batch) + 1)
        if is_short or len(array) != len(batch) or not 0 <= len(values) * kind.byte_width <= sizes[1]:
            raise file.damaged(f"the column {name!r} is shorter than it says")
        if any(part and not 0 <= part.address - file.buffer.address < file.buffer.size for part in parts):
            raise file.damaged("it is compressed")
        return addresses[0] if column.is_list else 0, addresses[1], len(values)


@kernel
def _copy_out(addresses: I64, offsets: I64, count: int, width: int, out: U8) -> int:
    for row in range(count):
        size = width * (offsets[row + 1] - offsets[row])
        copy_bytes(address_of(out) + width * offsets[row], addresses[row], size)
    return 0


@helper
def _want(states: U8, first_block: int, start: int, stop: int) -> int:
    """Mark the unverified blocks that hold a file's bytes from `start` to `stop`, and count them."""
    block, last = first_block + (start >> BLOCK_BITS), first_block + (stop - 1 >> BLOCK_BITS)
    if block == last and states[block] == _VERIFIED:
        return 0
    wanted = 0
    while block <= last:
        if states[block] != _VERIFIED:
            states[block] = _WANTED
            wanted += 1
        block += 1
    return wanted


@kernel
def _locate(
    rows: I64, count: int, first_rows: I64, hints: I64, hint_bits: int, buffers: I64, first_blocks: I64,
    states: U8, width: int, with_values: int, addresses: I64, lengths: I64,
) -> int:  # fmt: skip
    """Returns 0 when done, more if blocks must be verified first, or `-1 - shard` for bad offsets."""
    # First pass: borrow `addresses` for each row's shard, and `lengths` for its index within the shard.
    for index in range(count):
        shard = hints[rows[index] >> hint_bits]
        while first_rows[shard + 1] <= rows[index]:
            shard += 1
        addresses[index], lengths[index] = shard, rows[index] - first_rows[shard]
    wanted = 0
    for index in range(count):
        if index + _AHEAD < count:
            prefetch(buffers[_FIELDS * addresses[index + _AHEAD] + _OFFSETS] + 8 * lengths[index + _AHEAD])
        shard, start = addresses[index], lengths[index]
        base, first_block = _FIELDS * shard, first_blocks[shard]
        file, offsets = buffers[base + _FILE], buffers[base + _OFFSETS]
        if not file:
            states[first_block] = _WANTED
            wanted += 1
            continue
        stop = start + 1
        if offsets:
            offset_address = offsets + 8 * start
            if _want(states, first_block, offset_address - file, offset_address - file + 16):
                wanted += 1
                continue
            start, stop = load_i64(offset_address), load_i64(offset_address + 8)
        if not 0 <= start <= stop <= buffers[base + _VALUE_COUNT]:
            return -1 - int(shard)
        address = buffers[base + _VALUES] + width * start
        addresses[index], lengths[index] = address, stop - start
        if with_values and stop > start:
            wanted += _want(states, first_block, address - file, address - file + width * (stop - start))
    return wanted

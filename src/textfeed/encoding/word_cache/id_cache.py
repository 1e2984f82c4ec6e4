"""From the pieces of a chunk straight to their ids.

Each thread has a small table of recent short pieces, which needs no lock and stays in the processor's caches.
The other pieces go to the `PieceCache` that all threads share.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    bytes_with,
    copy_bytes,
    load_i64,
    prefetch,
    shift_right,
    store_i64,
    trailing_zeros,
)
from textfeed._base.ragged import Ragged
from textfeed._base.threads import Threads
from textfeed.encoding.strings.cutting import FRAGMENT_MARK, Cuts
from textfeed.encoding.word_cache.piece_cache import PieceCache

# A slot is four words: a piece of up to 15 bytes, a byte of facts, and 16 bytes of ids. The facts are the
# piece's length (4 bits), whether it is a fragment, and the number of ids (3 bits). A bucket is two slots.
_BUCKET_BITS = 16
_LONGEST, _ID_BYTES, _MOST_IDS = 15, 16, 7
_KEY_MASK = (1 << 61) - 1
# For each length: masks for the key's two words, and its facts. The last row matches no slot.
_KEY_PARTS = np.array(
    [((1 << 8 * min(n, 8)) - 1, (1 << 8 * max(n - 8, 0)) - 1, n << 56, 0) for n in range(_LONGEST + 1)]
    + [(0, 0, 1 << 62, 0)],
    np.uint64,
).view(np.int64)
# A chunk with more than this many bytes has a very long row, and is shared among threads.
_LONG_CHUNK = 12 << 20
# Pieces that are looked up at once. A new table learns the common words from a few short runs.
_FIRST_RUN, _LONGEST_RUN = 1 << 13, 1 << 18
_BLOCK = 128
_MISSED = 0x80
_AHEAD = 16


class _Recent:
    """One thread's table, and its buffers for a run of pieces."""

    def __init__(self) -> None:
        memory = np.zeros((8 << _BUCKET_BITS) + 8, np.int64)
        self.slots = memory[-memory.ctypes.data % 64 // 8 :]  # A bucket is one cache line.
        self.last_used = np.zeros(2 << _BUCKET_BITS, np.uint8)
        self.time = 1
        self.run_sizes = (min(_FIRST_RUN << min(run, 16), _LONGEST_RUN) for run in itertools.count())
        self.known = np.empty(_ID_BYTES * (_LONGEST_RUN + 1), np.uint8)
        self.ends, self.missed = np.empty((2, _LONGEST_RUN + 1), np.int32)


class IdCache:
    """`tokenize` gives the ids of each piece. A fragment reaches it with `FRAGMENT_MARK` at its end."""

    def __init__(self, tokenize: Callable[[Ragged], Ragged], dtype: Any, threads: int) -> None:
        self._threads = threads
        self._shared = PieceCache(tokenize, dtype)
        self.dtype = np.dtype(dtype)
        self._idle: list[_Recent] = []

    def __call__(self, cuts: Iterable[Cuts]) -> Ragged:
        """The ids of each row."""
        parts = (part for each in cuts for part in each.parts(itertools.repeat(_LONGEST_RUN)))
        done: list[tuple[I64, Any]] = []
        for part in parts:
            if len(part.text) > _LONG_CHUNK and self._threads > 1:
                with Threads(self._threads, outlives_fork=False) as threads:
                    done += itertools.chain(*threads.map(self._runs_of, itertools.chain([part], parts)))
            else:
                done += self._runs_of(part)
        bases = np.cumsum([0, *(len(ids) for _, ids in done)])
        offsets = np.concatenate(
            [*(starts + base for (starts, _), base in zip(done, bases, strict=False)), bases[-1:]]
        )
        return Ragged(offsets, np.concatenate([ids for _, ids in done], out=scratch(bases[-1], self.dtype)))

    def _runs_of(self, cuts: Cuts) -> list[tuple[I64, Any]]:
        try:
            recent = self._idle.pop()
        except IndexError:
            recent = _Recent()
        runs = [self._ids_of(run, recent) for run in cuts.parts(recent.run_sizes)]
        self._idle.append(recent)
        return runs

    def _ids_of(self, cuts: Cuts, recent: _Recent) -> tuple[I64, Any]:
        """Where each row starts among the ids of all pieces, and those ids."""
        recent.time = (recent.time + 1) % 256
        text, bounds, width = cuts.text, cuts.bounds, self.dtype.itemsize
        count, marks = len(bounds) - 1, (cuts.marks_drop, cuts.marks_fragments)
        known, ends, missed = recent.known, recent.ends, recent.missed
        misses = _copy_recent(
            text, len(text), bounds, count, *marks, _KEY_PARTS, recent.slots, recent.last_used, recent.time,
            width, np.zeros(_BLOCK, np.uint8), np.zeros(2 * _BLOCK, np.int64), np.zeros(_BLOCK, np.int32),
            known, ends, missed,
        )  # fmt: skip
        size = int(bounds[-1] - bounds[0]) // 2 + 1 + misses  # Room for all pieces. Little of it is touched.
        offsets, pieces = scratch(misses + 1, np.int64), scratch(size + 2 * _ID_BYTES, np.uint8)
        size = _gather(text, len(text), bounds, *marks, missed, misses, offsets, pieces)
        found = self._shared.look_up(Ragged(offsets, pieces[:size]))
        ids = scratch(ends[count] // width + len(found.values), self.dtype)
        found_bytes = found.values.view(np.uint8)
        _merge(known, ends, count, missed, misses, found.offsets, found_bytes, width, ids.view(np.uint8))
        _remember(
            offsets, pieces, misses, found.offsets, found_bytes, width,
            _KEY_PARTS, recent.slots, recent.last_used, recent.time,
        )  # fmt: skip
        starts = cuts.row_starts
        return ends[starts] // width + found.offsets[np.searchsorted(missed[:misses], starts)], ids


@helper
def _key(address: int, length: int, is_fragment: int, key_parts: I64) -> tuple[int, int, int]:
    """The two words of a piece's key, and its bucket's first slot."""
    low = load_i64(address) & key_parts[4 * length]
    high = load_i64(address + 8) & key_parts[4 * length + 1] | key_parts[4 * length + 2] | is_fragment << 60
    mixed = (low * 0x2545F4914F6CDD1D) ^ (high * 0x5851F42D4C957F2D)
    return low, high, 2 * shift_right(mixed, 64 - _BUCKET_BITS)


@kernel
def _copy_recent(
    text: U8, size: int, bounds: I64, count: int, marks_drop: int, marks_fragments: int, key_parts: I64,
    slots: I64, last_used: U8, time: int, width: int, sizes: U8, values: I64, hits: I32,
    known: U8, ends: I32, missed: I32,
) -> int:  # fmt: skip
    """Write the ids that the table has, list the other pieces, and return their number.

    `ends[i]` is the number of bytes in `known` before piece `i`. No branch depends on a piece, and in the
    loop that reads the table no store's address does, because later loads would wait for it.
    """
    used = misses = 0
    safe = count  # The pieces from here on are too near the end to load in words.
    while safe and (bounds[safe - 1] >> 1) + 16 > size:
        safe -= 1
    safe -= safe % 8
    for block in range(0, safe, _BLOCK):
        block_size = min(_BLOCK, safe - block)
        for member in range(block_size):
            first, after = bounds[block + member], bounds[block + member + 1]
            length = min((after >> 1) - (after & marks_drop) - (first >> 1), _LONGEST + 1)
            is_fragment = (first | after) & marks_fragments
            low, high, slot = _key(address_of(text) + (first >> 1), length, is_fragment, key_parts)
            prefetch(address_of(slots) + 32 * slot)
            values[2 * member], values[2 * member + 1], hits[member] = low, high, slot
        for member in range(block_size):
            low, high, slot = values[2 * member], values[2 * member + 1], hits[member] + 0
            slot += (slots[4 * slot] ^ low | slots[4 * slot + 1] & _KEY_MASK ^ high) != 0
            facts = slots[4 * slot + 1]
            is_known = (slots[4 * slot] ^ low | facts & _KEY_MASK ^ high) == 0
            values[2 * member], values[2 * member + 1] = slots[4 * slot + 2], slots[4 * slot + 3]
            sizes[member], hits[member] = shift_right(facts, 61) * width if is_known else _MISSED, slot
        for group in range(0, block_size, 8):
            eight = load_i64(address_of(sizes) + group)
            if not eight & _MISSED:  # A sample is enough to keep the common pieces.
                last_used[hits[group]] = time
            for member in range(group, group + 8):
                store_i64(address_of(known) + used, values[2 * member])
                store_i64(address_of(known) + used + 8, values[2 * member + 1])
                ends[block + member] = used
                used += eight & _MISSED - 1
                eight >>= 8
        for group in range(0, block_size, 64):
            absent = bytes_with(address_of(sizes) + group, _MISSED)
            while absent and group + trailing_zeros(absent) < block_size:
                missed[misses] = block + group + trailing_zeros(absent)
                misses += 1
                absent &= absent - 1
    for piece in range(safe, count):
        ends[piece], missed[misses] = used, piece
        misses += 1
    ends[count] = used
    return misses


@kernel
def _gather(
    text: U8, size: int, bounds: I64, marks_drop: int, marks_fragments: int, chosen: I32, count: int,
    offsets: I64, pieces: U8,
) -> int:  # fmt: skip
    used = offsets[0] = 0
    for index in range(count):
        first, after = bounds[chosen[index]], bounds[chosen[index] + 1]
        length = (after >> 1) - (after & marks_drop) - (first >> 1)
        source, to = address_of(text) + (first >> 1), address_of(pieces) + used
        if length <= 16 <= size - (first >> 1):
            store_i64(to, load_i64(source))
            store_i64(to + 8, load_i64(source + 8))
        else:
            copy_bytes(to, source, length)
        pieces[used + length] = FRAGMENT_MARK
        used += length + ((first | after) & marks_fragments)
        offsets[index + 1] = used
    return used


@kernel
def _merge(
    known: U8, ends: I32, count: int, missed: I32, misses: int, offsets: I64, found: U8, width: int, ids: U8
) -> int:
    copied = 0
    for index in range(misses):
        end, start, stop = ends[missed[index]] + 0, offsets[index] * width, offsets[index + 1] * width
        copy_bytes(address_of(ids) + copied + start, address_of(known) + copied, end - copied)
        copy_bytes(address_of(ids) + end + start, address_of(found) + start, stop - start)
        copied = end
    to = address_of(ids) + copied + offsets[misses] * width
    copy_bytes(to, address_of(known) + copied, ends[count] - copied)
    return 0


@kernel
def _remember(
    offsets: I64, pieces: U8, count: int, id_offsets: I64, ids: U8, width: int,
    key_parts: I64, slots: I64, last_used: U8, time: int,
) -> int:  # fmt: skip
    """Put each short piece in the older slot of its bucket, unless both were just of use."""
    for index in range(count):
        ahead = min(index + _AHEAD, count - 1)
        size = min(offsets[ahead + 1] - offsets[ahead], _LONGEST)
        prefetch(address_of(slots) + 32 * _key(address_of(pieces) + offsets[ahead], size, 0, key_parts)[2])
        length, id_count = offsets[index + 1] - offsets[index], id_offsets[index + 1] - id_offsets[index]
        is_fragment = (length > 0 and pieces[offsets[index + 1] - 1] == FRAGMENT_MARK) + 0
        if length - is_fragment > _LONGEST or id_count > _MOST_IDS or id_count * width > _ID_BYTES:
            continue
        low, high, slot = _key(
            address_of(pieces) + offsets[index], length - is_fragment, is_fragment, key_parts
        )
        if slots[4 * slot] == low and slots[4 * slot + 1] & _KEY_MASK == high:
            continue
        if slots[4 * slot + 4] == low and slots[4 * slot + 5] & _KEY_MASK == high:
            continue
        slot += time - last_used[slot + 1] & 255 > time - last_used[slot] & 255
        if last_used[slot] != time:
            last_used[slot] = time - 1
            slots[4 * slot], slots[4 * slot + 1] = low, high | id_count << 61
            copy_bytes(
                address_of(slots) + 32 * slot + 16,
                address_of(ids) + id_offsets[index] * width,
                id_count * width,
            )
    return 0

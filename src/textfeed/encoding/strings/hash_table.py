"""A hash table that numbers distinct strings in the order in which they arrive."""

from __future__ import annotations

import os

import numpy as np

from textfeed._base.kernels import I32, I64, U8, helper, kernel, scratch
from textfeed._base.kernels.primitives import (
    address_of,
    copy_bytes,
    load_i64,
    load_u8,
    load_u32,
    prefetch,
    shift_right,
    store_i64,
)
from textfeed._base.ragged import Growing, Ragged

# A slot is 16 bytes: 11 of the string, one of its length, and its number plus one. So nearly every word
# is found without a second memory access. A longer string leaves its hash there instead.
_INLINE = 11
_LONG = 0x7F << 24
_BLOCK = 64  # Strings that are hashed and prefetched before the first of them is looked up.
_SEED = int.from_bytes(os.urandom(7))  # Against crafted collisions. The numbering does not depend on it.


class StringTable:
    def __init__(self, expected: int = 0) -> None:
        self._bits = max(2 * expected, 64).bit_length()
        self._slots = _empty_slots(self._bits)
        self._kept = Growing(np.uint8)

    def __len__(self) -> int:
        return self._kept.count

    @property
    def strings(self) -> Ragged:
        return self._kept.rows

    def add(self, strings: Ragged) -> I32:
        """Each string's number; one that is new gets the next."""
        return self.add_cut(strings.values, strings.offsets, marked=False)

    def find(self, strings: Ragged) -> I32:
        """Each string's number, or -1. Any number of threads may do this at once."""
        numbers = scratch(len(strings), np.int32)
        self._look_up(strings.values, strings.offsets, False, 0, numbers, np.array([len(self), 0]))
        return numbers

    def add_cut(self, text: U8, bounds: I64, *, marked: bool) -> I32:
        """Add the slices of `text` between neighbouring `bounds`.

        With `marked`, a bound is twice its offset, plus one if the byte before it belongs to no string.
        """
        numbers = scratch(len(bounds) - 1, np.int32)
        done = 0
        while done < len(numbers):
            remaining = len(numbers) - done
            if len(self) == 1 << self._bits - 1:
                self._double()
            room = min(remaining, (1 << self._bits - 1) - len(self))
            self._kept.reserve(room, int(bounds[-1] >> marked) - int(bounds[done] >> marked) + 16)
            count_and_limit = np.array([len(self), len(self) + room])
            done = self._look_up(text, bounds, marked, done, numbers, count_and_limit)
            self._kept.count = int(count_and_limit[0])
        return numbers

    def _look_up(self, text: U8, bounds: I64, marked: bool, first: int, numbers: I32, counts: I64) -> int:
        kept, keys = self._kept, np.empty(3 * _BLOCK, np.int64)
        return _look_up(
            text, len(text), bounds, marked, first, len(numbers), numbers,
            self._slots, self._bits, _SEED, kept.offsets, kept.values, counts, keys,
        )  # fmt: skip

    def _double(self) -> None:
        slots = _empty_slots(self._bits + 1)
        _move_slots(self._slots, self._bits, slots, _SEED)
        self._slots, self._bits = slots, self._bits + 1


def _empty_slots(bits: int) -> I64:
    slots = scratch(2 << bits, np.int64)
    slots.fill(0)
    return slots


@helper
def _home_slot(low: int, high: int, seed: int, bits: int) -> int:
    mixed = (low ^ seed) * 0x2545F4914F6CDD1D
    return shift_right((mixed ^ shift_right(mixed, 32) ^ high) * 0x5851F42D4C957F2D, 64 - bits)


@helper
def _long_hash(address: int, length: int, seed: int) -> int:
    mixed = seed ^ load_i64(address + length - 8)
    position = 0
    while position + 8 < length:
        mixed = mixed * 0x2545F4914F6CDD1D
        mixed ^= shift_right(mixed, 29) ^ load_i64(address + position)
        position += 8
    return mixed


@helper
def _same_bytes(one: int, other: int, length: int) -> bool:
    """For strings of at least 8 bytes."""
    difference = load_i64(one + length - 8) ^ load_i64(other + length - 8)
    position = 0
    while position + 8 < length and not difference:
        difference = load_i64(one + position) ^ load_i64(other + position)
        position += 8
    return difference == 0


@kernel
def _look_up(
    text: U8, size: int, bounds: I64, marked: int, first: int, stop: int, numbers: I32,
    slots: I64, bits: int, seed: int, kept_offsets: I64, kept: U8, counts: I64, keys: I64,
) -> int:  # fmt: skip
    """Number the strings from `first` on, and return where the table filled up, else `stop`.

    `counts` holds the number of strings in the table, and its capacity. A capacity of 0 only looks up.
    """
    count, limit = counts[0], counts[1]
    last_slot = (1 << bits) - 1
    block = first
    while block < stop:
        block_size = min(_BLOCK, stop - block)
        for member in range(block_size):
            start, after = bounds[block + member] >> marked, bounds[block + member + 1]
            length = (after >> marked) - (after & marked) - start
            address = address_of(text) + start
            if length > _INLINE:
                low, high = _long_hash(address, length, seed), _LONG
            else:
                if start + 12 > size:  # Too near the end to load in words: load from a copy.
                    spare = address_of(keys) + 24 * member
                    for position in range(length):
                        store_i64(spare + position, load_u8(address + position))
                    address = spare
                low = load_i64(address) & ((1 << 4 * min(length, 8) << 4 * min(length, 8)) - 1)
                high = load_u32(address + 8) & ((1 << 8 * max(length - 8, 0)) - 1) | length << 24
            slot = _home_slot(low, high, seed, bits)
            prefetch(address_of(slots) + 16 * slot)
            keys[3 * member], keys[3 * member + 1], keys[3 * member + 2] = low, high, slot

        for member in range(block_size):
            low, high, slot = keys[3 * member], keys[3 * member + 1], keys[3 * member + 2]
            index = block + member
            while True:
                entry = slots[2 * slot + 1]
                number = (entry & 0xFFFFFFFF) - 1
                matches = (slots[2 * slot] == low) & (entry >> 32 == high) & (entry != 0)
                if matches and high != _LONG:
                    break
                if matches or not entry:
                    start, after = bounds[index] >> marked, bounds[index + 1]
                    length = (after >> marked) - (after & marked) - start
                    address = address_of(text) + start
                    if entry:
                        known = kept_offsets[number]
                        same_length = kept_offsets[number + 1] - known == length
                        if same_length and _same_bytes(address_of(kept) + known, address, length):
                            break
                    elif not limit:
                        break
                    elif count == limit:
                        counts[0] = count
                        return index
                    else:
                        to = address_of(kept) + kept_offsets[count]
                        if high == _LONG:
                            copy_bytes(to, address, length)
                        else:
                            store_i64(to, low)
                            store_i64(to + 8, high)
                        number = count
                        count += 1
                        kept_offsets[count] = kept_offsets[number] + length
                        slots[2 * slot], slots[2 * slot + 1] = low, high << 32 | count
                        break
                slot = (slot + 1) & last_slot
            numbers[index] = number
        block += block_size
    counts[0] = count
    return stop


@kernel
def _move_slots(old: I64, bits: int, new: I64, seed: int) -> int:
    for old_slot in range(1 << bits):
        low, entry = old[2 * old_slot], old[2 * old_slot + 1]
        if entry:
            slot = _home_slot(low, entry >> 32, seed, bits + 1)
            while new[2 * slot + 1]:
                slot = (slot + 1) & ((2 << bits) - 1)
            new[2 * slot], new[2 * slot + 1] = low, entry
    return 0

"""Bulk operations on many short strings, without a Python object for each."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.identity.digests import digest_bytes
from textfeed._base.kernels import I32, I64, U8, kernel, scratch
from textfeed._base.kernels.primitives import address_of, load_i64, prefetch
from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.strings.indices import add_occurrences
from textfeed.encoding.strings.utf8 import character_at

_AHEAD = 16
_RANKED_AT_ONCE = 1 << 20


def made_of(strings: Ragged, allowed: bytes) -> NDArray[np.bool_]:
    """Which strings are not empty and hold only characters of `allowed`, which take at most three bytes."""
    is_allowed = np.zeros((1 << 16) + 1, np.uint8)
    is_allowed[list(map(ord, allowed.decode()))] = 1
    answers = np.ones(len(strings), np.uint8)
    _clear_other_strings(strings.offsets, strings.values, len(strings), is_allowed, answers)
    return answers.view(np.bool_)


def joined(strings: Ragged, separator: str) -> str:
    return str(joined_bytes(strings, separator).data, "utf-8")


def joined_bytes(strings: Ragged, separator: str) -> U8:
    """Each string, followed by `separator`."""
    with_separator = Ragged.concat([strings, Ragged.of_strings([separator])])
    order = np.full(2 * len(strings), len(strings), np.int32)
    order[::2] = np.arange(len(strings))
    return with_separator.take(order, np.array([0, len(order)])).values


def digest_of(strings: Ragged) -> str:
    return digest_bytes(strings.offsets) + digest_bytes(strings.values)


def most_frequent_first(strings: Ragged, counts: I64, chosen: I64, limit: int | None = None) -> I64:
    """The first `limit` of the indices `chosen`, by falling count and then by code point.

    The strings are distinct. They join the best so far block by block, so memory follows `limit`.
    """
    limit = len(chosen) if limit is None else limit
    best, step = chosen[:0], max(4 * limit, _RANKED_AT_ONCE)
    for start in range(0, len(chosen) if limit else 0, step):
        best = _ranked(strings, counts, np.concatenate([best, chosen[start : start + step]]), limit)
    return best


def _ranked(strings: Ragged, counts: I64, order: I64, limit: int) -> I64:
    """Sorts `order` in place, as far as its first `limit` entries need."""
    places, depth, groups = np.arange(len(order)), 0, counts[order]
    groups = groups.max() - groups
    # A radix sort: each round orders the strings that are still tied, by a 64-bit key made of their group and
    # their next few bytes.
    while len(places) > 64 and depth < 256:
        width = (60 - int(groups.max()).bit_length()) // 8
        keys, members, text = scratch(len(places), np.int64), order[places], strings.values
        _sort_keys(strings.offsets, text, len(text), members, groups, len(members), depth, width, keys)
        if (needed := max(int(np.searchsorted(places, limit)), 1)) < len(places):
            kept = np.flatnonzero(keys <= np.partition(keys, needed - 1)[needed - 1])
            keys, members, places = keys[kept], members[kept], places[: len(kept)]
        sorting = np.argsort(keys)
        order[places], keys = members.take(sorting), keys.take(sorting)
        as_before = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
        tied = np.flatnonzero(as_before[:-1] | as_before[1:])
        places, groups, depth = places[tied], np.cumsum(~as_before[tied]), depth + width
    members = order[places]
    last_ties = zip(groups.tolist(), strings.take(members).decode(), members.tolist(), strict=True)
    order[places] = [member for *_, member in sorted(last_ties)]
    return order[:limit]


class Tally:
    """How often each string occurs in chunks that arrive in any order, from any thread.

    It caches the numbers of up to `remembers` added strings, so that `find` need not hash a chunk again.
    """

    def __init__(self, remembers: int = 0) -> None:
        self.table = StringTable()
        self._counts = np.zeros(0, np.int64)
        self._lock = threading.Lock()
        self._remembered: dict[str, I32] = {}
        self._room = remembers

    def add(self, strings: Ragged, *occurrences: NDArray[Any]) -> None:
        counts = np.zeros(len(strings), np.int64)
        for part in occurrences:
            add_occurrences(counts, part)
        self.add_counts(strings, counts)

    def add_counts(self, strings: Ragged, counts: I64) -> None:
        with self._lock:
            numbers = self.table.add(strings)
            if len(self.table) > len(self._counts):
                self._counts = np.concatenate([self._counts, np.zeros(len(self.table), np.int64)])
            np.add.at(self._counts, numbers.astype(np.intp), counts)
            if 0 < len(numbers) <= self._room:
                self._remembered[digest_of(strings)] = numbers
                self._room -= len(numbers)

    def find(self, strings: Ragged) -> I32:
        numbers = self._remembered.pop(digest_of(strings), None) if self._remembered else None
        return self.table.find(strings) if numbers is None else numbers

    @property
    def counts(self) -> I64:
        """For each string of the table. Some are zero."""
        return self._counts[: len(self.table)]


@kernel
def _clear_other_strings(offsets: I64, text: U8, count: int, is_allowed: U8, answers: U8) -> int:
    row = position = 0
    while position < offsets[count]:
        code, size = character_at(text, position, offsets[count])
        if not is_allowed[min(code, 1 << 16)]:
            while offsets[row + 1] <= position:
                row += 1
            answers[row] = 0
        position += size
    for row in range(count):
        answers[row] &= offsets[row + 1] > offsets[row]
    return 0


@kernel
def _sort_keys(
    offsets: I64,
    text: U8,
    size: int,
    members: I64,
    groups: I64,
    count: int,
    depth: int,
    width: int,
    keys: I64,
) -> int:
    for index in range(count):
        if index + 2 * _AHEAD < count:
            prefetch(address_of(offsets) + 8 * members[index + 2 * _AHEAD])
            prefetch(address_of(text) + offsets[members[index + _AHEAD]] + depth)
        start = offsets[members[index]] + depth
        length = min(offsets[members[index] + 1] - start, width)
        word = 0
        if start + 8 <= size:  # One load, and no branch on the length.
            word = load_i64(address_of(text) + start) & (1 << 8 * length) - 1
        else:
            for place in range(length):
                word |= text[start + place] + 0 << 8 * place
        key = groups[index]
        for place in range(width):
            key = key << 8 | word >> 8 * place & 0xFF
        keys[index] = key << 3 | length  # The length tells a shorter string from one that ends in NULs.
    return 0

"""Padded batches in which no two rows share a text, as in-batch negatives need.

Each row of a window goes into the first batch that has room and none of its texts. A text that is in very
many rows needs as many batches, so then all the window's batches are made smaller alike.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from textfeed._base.kernels import I64, helper, kernel
from textfeed._base.kernels.primitives import address_of, prefetch, shift_right
from textfeed._base.ragged import offsets_from, ranges
from textfeed.planning.layout import longest_first
from textfeed.planning.padded import Padded, by_length
from textfeed.planning.permutation import permutation
from textfeed.planning.stream import Examples, Stream
from textfeed.planning.window import Batching

# The hash of a cell without a text, which any number of rows in a batch may have.
NO_TEXT = 0
# A text that will be in more than this share of the batches has its rows placed first.
_COMMON = 0.25
# How many batches are tried for one row, and how many rows for an exchange. These keep the time linear.
_TRIES, _EXCHANGE_TRIES = 32, 1024
_AHEAD = 16


class Distinct(Padded):
    """`hashes` gives a hash of each text of some examples, with shape (examples, texts)."""

    def __init__(
        self, stream: Stream, batching: Batching, seed: int, hashes: Callable[[Examples], I64]
    ) -> None:
        super().__init__(stream, batching, seed)
        self._hashes = hashes

    def known_steps(self, epoch: int) -> int | None:
        return None

    def _by_rows(self, spans: Examples, widths: I64, rows: int, key: int) -> tuple[I64, I64]:
        count, order = len(spans), np.arange(len(spans))
        if self.batching.bucket:  # As in `Padded`, the short batch is set aside first.
            in_full = count - count % rows if self.batching.shuffle or self.batching.drop_last else count
            order[:in_full] = by_length(widths[:, :in_full], rows)
        texts, repeats = _number_texts(self._hashes(spans))
        capacities = np.diff(self._borders(count, rows))
        if (needed := int(repeats.max(initial=0))) > len(capacities) and not self.batching.drop_last:
            capacities = (count + np.arange(needed)[::-1]) // needed
        order = _common_first(order, repeats, len(capacities))
        order, sizes = _assign(order, texts, widths, capacities, rows)
        chosen = self._shuffled(np.flatnonzero(sizes >= (rows if self.batching.drop_last else 1)), key)
        return _batches(order, sizes, chosen[longest_first(sizes[chosen])])  # Short batches come last.

    def _by_tokens(self, spans: Examples, widths: I64, order: I64, ranks: int, key: int) -> tuple[I64, I64]:
        costs = widths.sum(axis=0)
        budget = self._budget(spans, costs, ranks)
        if not len(order):
            return order, np.zeros(1, np.int64)
        usual = min(ranks * int(budget // costs.mean()), len(order))
        texts, repeats = _number_texts(self._hashes(spans.take(order)))
        widths, own = widths[:, order], np.arange(len(order))
        own = _common_first(
            by_length(widths, usual) if self.batching.bucket else own, repeats, len(own) // usual
        )
        most = -(-len(own) // int(repeats.max()))
        own, sizes = _assign(own, texts, widths, np.empty(0, np.int64), most, budget, ranks)
        return _batches(order[own], sizes, self._shuffled(np.flatnonzero(sizes), key))

    def _shuffled(self, batches: I64, key: int) -> I64:
        """Otherwise the longest or the commonest texts would come first."""
        return batches[permutation(len(batches), key)] if self.batching.shuffle else batches


def _batches(order: I64, sizes: I64, chosen: I64) -> tuple[I64, I64]:
    """The rows and the borders of the chosen batches."""
    return order[ranges(offsets_from(sizes)[chosen], sizes[chosen])], offsets_from(sizes[chosen])


def _table_for(entries: int) -> I64:
    return np.zeros(1 << (2 * entries + 1).bit_length(), np.int64)


def _number_texts(hashes: I64) -> tuple[I64, I64]:
    """Numbers the texts that are in several rows, with -1 for others. Also counts each row's commonest."""
    hashes, table = np.ascontiguousarray(hashes), _table_for(hashes.size)
    texts, counts, repeats = (
        np.empty_like(hashes),
        np.zeros(hashes.size, np.int64),
        np.ones(len(hashes), np.int64),
    )
    _number(hashes, len(hashes), hashes.shape[1], table, len(table) - 1, counts, texts, repeats)
    return texts, repeats


def _common_first(order: I64, repeats: I64, batches: int) -> I64:
    is_common = repeats > max(_COMMON * batches, 1)
    return order[longest_first((repeats * is_common)[order])] if is_common.any() else order


def _assign(
    order: I64, texts: I64, widths: I64, capacities: I64, most: int, budget: int = 0, ranks: int = 1
) -> tuple[I64, I64]:
    """The rows, batch after batch, and the batches' sizes, some of which may be 0.

    The first batches have these `capacities`, and further ones hold up to `most` rows.
    """
    count, planned = len(order), len(capacities)
    slots = count + planned + 1
    room, open_from = np.full(slots, min(most, count)), np.arange(slots)
    room[:planned] = capacities
    # An exchange enters the texts of two rows.
    entered = _table_for(2 * int(np.count_nonzero(texts >= 0)))
    first_free, beyond = np.zeros((2, texts.max(initial=0) + 1), np.int64)
    sizes, longest = np.zeros(slots, np.int64), np.zeros(slots * len(widths) if budget else 1, np.int64)
    members, batch_of = np.empty((2, count), np.int64)
    _first_fit(
        order, count, texts, texts.shape[1], entered, len(entered) - 1, first_free, beyond, open_from, room,
        sizes, planned, offsets_from(capacities), members, np.ascontiguousarray(widths), len(widths), budget,
        ranks, longest, batch_of,
    )  # fmt: skip
    return order[longest_first(-batch_of[order])], sizes[: batch_of.max(initial=-1) + 1]


@kernel
def _number(
    hashes: I64, rows: int, cells: int, table: I64, mask: int, counts: I64, texts: I64, repeats: I64
) -> int:
    """A text's number is the index of its first cell. Within a row, it counts once."""
    for row in range(rows):
        for cell in range(row * cells, (row + 1) * cells):
            prefetch(address_of(table) + 8 * (hashes[min(cell + _AHEAD, rows * cells - 1)] & mask))
            is_new = hashes[cell] != NO_TEXT
            for earlier in range(row * cells, cell):
                is_new &= hashes[earlier] != hashes[cell]
            texts[cell] = -1
            if is_new:
                slot = hashes[cell] & mask
                while table[slot] and hashes[table[slot] - 1] != hashes[cell]:
                    slot = slot + 1 & mask
                if not table[slot]:
                    table[slot] = cell + 1
                texts[cell] = table[slot] - 1
                counts[texts[cell]] += 1
    for row in range(rows):
        for cell in range(row * cells, (row + 1) * cells):
            if texts[cell] >= 0:
                repeats[row] = max(repeats[row], counts[texts[cell]])
                if counts[texts[cell]] == 1:
                    texts[cell] = -1
    return 0


@helper
def _slot(entered: I64, mask: int, text: int, batch: int) -> int:
    """Where the set `entered` has the pair of a text and a batch, or else the free slot for it."""
    pair = text + 1 << 32 | batch
    slot = shift_right(pair * 0x2545F4914F6CDD1D, 29) & mask
    while entered[slot] and entered[slot] != pair:
        slot = slot + 1 & mask
    return slot


@helper
def _clashes(texts: I64, cells: int, entered: I64, mask: int, beyond: I64, row: int, batch: int) -> bool:
    for cell in range(row * cells, (row + 1) * cells):
        text = texts[cell]
        if text >= 0 and batch < beyond[text] and entered[_slot(entered, mask, text, batch)]:
            return True
    return False


@helper
def _enter(texts: I64, cells: int, entered: I64, mask: int, beyond: I64, row: int, batch: int) -> None:
    for cell in range(row * cells, (row + 1) * cells):
        text = texts[cell]
        if text >= 0:
            entered[_slot(entered, mask, text, batch)] = text + 1 << 32 | batch
            beyond[text] = max(beyond[text], batch + 1)


@helper
def _next_open(open_from: I64, batch: int) -> int:
    """A closed batch points to a later one, as in a disjoint-set forest."""
    while open_from[batch] != batch:
        open_from[batch] = open_from[open_from[batch]]
        batch = open_from[batch]
    return batch


@helper
def _free_batch(
    texts: I64, cells: int, entered: I64, mask: int, first_free: I64, beyond: I64, open_from: I64, row: int
) -> int:
    """An open batch without the row's texts: the first, unless that takes long to find."""
    batch = after_all = _next_open(open_from, 0)
    for cell in range(row * cells, (row + 1) * cells):
        text = texts[cell]
        if text >= 0:
            free = _next_open(open_from, first_free[text])
            while free < beyond[text] and entered[_slot(entered, mask, text, free)]:
                free = _next_open(open_from, free + 1)
            first_free[text], batch, after_all = free, max(batch, free), max(after_all, beyond[text])
    for _ in range(_TRIES):
        if not _clashes(texts, cells, entered, mask, beyond, row, batch):
            return batch
        batch = _next_open(open_from, batch + 1)
    return _next_open(open_from, after_all)


@helper
def _exchange(
    texts: I64, cells: int, entered: I64, mask: int, beyond: I64, sizes: I64, planned: int, firsts: I64,
    members: I64, batch_of: I64, row: int, target: int,
) -> int:  # fmt: skip
    """Puts `row` in the place of one that can go to the batch `target`, and returns that; or else -1."""
    tries, batch = 0, planned - 1
    while batch >= 0 and tries < _EXCHANGE_TRIES:
        tries += 1
        if not _clashes(texts, cells, entered, mask, beyond, row, batch):
            for place in range(firsts[batch], firsts[batch] + min(sizes[batch], _EXCHANGE_TRIES)):
                other, tries = members[place], tries + 1
                if not _clashes(texts, cells, entered, mask, beyond, other, target):
                    members[place], batch_of[row] = row, batch
                    _enter(texts, cells, entered, mask, beyond, row, batch)
                    return int(other)
        batch -= 1
    return -1


@kernel
def _first_fit(
    order: I64, count: int, texts: I64, cells: int, entered: I64, mask: int, first_free: I64, beyond: I64,
    open_from: I64, room: I64, sizes: I64, planned: int, firsts: I64, members: I64, widths: I64, columns: int,
    budget: int, ranks: int, longest: I64, batch_of: I64,
) -> int:  # fmt: skip
    """Gives each row a batch. One that is full, or that a row would put over the budget, is closed.

    For each text, all open batches before `first_free` have it, and none from `beyond` on does. `members`
    has the rows of the `planned` batches, each from its entry in `firsts` on.
    """
    for index in range(count):
        row = order[index]
        while True:
            batch = _free_batch(texts, cells, entered, mask, first_free, beyond, open_from, row)
            width = 0
            for column in range(columns if budget else 0):
                width += max(longest[batch * columns + column], widths[column * count + row])
            if not sizes[batch] or (sizes[batch] // ranks + 1) * width <= budget:
                break
            open_from[batch] = batch + 1
        target = _next_open(open_from, 0)
        if target < planned <= batch:
            other = _exchange(
                texts, cells, entered, mask, beyond, sizes, planned, firsts, members, batch_of, row, target
            )
            if other >= 0:
                row, batch = other, target
        _enter(texts, cells, entered, mask, beyond, row, batch)
        for column in range(columns if budget else 0):
            place = batch * columns + column
            longest[place] = max(longest[place], widths[column * count + row])
        if batch < planned:
            members[firsts[batch] + sizes[batch]] = row
        batch_of[row] = batch
        sizes[batch] += 1
        if sizes[batch] == room[batch]:
            open_from[batch] = batch + 1
    return 0

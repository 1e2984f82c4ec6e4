"""Padded batches in which no two rows share a text, as in-batch negatives need.

The rows of common texts are spread evenly over a window's batches. Each other row goes into the first batch
that has room and none of its texts, or else takes the place of a row that fits elsewhere. A text that is in
very many rows needs as many batches, so then all the window's batches are made smaller alike.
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

    @property
    def _usual_rows(self) -> int:
        # Shuffled rows are a fair sample, so unless they are to be sorted, a window may fit the CPU's cache.
        return super()._usual_rows // (4 if self.batching.shuffle and not self.batching.bucket else 1)

    def _by_rows(self, spans: Examples, widths: I64, rows: int, key: int) -> tuple[I64, I64]:
        count, texts = len(spans), _Texts(self._hashes(spans))
        order, capacities = self._in_order(widths, rows), np.diff(self._borders(count, rows))
        if texts.most_repeats > len(capacities) and not self.batching.drop_last:
            capacities = (count + np.arange(texts.most_repeats)[::-1]) // texts.most_repeats
        order, sizes = texts.assign(order, len(capacities), widths, capacities, rows)
        chosen = self._shuffled(np.flatnonzero(sizes >= (rows if self.batching.drop_last else 1)), key)
        dropped = np.flatnonzero((sizes > 0) & (sizes < rows) & self.batching.drop_last)
        # Short batches come last.
        order, borders = _batches(order, sizes, np.append(chosen[longest_first(sizes[chosen])], dropped))
        return order, borders[: len(chosen) + 1]

    def _by_tokens(self, spans: Examples, widths: I64, order: I64, ranks: int, key: int) -> tuple[I64, I64]:
        costs, count = widths.sum(axis=0), len(order)
        budget = self._budget(spans, costs, ranks)
        if not count:
            return order, np.zeros(1, np.int64)
        texts, widths = _Texts(self._hashes(spans.take(order))), widths[:, order]
        usual_rows, most_rows = (
            min(ranks * int(budget // costs.mean()), count),
            -(-count // texts.most_repeats),
        )
        own = by_length(widths, usual_rows) if self.batching.bucket else np.arange(count)
        expected = max(count // usual_rows, texts.most_repeats)
        own, sizes = texts.assign(own, expected, widths, np.empty(0, np.int64), most_rows, budget, ranks)
        return _batches(order[own], sizes, self._shuffled(np.flatnonzero(sizes), key))

    def _shuffled(self, batches: I64, key: int) -> I64:
        """Otherwise the longest or the commonest texts would come first."""
        return batches[permutation(len(batches), key)] if self.batching.shuffle else batches


def _batches(order: I64, sizes: I64, chosen: I64) -> tuple[I64, I64]:
    """The rows and the borders of the chosen batches."""
    return order[ranges(offsets_from(sizes)[chosen], sizes[chosen])], offsets_from(sizes[chosen])


def _table_for(entries: int) -> I64:
    return np.zeros(1 << (2 * entries + 1).bit_length(), np.int64)


class _Texts:
    """The texts of some rows. Those that are in several rows have a number, and the others have -1."""

    def __init__(self, hashes: I64) -> None:
        hashes, table = np.ascontiguousarray(hashes), _table_for(hashes.size)
        self._numbers, self._repeats = np.empty_like(hashes), np.zeros(hashes.size + 1, np.int64)
        _number(hashes, len(hashes), hashes.shape[1], table, len(table) - 1, self._repeats, self._numbers)
        self.most_repeats = max(int(self._repeats.max()), min(len(hashes), 1))

    def _common_first(self, order: I64, batches: int) -> tuple[I64, I64]:
        """Puts the rows of common texts first, and gives these homes that are evenly spaced over the batches.

        A text's rows keep their order among themselves, so that bucketing still works.
        """
        homes, few = np.full(len(order), -1), max(_COMMON * batches, 1)
        if self.most_repeats <= few:
            return order, homes
        numbers = self._numbers[order]
        commonest = numbers[np.arange(len(order)), self._repeats[numbers].argmax(axis=1)]
        is_common = self._repeats[commonest] > few
        commonest = commonest[is_common]
        grouped = np.lexsort((commonest, -self._repeats[commonest]))
        common = order[is_common][grouped]
        sizes = np.diff(np.flatnonzero(np.diff(commonest[grouped], prepend=-1, append=-1)))
        # Each text is shifted by another part of its spacing, so that all do not choose the same batches.
        shifts = np.repeat(np.arange(len(sizes)) * batches // len(sizes), sizes)
        homes[common] = (ranges(0, sizes) * batches + shifts) // np.repeat(sizes, sizes)
        return np.concatenate([common, order[~is_common]]), homes

    def assign(
        self,
        order: I64,
        expected: int,
        widths: I64,
        capacities: I64,
        most: int,
        budget: int = 0,
        ranks: int = 1,
    ) -> tuple[I64, I64]:
        """The rows, batch after batch, and the batches' sizes, some of which may be 0.

        About `expected` batches are needed. The first have these `capacities`, and others up to `most` rows.
        """
        count, planned, texts = len(order), len(capacities), self._numbers
        in_turn, homes = self._common_first(order, expected)
        slots = count + max(planned, expected) + 1
        room, open_from = np.full(slots, min(most, count)), np.arange(slots)
        room[:planned] = capacities
        # An exchange enters the texts of two rows.
        entered = _table_for(2 * int(np.count_nonzero(texts >= 0)))
        first_free, beyond = np.zeros((2, texts.size), np.int64)
        sizes, longest = np.zeros(slots, np.int64), np.zeros(slots * len(widths) if budget else 1, np.int64)
        members, batch_of = np.empty((2, count), np.int64)
        _first_fit(
            in_turn, homes, expected, count, texts, texts.shape[1], entered, len(entered) - 1, first_free,
            beyond, open_from, room, sizes, planned, offsets_from(capacities), members,
            np.ascontiguousarray(widths), len(widths), budget, ranks, longest, batch_of,
        )  # fmt: skip
        return order[longest_first(-batch_of[order])], sizes[: batch_of.max(initial=-1) + 1]


@kernel
def _number(hashes: I64, rows: int, cells: int, table: I64, mask: int, counts: I64, texts: I64) -> int:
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
    for cell in range(rows * cells):
        if texts[cell] >= 0 and counts[texts[cell]] == 1:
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
def _near_home(
    texts: I64,
    cells: int,
    entered: I64,
    mask: int,
    beyond: I64,
    open_from: I64,
    row: int,
    home: int,
    limit: int,
) -> int:
    """An open batch below `limit` without the row's texts, from `home` on and around; or else -1."""
    batch = home
    for _ in range(_TRIES if home >= 0 else 0):
        batch = _next_open(open_from, batch)
        if batch < limit and not _clashes(texts, cells, entered, mask, beyond, row, batch):
            return batch
        batch = batch + 1 if batch < limit else 0
    return -1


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
    members: I64, batch_of: I64, row: int, target: int, near: int,
) -> int:  # fmt: skip
    """Puts `row` in the place of one that can go to the batch `target`, and returns that; or else -1."""
    tries = 0
    for distance in range(planned):
        if tries >= _EXCHANGE_TRIES:
            break
        batch, tries = (near + planned - distance) % planned, tries + 1
        if not _clashes(texts, cells, entered, mask, beyond, row, batch):
            for place in range(firsts[batch], firsts[batch] + min(sizes[batch], _EXCHANGE_TRIES)):
                other, tries = members[place], tries + 1
                if not _clashes(texts, cells, entered, mask, beyond, other, target):
                    members[place], batch_of[row] = row, batch
                    _enter(texts, cells, entered, mask, beyond, row, batch)
                    return int(other)
    return -1


@kernel
def _first_fit(
    order: I64, homes: I64, expected: int, count: int, texts: I64, cells: int, entered: I64, mask: int,
    first_free: I64, beyond: I64, open_from: I64, room: I64, sizes: I64, planned: int, firsts: I64,
    members: I64, widths: I64, columns: int, budget: int, ranks: int, longest: I64, batch_of: I64,
) -> int:  # fmt: skip
    """Gives each row its home, if it has one that it fits, or else the first batch that it fits.

    A batch is closed once it is full, or once a row would have put it over the budget.
    For each text, all open batches before `first_free` have it, and none from `beyond` on does. `members`
    has the rows of the `planned` batches, each from its entry in `firsts` on.
    """
    for index in range(count):
        row = order[index]
        while True:
            batch = _near_home(texts, cells, entered, mask, beyond, open_from, row, homes[row], expected)
            if batch < 0:
                batch = _free_batch(texts, cells, entered, mask, first_free, beyond, open_from, row)
            width = 0
            for column in range(columns if budget else 0):
                width += max(longest[batch * columns + column], widths[column * count + row])
            if not sizes[batch] or (sizes[batch] // ranks + 1) * width <= budget:
                break
            open_from[batch] = batch + 1
        target = _next_open(open_from, 0)
        if target < planned <= batch:
            near = homes[row] if homes[row] >= 0 else planned - 1
            other = _exchange(
                texts,
                cells,
                entered,
                mask,
                beyond,
                sizes,
                planned,
                firsts,
                members,
                batch_of,
                row,
                target,
                near,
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

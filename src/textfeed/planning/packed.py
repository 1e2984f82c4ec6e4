"""Sequences of one fixed length, each holding several documents or parts of them."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np

from textfeed._base.kernels import I64, kernel
from textfeed._base.kernels.primitives import shift_right, trailing_zeros
from textfeed._base.ragged import offsets_from, ranges, row_holding
from textfeed.errors import UsageError
from textfeed.planning.layout import Layout, longest_first, split_long
from textfeed.planning.order import TokenIndex
from textfeed.planning.permutation import permutation
from textfeed.planning.stream import Cursor, Examples, Stream
from textfeed.planning.window import Batching, Division, Window

WINDOW_BATCHES = 512
MAX_WINDOW_ROWS = 1 << 19
MIN_WINDOW_ROWS = 1024
MIN_WINDOW_BATCHES = 16


class Packed(Layout):
    def __init__(self, stream: Stream, batching: Batching, seed: int, width: int) -> None:
        super().__init__(stream, batching, seed)
        if batching.bucket or batching.pad_to_multiple > 1:
            raise UsageError(
                "packed sequences all have seq_length tokens, so bucket= and pad_to_multiple= do not apply"
            )
        self._width = width
        self._own_rows = batching.sequences_of(width, batching.ranks)

    @property
    def depends_on_ranks(self) -> bool:
        return super().depends_on_ranks and self.batching.version > 1

    def _rows(self, ranks: int) -> int:
        return self.batching.sequences_of(self._width, ranks) if self.depends_on_ranks else self._own_rows

    def suits(self, division: Division) -> bool:
        rows = self._rows(division.ranks)
        return rows == self._own_rows or (rows < self._own_rows and rows % self.batching.ranks == 0)

    def settings(self) -> dict[str, Any]:
        sizes = {"global batch size": self._own_rows, "max_tokens of all ranks": None}
        return super().settings() | ({} if self.depends_on_ranks else sizes)

    @abstractmethod
    def _pack(self, epoch: int, cursor: Cursor, rows: int) -> Window:
        """For batches of `rows` sequences."""

    def window(self, epoch: int, cursor: Cursor, division: Division) -> Window:
        if not division.earlier:
            return self._pack(epoch, cursor, self._rows(division.ranks))
        window = self._pack(epoch, cursor, self._rows(division.earlier[0][0]))
        done = sum(self._rows(ranks) * used for ranks, used in division.earlier)
        if (left := len(window.sequences) - 1 - done) < 0:
            raise UsageError("the state is damaged: it lies beyond its window")
        batches = done + self._borders(left, self._rows(division.ranks), is_last=window.following is None)
        widths = np.full((1, len(batches) - 1), self._width)
        return dataclasses.replace(window, batches=batches, widths=widths)

    def _window_rows(self, epoch: int, cursor: Cursor, rows: int) -> int:
        examples_in_batch = self._width * rows / max(self.stream.mean_length, 1)
        wanted = min(max(WINDOW_BATCHES * examples_in_batch, MIN_WINDOW_ROWS), MAX_WINDOW_ROWS)
        if most := self.stream.most_window_rows(epoch, cursor):
            return int(max(min(wanted, most), 1.5 * examples_in_batch))
        return int(max(wanted, MIN_WINDOW_BATCHES * examples_in_batch))

    def _window(
        self, spans: Examples, starts: I64, offsets: I64, sequences: I64, rows: int, following: Cursor | None
    ) -> Window:
        batches = self._borders(len(sequences) - 1, rows)
        widths = np.full((1, len(batches) - 1), self._width)
        return Window(spans, starts, offsets, sequences, batches, widths, following)

    def _cut(
        self, examples: Examples, firsts: I64, stops: I64, rows: int, following: Cursor | None
    ) -> Window:
        """Sequence `i` is the tokens from `firsts[i]` to `stops[i]` of all the examples joined."""
        examples = examples.take(np.flatnonzero(examples.lengths[0]))
        borders = offsets_from(examples.lengths[0])
        first_rows = np.searchsorted(borders, firsts, "right") - 1
        counts = np.where(stops > firsts, np.searchsorted(borders, stops) - first_rows, 0)
        chosen = ranges(first_rows, counts)
        firsts, stops = np.repeat(firsts, counts), np.repeat(stops, counts)
        begins = np.maximum(borders[chosen], firsts)
        lengths = np.minimum(borders[chosen + 1], stops) - begins
        spans = examples.resized(chosen, lengths[None])
        starts, offsets = begins - borders[chosen], begins - firsts
        return self._window(spans, starts, offsets, offsets_from(counts), rows, following)


class Concatenated(Packed):
    """All documents joined, and cut wherever a sequence is full."""

    def _pack(self, epoch: int, cursor: Cursor, rows: int) -> Window:
        count = self._window_rows(epoch, cursor, rows)
        while True:
            examples, following = self._read(epoch, cursor, count)
            borders = offsets_from(examples.lengths[0])
            end = int(borders[-1])
            if following is None:
                break
            # What does not fill a batch is left for the next window.
            end -= (end - cursor.offset) % (self._width * rows)
            if end > cursor.offset:
                used = row_holding(borders, end)
                following = self.stream.after(cursor, examples.take(slice(used)), end - int(borders[used]))
                break
            count *= 2
        if cursor.offset > end:
            raise UsageError("the state is damaged: its offset lies beyond the data")
        firsts = np.arange(cursor.offset, end, self._width)
        if self.batching.shuffle:  # Otherwise a long document would fill several batches in a row.
            full = (end - cursor.offset) // self._width
            firsts[:full] = firsts[permutation(full, self._key(epoch, cursor))]
        return self._cut(examples, firsts, np.minimum(firsts + self._width, end), rows, following)


class BestFit(Packed):
    """Best-fit decreasing bin packing: documents stay whole, and each goes into the fullest bin it fits."""

    def _pack(self, epoch: int, cursor: Cursor, rows: int) -> Window:
        cut = partial(split_long, width=self._width)
        spans, cuts, following = self._read_cuts(
            epoch, cursor, self._window_rows(epoch, cursor, rows), rows, cut
        )
        lengths, width = cuts.lengths, self._width
        order = longest_first(lengths)
        bins, links = np.empty((2, len(order)), np.int64)
        has_room, with_room = np.zeros(width // 64 + 1, np.int64), np.full(width + 1, -1)
        count = _best_fit(lengths, order, len(order), width, has_room, with_room, links, bins)
        if following is not None:
            count = _spread(bins, count, -count % rows)
        # The bins are now sorted by their longest document, which would bias training.
        if self.batching.shuffle:
            bins = permutation(count, self._key(epoch, cursor))[bins]
        else:
            bins = np.argsort(np.argsort(np.unique(bins, return_index=True)[1]))[bins]
        order = longest_first(-bins)
        sequences = offsets_from(np.bincount(bins, minlength=count))
        begins = offsets_from(lengths[order])
        offsets = begins[:-1] - begins[sequences[bins[order]]]
        return self._window(spans.take(order), cuts.starts[order], offsets, sequences, rows, following)


def _spread(bins: I64, count: int, extra: int) -> int:
    """Give `extra` spans a bin of their own, so that a batch in mid-epoch is not short."""
    is_first = np.zeros(len(bins), bool)
    is_first[np.unique(bins, return_index=True)[1]] = True
    moved = np.flatnonzero(~is_first)[:extra]
    bins[moved] = count + np.arange(len(moved))
    return count + len(moved)


class Lanes(Packed):
    """For BPTT: the epoch's tokens are cut into one contiguous lane for each line of a batch.

    A sequence has one token more than the step between batches, as its last target. The cursor's offset
    counts the tokens done in each lane.
    """

    can_divide_anew = False
    _known_index: tuple[int, TokenIndex] | None = None
    _known_begins: tuple[tuple[int, int, int], int, I64] | None = None

    def _index(self, epoch: int) -> TokenIndex:
        def lengths_between(start: int, stop: int) -> I64:
            return self.stream.read_source(epoch, 0, range(start, stop)).lengths

        known = self._known_index
        if known is None or known[0] != epoch:
            size = self.stream.remaining(epoch, self.stream.start)
            known = self._known_index = epoch, TokenIndex(size, lengths_between)
        return known[1]

    def on(self, stream: Stream) -> Self:
        other = super().on(stream)
        other._known_index = other._known_begins = None
        return other

    def lanes(self, division: Division) -> int:
        return self._rows(division.ranks)

    def moved(self, cursor: Cursor, steps: int) -> Cursor:
        return Cursor(cursor.rows, cursor.units, cursor.offset + steps * self._width)

    def done(self, epoch: int, cursor: Cursor, division: Division) -> tuple[int, int]:
        """The rows that were begun and the tokens that were inputs in this epoch."""
        index, rows, span = self._index(epoch), self.lanes(division), WINDOW_BATCHES * self._width
        inputs = max(index.total - 1, 0)
        lane, offset = -(-inputs // rows), cursor.offset - cursor.offset % span
        firsts = np.arange(0, inputs, lane or 1)
        sizes = np.minimum(inputs - firsts, lane)
        if self._known_begins is None or self._known_begins[0] != (epoch, rows, offset):
            # Found once for a window's steps: the rows before them, and where in its lane each other begins.
            earlier, begins = 0, [np.empty(0, np.int64)]
            for first, size in zip(firsts.tolist(), sizes.tolist(), strict=True):
                start, stop = first + min(offset, size), first + min(offset + span, size)
                earlier += index.position_at(start) - index.position_at(first)
                begins.append(index.row_starts(start, stop) - first)
            self._known_begins = (epoch, rows, offset), earlier, np.sort(np.concatenate(begins))
        _, earlier, others = self._known_begins
        begun = earlier + int(np.searchsorted(others, cursor.offset))
        return begun, int(np.minimum(sizes, cursor.offset).sum())

    def _pack(self, epoch: int, cursor: Cursor, rows: int) -> Window:
        stride, index = self._width, self._index(epoch)
        inputs = max(index.total - 1, 0)
        lane = -(-inputs // rows)
        lane_end = lane - lane % stride if self.batching.drop_last else lane
        stop = min(cursor.offset + WINDOW_BATCHES * stride, lane_end)
        offsets = np.arange(cursor.offset, stop, stride)

        parts, joined = [self.stream.read_source(epoch, 0, range(0))], 0
        firsts, stops = np.zeros((2, len(offsets), rows), np.int64)
        for number in range(rows):
            begin, end = number * lane + cursor.offset, min(number * lane + stop, inputs) + 1
            if begin + 1 < end:
                positions, first_token = index.around(begin, end)
                parts.append(self.stream.read_source(epoch, 0, positions))
                firsts[:, number] = joined - first_token + number * lane + offsets
                stops[:, number] = np.minimum(firsts[:, number] + stride + 1, joined - first_token + end)
                joined += int(parts[-1].lengths.sum())
        following = Cursor(cursor.rows, cursor.units, stop) if stop < lane_end else None
        window = self._cut(Examples.concat(parts), firsts.ravel(), stops.ravel(), rows, following)
        window.widths[0] = np.minimum(stop - offsets, stride) + 1
        return window


@kernel
def _best_fit(
    lengths: I64, order: I64, count: int, width: int, has_room: I64, with_room: I64, links: I64, bins: I64
) -> int:
    """Assigns a bin to each length. Returns the number of bins.

    Bins with the same free room form a linked list, with its head in `with_room` and its links in `links`.
    The bitmap `has_room` tells which lists are not empty.
    """
    opened = 0
    for index in range(count):
        length = lengths[order[index]]
        word = length >> 6
        bits = shift_right(has_room[word], length & 63) << (length & 63)
        while not bits and word < width >> 6:
            word += 1
            bits = has_room[word]
        if bits:
            room = 64 * word + trailing_zeros(bits)
            chosen = with_room[room]
            with_room[room] = links[chosen]
            if links[chosen] < 0:
                has_room[word] ^= 1 << (room & 63)
        else:
            room, chosen = width, opened
            opened += 1
        bins[order[index]] = chosen
        room -= length
        links[chosen], with_room[room] = with_room[room], chosen
        has_room[room >> 6] |= 1 << (room & 63)
    return opened

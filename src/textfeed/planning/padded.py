"""One example to a sequence, padded to the longest of its global batch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from textfeed._base.kernels import I64, kernel
from textfeed._base.ragged import offsets_from, ranges
from textfeed.errors import UsageError
from textfeed.planning.layout import Cuts, Layout, longest_first, refuse_longer, split_long
from textfeed.planning.permutation import permutation
from textfeed.planning.stream import Cursor, Examples, Stream
from textfeed.planning.window import Batching, Division, Window

WINDOW_ROWS = 1 << 16
MIN_WINDOW_BATCHES = 64
_SMALL_WINDOW_BATCHES = 16


class Padded(Layout):
    """With `split_at`, a longer row becomes several sequences."""

    def __init__(self, stream: Stream, batching: Batching, seed: int, split_at: int | None = None) -> None:
        super().__init__(stream, batching, seed)
        self._split_at = split_at
        if batching.tokens and batching.drop_last:
            raise UsageError(
                "with max_tokens=, batches differ in size, so drop_last= has no short one to drop"
            )

    @property
    def keeps_rows_whole(self) -> bool:
        return not self._split_at

    @property
    def _advice(self) -> str:
        if self._split_at:
            return "Raise that, or lower the task's seq_length="
        return "Shorten rows with Text(max_length=), or drop them with `filter`"

    def known_steps(self, epoch: int) -> int | None:
        if self.batching.rows is None or not self.keeps_rows_whole:
            return None
        full, rest = divmod(self.stream.remaining(epoch, self.stream.start), self.batching.rows)
        return full + bool(rest and not self.batching.drop_last)

    @property
    def _usual_rows(self) -> int:
        """The rows of a window, where batches have a fixed number of them."""
        return WINDOW_ROWS

    def _sequences(self, epoch: int, cursor: Cursor) -> tuple[Examples, Cuts, Cursor | None]:
        rows = self.batching.rows
        count = max(self._usual_rows // rows, MIN_WINDOW_BATCHES) * rows if rows else WINDOW_ROWS
        if most := self.stream.most_window_rows(epoch, cursor):
            count = min(count, max(most // rows, _SMALL_WINDOW_BATCHES) * rows if rows else 2 * most)
        if not self._split_at:
            spans, following = self._read(epoch, cursor, count)
            zeros = np.zeros(len(spans), np.int64)
            return spans, Cuts(zeros, zeros, zeros), following
        cut = partial(split_long, width=self._split_at)
        spans, cuts, following = self._read_cuts(epoch, cursor, count, rows or 1, cut)
        if self.batching.shuffle and self.batching.version > 1 and cuts.starts.any():
            spans, cuts = self._mixed(epoch, cursor, spans, cuts)
        return spans, cuts, following

    def window(self, epoch: int, cursor: Cursor, division: Division) -> Window:
        rows = self.batching.rows
        spans, cuts, following = self._sequences(epoch, cursor)
        widths, key = self._padded_lengths(spans), self._key(epoch, cursor)
        order = np.arange(len(spans))
        if rows:
            order, batches = self._by_rows(spans, widths, rows, key)
        else:
            done = 0
            for ranks, used in (*division.earlier, (division.ranks, 0)):
                order[done:], batches = self._by_tokens(spans, widths, np.sort(order[done:]), ranks, key)
                batches = batches + done
                done = int(batches[used])
        ordered = widths.take(order[: batches[-1]], axis=1)
        longest = np.maximum.reduceat(ordered, batches[:-1], axis=1) if len(batches) > 1 else ordered[:, :0]
        sequences = np.arange(len(order) + 1)
        starts, notes = cuts.starts[order], None if cuts.notes is None else cuts.notes[order]
        offsets = np.zeros_like(order)
        return Window(spans.take(order), starts, offsets, sequences, batches, longest, following, notes)

    def _padded_lengths(self, spans: Examples) -> I64:
        lengths = np.maximum(spans.lengths, 1)
        if allowed := self.batching.bucket_lengths:
            advice = f"the longest bucket is {allowed[-1]:,}. {self._advice}"
            refuse_longer(spans, lengths.max(axis=0), allowed[-1], advice)
        widths = self.batching.padded(lengths)
        # The model may have no more positions.
        return np.minimum(widths, self._split_at) if self._split_at else widths

    def _budget(self, spans: Examples, costs: I64, ranks: int) -> int:
        budget = min((self.batching.tokens or 0) // ranks, np.iinfo(np.int64).max)
        refuse_longer(spans, costs, budget, f"max_tokens is {budget:,}. {self._advice}")
        return budget

    def refuse_unfit(self, examples: Iterable[Examples]) -> None:
        for spans in examples if self.batching.bucket_lengths or self.batching.tokens else ():
            costs = self._padded_lengths(spans).sum(axis=0)
            if self.batching.tokens:
                self._budget(spans, costs, self.batching.ranks)

    def _by_rows(self, spans: Examples, widths: I64, rows: int, key: int) -> tuple[I64, I64]:
        order, batches = self._in_order(widths, rows), self._borders(len(spans), rows)
        if self.batching.bucket and self.batching.shuffle:
            full = order[: len(order) - len(order) % rows].reshape(-1, rows)
            full[:] = full[permutation(len(full), key)]
        return order, batches

    def _in_order(self, widths: I64, rows: int) -> I64:
        """The sequences as they come, or with bucketing by their length."""
        order = np.arange(count := widths.shape[1])
        if self.batching.bucket:
            # The short batch is set aside first: it should not always be the longest or the shortest rows.
            sorted_count = count - count % rows if self.batching.shuffle or self.batching.drop_last else count
            order[:sorted_count] = by_length(widths[:, :sorted_count], rows)
        return order

    def _by_tokens(self, spans: Examples, widths: I64, order: I64, ranks: int, key: int) -> tuple[I64, I64]:
        costs = widths.sum(axis=0)
        budget = self._budget(spans, costs, ranks)
        if self.batching.bucket and len(order):
            order = order[by_length(widths[:, order], ranks * int(budget // costs.mean()))]
        batches, longest = np.empty(len(order) + 1, np.int64), np.empty(len(widths), np.int64)
        ordered = np.ascontiguousarray(widths[:, order].T)
        count = _fill_budget(ordered, len(order), len(widths), budget, ranks, longest, batches)
        batches = batches[: count + 1]
        if not (self.batching.bucket and self.batching.shuffle):
            return order, batches
        shuffled = permutation(count, key)
        sizes = np.diff(batches)[shuffled]
        return order[ranges(batches[shuffled], sizes)], offsets_from(sizes)


class OneWidth(Padded):
    """The columns share a matrix, so all are padded to the longest, and to no more than `limit`."""

    def __init__(self, stream: Stream, batching: Batching, seed: int, limit: int) -> None:
        super().__init__(stream, batching, seed)
        self._limit = limit

    def _padded_lengths(self, spans: Examples) -> I64:
        widths = np.minimum(super()._padded_lengths(spans).max(axis=0), self._limit)
        return np.tile(widths, (len(spans.lengths), 1))


def by_length(widths: I64, rows: int) -> I64:
    """Sorts rows by length: by the first column, and within strips of that order by the other columns."""
    order = longest_first(widths[0])
    if len(widths) == 1:
        return order
    strip_rows = rows * max(math.isqrt(len(order) // rows), 1)
    strips = np.arange(len(order)) // strip_rows
    rest = widths[1:].sum(axis=0)[order]
    longest = rest.max(initial=0) + 1
    # Every other strip runs backwards, so that the rows on both sides of a border are alike too.
    return order[longest_first(np.where(strips & 1, longest - 1 - rest, rest) - strips * longest)]


@kernel
def _fill_budget(
    widths: I64, count: int, columns: int, budget: int, ranks: int, longest: I64, borders: I64
) -> int:
    """Close a batch whenever one more row would put some rank over its budget. Returns their number."""
    batches, row = 0, 0
    borders[0] = 0
    while row < count:
        for column in range(columns):
            longest[column] = 0
        while row < count:
            width = 0
            for column in range(columns):
                longest[column] = max(longest[column], widths[row * columns + column])
                width += longest[column]
            if ((row - borders[batches]) // ranks + 1) * width > budget:
                break
            row += 1
        batches += 1
        borders[batches] = row
    return batches

"""Batches in the order of tf.data's `bucket_by_sequence_length`."""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, ranges
from textfeed.planning.padded import Padded
from textfeed.planning.stream import Cursor, Examples, Stream
from textfeed.planning.window import Division, Window


class FilledBuckets(Padded):
    """Each row waits in its bucket, and a bucket leaves as a batch as soon as it is full.

    At the end, each bucket's remainder is dropped or is a batch, from the shortest bucket up. The rest of an
    epoch in which the run was changed is batched as `Padded` does.
    """

    # The rows that wait at the latest window's end. Any other window has to find its own from the start.
    _known: tuple[Stream, int, Cursor | None, Examples] | None = None

    @property
    def carries_rows(self) -> bool:
        return not self.stream.is_continued

    def known_steps(self, epoch: int) -> None:
        return None

    def window(self, epoch: int, cursor: Cursor, division: Division) -> Window:
        if not self.carries_rows:
            return super().window(epoch, cursor, division)
        read, _, following = self._sequences(epoch, cursor)
        spans = Examples.concat([*self._waiting(epoch, cursor), read])
        full, rest, remainders = self._filled(spans)
        self._known = self.stream, epoch, following, spans.take(rest)
        sizes = np.full(len(full), self.batching.rows)
        if following is None and not self.batching.drop_last:
            sizes = np.append(sizes, remainders[remainders > 0])
        spans, batches = spans.take(np.append(full, rest)), offsets_from(sizes)
        widths, zeros = self._padded_lengths(spans)[:, batches[:-1]], np.zeros(len(spans), np.int64)
        return Window(spans, zeros, zeros, np.arange(len(spans) + 1), batches, widths, following)

    def _filled(self, spans: Examples) -> tuple[I64, I64, I64]:
        """The full batches in order; the other rows, bucket by bucket; and how many each bucket has left."""
        rows, widths = self.batching.rows or 1, self._padded_lengths(spans)[0]
        order, counts = np.argsort(widths, kind="stable"), np.unique(widths, return_counts=True)[1]
        is_batched = ranges(0, counts) < np.repeat(counts - counts % rows, counts)
        full = order[is_batched].reshape(-1, rows)
        return full[np.argsort(full[:, -1])], order[~is_batched], counts % rows

    def _waiting(self, epoch: int, cursor: Cursor) -> list[Examples]:
        if (known := self._known) and known[:3] == (self.stream, epoch, cursor):
            return [known[3]]
        waiting: list[Examples] = []
        here: Cursor | None = self.stream.start
        while here is not None and sum(here.rows) < sum(cursor.rows):
            read, _, here = self._sequences(epoch, here)
            spans = Examples.concat([*waiting, read])
            waiting = [spans.take(self._filled(spans)[1])]
        return waiting

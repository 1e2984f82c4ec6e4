"""The pieces that a partly used window has left, for a plan with other settings to take over."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed.planning import pieces
from textfeed.planning.layout import Layout
from textfeed.planning.order import Measure
from textfeed.planning.stream import Cursor, Examples, by_source
from textfeed.planning.window import Window

Mask = NDArray[np.bool_]


@dataclass(eq=False)
class SourceSpans:
    """One source's spans in a window, in the order in which it gave them. `own` has the piece of each.

    `steps` counts from 1. It is 0 for a span that was done before the window's first step, and one past the
    last step for a span that is in none. An `is_left` says which of these steps are still to come.
    """

    own: I64
    steps: I64
    starts: I64
    lengths: I64
    notes: I64 | None
    was_begun: Mask
    measure: Measure

    def unused(self, is_left: Mask) -> I64:
        """As few pieces as can be."""
        is_unused = is_left[self.steps]
        if self.notes is not None:
            # A row that was not begun is cut anew. Others keep their sequences, as no new cut would match.
            is_first = self._is_first
            is_whole = np.logical_and.reduceat(is_unused & ~self.was_begun, np.flatnonzero(is_first))
            is_whole = is_whole[np.cumsum(is_first) - 1]
            found = np.where(is_whole[:, None], self.own, self._singly())
            kept: I64 = found[is_unused & (is_first | ~is_whole)]
            return kept
        own = self.own[is_unused]
        if len(self.lengths) != 1 or not len(own):
            return own
        starts, lengths = self.starts[is_unused], self.lengths[0, is_unused]
        is_joined = (np.diff(own[:, pieces.PLACE]) == 0) & ((starts + lengths)[:-1] == starts[1:])
        firsts = np.flatnonzero(np.append(True, ~is_joined))
        return self._cut(own[firsts], starts[firsts], np.add.reduceat(lengths, firsts))

    def count_unused(self, is_left: Mask) -> list[int]:
        """The rows that end in the unused pieces, and their tokens. It takes no pass over the spans."""
        steps, counts = self._counts_by_step
        return list(map(int, is_left[steps] @ counts))

    @cached_property
    def _counts_by_step(self) -> tuple[I64, I64]:
        own = self._singly()
        tokens = pieces.lengths_of(own, self._row_lengths(own)).sum(axis=0)
        steps, among = np.unique(self.steps, return_inverse=True)
        counts = np.zeros((len(steps), 2), np.int64)
        np.add.at(counts, among, np.stack([own[:, pieces.ENDS], tokens], axis=1))
        return steps, counts

    @property
    def _is_first(self) -> Mask:
        is_first: Mask = np.diff(self.own[:, pieces.PLACE], prepend=-1) > 0
        return is_first

    def _singly(self) -> I64:
        """A piece for each span."""
        own = self.own.copy()
        if self.notes is None:
            return self._cut(own, self.starts, self.lengths[0]) if len(self.lengths) == 1 else own
        own[:, pieces.SKIP], own[:, pieces.SIZE] = self.starts, pieces.FINISHED
        own[:, pieces.ENDS] &= np.append(self._is_first[1:], True)
        own[:, pieces.COLUMNS :] = self.notes
        return own

    def _cut(self, own: I64, starts: I64, lengths: I64) -> I64:
        full = self._row_lengths(own)[0]
        own[:, pieces.SKIP], own[:, pieces.ENDS] = starts, starts + lengths == full
        own[:, pieces.SIZE] = np.where(lengths == full, pieces.WHOLE, lengths)
        return own

    def _row_lengths(self, own: I64) -> I64:
        return self.measure(np.ascontiguousarray(own[:, pieces.ROW]))


def spans_by_source(
    layout: Layout, epoch: int, cursor: Cursor, window: Window
) -> tuple[dict[int, SourceSpans], list[int]]:
    """The spans of the sources that have any, and how many pieces of each source the epoch has read.

    The layout's stream must give pieces.
    """
    stream, following = layout.stream, window.following
    spans, starts, notes = window.spans, window.starts, window.notes
    read = list(following.rows if following else map(len, stream.epoch_ranges(epoch)))
    if following and following.offset:  # The window ends within a row.
        rest, cuts = layout.rest_of_row(epoch, following)
        read[rest.sources[0]] += 1
        spans, starts = (
            Examples.concat([spans, rest]),
            np.append(starts, cuts.starts + _of(rest)[:, pieces.SKIP]),
        )
        notes = None if notes is None or cuts.notes is None else np.concatenate([notes, cuts.notes])
    steps = np.searchsorted(window.sequences[window.batches], np.arange(len(spans)), "right")
    begun = stream.read(epoch, cursor, 1) if cursor.offset else None
    found = {}
    for source, chosen in by_source(spans.sources):
        places = _of(spans)[chosen, pieces.PLACE]
        chosen = chosen[np.argsort((places - places.min(initial=0)) << 32 | starts[chosen])]
        own = _of(spans)[chosen]
        found[source] = SourceSpans(
            own,
            steps[chosen],
            starts[chosen],
            spans.lengths[:, chosen],
            None if notes is None else notes[chosen],
            own[:, pieces.PLACE] == (cursor.rows[source] if begun and begun.sources[0] == source else -1),
            stream.orders[source].measure,
        )
    return found, read


def _of(spans: Examples) -> I64:
    assert spans.pieces is not None
    return spans.pieces

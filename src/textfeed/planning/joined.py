"""Sequences of one or two segments inside a template, as encoders such as BERT take them.

A row may give any number of sequences. The window has one span for each, and a line of the matrix `notes`
that describes its segments. The constants below index that matrix's columns.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import ranges
from textfeed.planning import pieces
from textfeed.planning.layout import Cuts
from textfeed.planning.padded import MIN_WINDOW_BATCHES, Padded
from textfeed.planning.permutation import key_for
from textfeed.planning.stream import Cursor, Examples, Stream, by_source
from textfeed.planning.window import Batching

# A segment joins ROWS rows of a SOURCE, starting at ROW. It skips SKIP tokens and takes LENGTH.
SOURCE, ROW, ROWS, SKIP, LENGTH, SEGMENT_NOTES = range(6)
# After both segments come the number of truncated tokens, a label that the task sets, and an RNG key.
DROPPED, LABEL, KEY, NOTES = range(2 * SEGMENT_NOTES, 2 * SEGMENT_NOTES + 4)

WINDOW_SEQUENCES = 1 << 14
_MAX_WINDOW_ROWS = 1 << 20


class Cutter(NamedTuple):
    """How a task cuts rows into sequences.

    `cut` takes examples and their RNG keys. It returns each sequence's example, ascending, and its notes.
    How many sequences an example gives depends on that example and its key alone.
    """

    cut: Callable[[Examples, I64], tuple[I64, I64]]
    template_length: int
    seq_length: int
    # An estimate, which sizes the windows. None says that each row gives exactly one sequence.
    rows_per_sequence: float | None
    # Whether a sequence is one segment of one row, which may be cut again at any token.
    cuts_anywhere: bool = False


def notes_for(examples: Examples, owners: I64, *segments: tuple[I64 | int, I64]) -> I64:
    """For segments that lie in their example's own row, each given by its skip and its length."""
    notes = np.zeros((len(owners), NOTES), np.int64)
    for first, (skip, length) in zip((0, SEGMENT_NOTES), segments, strict=False):
        notes[:, first + SOURCE], notes[:, first + ROW] = examples.sources[owners], examples.rows[owners]
        notes[:, first + ROWS], notes[:, first + SKIP], notes[:, first + LENGTH] = 1, skip, length
    return notes


def segment_rows(notes: I64, side: int) -> tuple[I64, I64]:
    """The source and the number of each row that these sequences' first or second segments are made of."""
    segments = notes[:, side * SEGMENT_NOTES :]
    counts = segments[:, ROWS]
    return np.repeat(segments[:, SOURCE], counts), ranges(segments[:, ROW], counts)


def shared_room(first: I64, second: I64, room: int) -> tuple[I64, I64]:
    """Longest-first truncation of a pair. In a tie, the second segment loses the token."""
    first = np.minimum(first, np.maximum(room - second, (room + 1) // 2))
    return first, np.minimum(second, room - first)


class Joined(Padded):
    piece_columns = pieces.COLUMNS + NOTES

    def __init__(self, stream: Stream, batching: Batching, seed: int, cutter: Cutter) -> None:
        super().__init__(stream, batching, seed, cutter.seq_length)
        self._cutter, self.seq_length, self.cuts_anywhere = cutter, cutter.seq_length, cutter.cuts_anywhere
        sequences = max(WINDOW_SEQUENCES, MIN_WINDOW_BATCHES * (batching.rows or 1))
        rows = min(sequences * (cutter.rows_per_sequence or 1), _MAX_WINDOW_ROWS)
        self.window_rows = max(int(rows), MIN_WINDOW_BATCHES)

    @property
    def keeps_rows_whole(self) -> bool:
        return self._cutter.rows_per_sequence is None

    def lengths_of(self, notes: I64) -> I64:
        lengths: I64 = notes[:, LENGTH] + notes[:, SEGMENT_NOTES + LENGTH] + self._cutter.template_length
        return lengths

    def _cut(self, epoch: int, cursor: Cursor, examples: Examples) -> Cuts:
        keys, own = self._keys(epoch, cursor, examples), examples.pieces
        if own is None or not len(finished := np.flatnonzero(own[:, pieces.SIZE] == pieces.FINISHED)):
            owners, notes = self._cutter.cut(examples, keys)
        else:
            owners, notes = finished, own[finished, pieces.COLUMNS :]
            if self.cuts_anywhere:
                owners, notes = self._shortened(owners, notes)
            if len(whole := np.flatnonzero(own[:, pieces.SIZE] == pieces.WHOLE)):
                cut, made = self._cutter.cut(examples.take(whole), keys[whole])
                order = np.argsort(owners := np.append(owners, whole[cut]), kind="stable")
                owners, notes = owners[order], np.concatenate([notes, made])[order]
        return Cuts(owners, ranges(0, np.bincount(owners)), self.lengths_of(notes), notes)

    def _shortened(self, owners: I64, notes: I64) -> tuple[I64, I64]:
        """Cuts sequences that were finished for a longer `seq_length`."""
        room = self.seq_length - self._cutter.template_length
        counts = np.maximum(-(-notes[:, LENGTH] // room), 1)
        notes, numbers = np.repeat(notes, counts, axis=0), ranges(0, counts)
        notes[:, SKIP] += numbers * room
        notes[:, LENGTH] = np.minimum(notes[:, LENGTH] - numbers * room, room)
        notes[:, KEY] ^= numbers << 32
        return np.repeat(owners, counts), notes

    def rest_of_row(self, epoch: int, cursor: Cursor) -> tuple[Examples, Cuts]:
        row = self.stream.read(epoch, cursor, 1)
        cuts = self._cut(epoch, cursor, row).take(slice(cursor.offset, None))
        return row.resized(cuts.owners, cuts.lengths[None]), cuts

    def _sequences(self, epoch: int, cursor: Cursor) -> tuple[Examples, Cuts, Cursor | None]:
        rows, cut = self.batching.rows or 1, partial(self._cut, epoch, cursor)
        spans, cuts, following = self._read_cuts(epoch, cursor, self.window_rows, rows, cut)
        if self.batching.shuffle and not self.keeps_rows_whole:
            spans, cuts = self._mixed(epoch, cursor, spans, cuts)
        return spans, cuts, following

    def _keys(self, epoch: int, cursor: Cursor, examples: Examples) -> I64:
        """An RNG key for each row. It differs each time that a mix repeats the row within an epoch."""
        keys = np.empty(len(examples), np.int64)
        for source, chosen in by_source(examples.sources):
            places, order = cursor.rows[source] + np.arange(len(chosen)), self.stream.orders[source]
            if self.stream.is_continued:  # There a pass may begin anywhere.
                keys[chosen] = (
                    key_for(self._seed, epoch, source, "continued") ^ examples.rows[chosen] ^ places << 31
                )
                continue
            laps, rows = places // order.size, examples.rows[chosen]
            if len(order.absent):
                rows = rows - np.searchsorted(order.absent, rows)
            salts = [key_for(self._seed, epoch, source, lap) for lap in range(laps[0], laps[-1] + 1)]
            keys[chosen] = np.array(salts)[laps - laps[0]] ^ rows
        return keys

"""The pieces that a partly used window has left, for a plan with other settings to take over."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import ranges
from textfeed.planning import pieces
from textfeed.planning.layout import Layout
from textfeed.planning.stream import Cursor, Examples, by_source
from textfeed.planning.window import Window


def unused_pieces(
    layout: Layout, epoch: int, cursor: Cursor, window: Window, steps: I64
) -> tuple[list[I64], list[int]]:
    """For each source: its pieces in these `steps` or in no step, and how many the epoch has read.

    The layout's stream must give pieces.
    """
    stream, following = layout.stream, window.following
    sequences, batches = window.sequences, window.batches
    firsts = sequences[np.append(batches[steps], batches[-1])]
    stops = np.append(sequences[batches[steps + 1]], len(window.spans))
    is_unused = np.zeros(len(window.spans), bool)
    is_unused[ranges(firsts, stops - firsts)] = True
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
        is_unused = np.append(is_unused, np.ones(len(rest), bool))
    begun = stream.read(epoch, cursor, 1) if cursor.offset else None
    found = [np.empty((0, stream.piece_columns), np.int64) for _ in stream.orders]
    for source, chosen in by_source(spans.sources):
        if notes is None:
            chosen = chosen[is_unused[chosen]]
        places = _of(spans)[chosen, pieces.PLACE]
        chosen = chosen[np.argsort((places - places.min(initial=0)) << 32 | starts[chosen])]
        own = _of(spans)[chosen]
        if notes is not None:
            was_begun = own[:, pieces.PLACE] == (
                cursor.rows[source] if begun and begun.sources[0] == source else -1
            )
            own = _sequences(own, starts[chosen], notes[chosen], is_unused[chosen], was_begun)
        elif len(spans.lengths) == 1 and len(own):
            own = _tokens(own, starts[chosen], spans.lengths[0, chosen])
            full = stream.orders[source].measure(np.ascontiguousarray(own[:, pieces.ROW]))[0]
            own[:, pieces.ENDS] = own[:, pieces.SKIP] + own[:, pieces.SIZE] == full
            own[own[:, pieces.SIZE] == full, pieces.SIZE] = pieces.WHOLE
        found[source] = own
    return found, read


def _of(spans: Examples) -> I64:
    assert spans.pieces is not None
    return spans.pieces


def _tokens(own: I64, starts: I64, lengths: I64) -> I64:
    """Spans that follow each other in a row become one piece."""
    is_joined = (np.diff(own[:, pieces.PLACE]) == 0) & ((starts + lengths)[:-1] == starts[1:])
    firsts = np.flatnonzero(np.append(True, ~is_joined))
    own = own[firsts]
    own[:, pieces.SKIP], own[:, pieces.SIZE] = starts[firsts], np.add.reduceat(lengths, firsts)
    return own


def _sequences(
    own: I64, numbers: I64, notes: I64, is_unused: NDArray[np.bool_], was_begun: NDArray[np.bool_]
) -> I64:
    """A row that was not begun is cut anew. The others keep their sequences, as no new cut would match."""
    is_first = np.diff(own[:, pieces.PLACE], prepend=-1) > 0
    firsts = np.flatnonzero(is_first)
    is_whole = np.logical_and.reduceat(is_unused & ~was_begun, firsts)[np.cumsum(is_first) - 1]
    cut = ~is_whole
    own[cut, pieces.SKIP], own[cut, pieces.SIZE] = numbers[cut], pieces.FINISHED
    own[cut, pieces.ENDS] &= np.append(is_first[1:], True)[cut]
    own[cut, pieces.COLUMNS :] = notes[cut]
    kept: I64 = own[is_unused & (is_first | ~is_whole)]
    return kept

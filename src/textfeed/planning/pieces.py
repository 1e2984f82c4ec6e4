"""What a changed run has left of a row. A piece is one line of a matrix, whose columns these constants index.

A piece is a whole row, or SIZE tokens of it after the first SKIP, or a finished sequence of an encoder's
task. Then SKIP is the sequence's number, and its notes follow from COLUMNS on. ENDS is 1 for a row's last
piece, and PLACE is a piece's position among those of its source in the epoch.
"""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I64

ROW, SKIP, SIZE, ENDS, PLACE, COLUMNS = range(6)
WHOLE, FINISHED = -1, -2  # In place of a SIZE.


def whole(rows: I64, width: int) -> I64:
    pieces = np.zeros((len(rows), width), np.int64)
    pieces[:, ROW], pieces[:, SIZE], pieces[:, ENDS] = rows, WHOLE, 1
    return pieces


def lengths_of(pieces: I64, of_rows: I64) -> I64:
    """From the lengths of their rows. The tokens of finished sequences count with the row's last one."""
    if len(cut := np.flatnonzero(pieces[:, SIZE] != WHOLE)):
        skips, sizes, ends = (pieces[cut, column] for column in (SKIP, SIZE, ENDS))
        full = of_rows[:, cut]
        of_rows[:, cut] = np.where(
            sizes == FINISHED, full * ends, np.maximum(np.minimum(full - skips, sizes), 0)
        )
    return of_rows

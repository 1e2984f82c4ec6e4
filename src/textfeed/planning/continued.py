"""The stream of a run that was changed. Its epochs take consecutive ranges of each source's course."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from textfeed.errors import UsageError
from textfeed.planning import pieces
from textfeed.planning.course import Reader
from textfeed.planning.order import Order
from textfeed.planning.stream import Cursor, Examples, Proportions, Stream

# A window that takes over pieces of an earlier one is planned again together with that one. So windows stay
# small until the largest possible one is used up.
_SMALL_WINDOW_ROWS, _ROWS_IN_SMALL_WINDOWS = 1 << 13, 1 << 21


class Continued(Stream):
    """The change came in `epoch`, whose rest takes `quotas` pieces. Readers begin at `origins`."""

    def __init__(
        self,
        orders: Sequence[Order],
        proportions: Proportions,
        readers: Sequence[Reader],
        epoch: int,
        quotas: Sequence[int],
        origins: Sequence[int],
    ) -> None:
        super().__init__(orders, proportions)
        self.readers, self.first_epoch, self._quotas, self.origins = readers, epoch, quotas, origins
        self.piece_columns, self.is_continued = readers[0].width, True

    def most_window_rows(self, epoch: int, cursor: Cursor) -> int | None:
        is_early = epoch == self.first_epoch and sum(cursor.rows) < _ROWS_IN_SMALL_WINDOWS
        return _SMALL_WINDOW_ROWS if is_early else None

    def _rows_before(self, epoch: int) -> list[int]:
        if epoch < self.first_epoch:
            raise UsageError(f"this run was changed in epoch {self.first_epoch}, so it has no epoch {epoch}")
        if not (later := epoch - self.first_epoch):
            return [0] * len(self.readers)
        return (
            self._positions(self._quotas, self._taken_before(later - 1)) if later > 1 else list(self._quotas)
        )

    def _positions(self, starts: Sequence[int], units: Sequence[int]) -> list[int]:
        """Where each source stands when it has given so many units more."""
        if not self._by_tokens:
            return [start + count for start, count in zip(starts, units, strict=True)]
        if self.proportions.exhausted == "continue":  # Whole passes, even if they end in empty rows.
            passes = zip(starts, self.readers, units, self._sizes, strict=True)
            return [start + count // size * reader.order.size for start, reader, count, size in passes]
        return [
            max(reader.position_at(reader.tokens_before(start) + count), start)
            for reader, start, count in zip(self.readers, starts, units, strict=True)
        ]

    def quotas_for(self, done: int, rests: Sequence[int]) -> list[int]:
        """For the rest of an epoch that has `done` units, when the passes have `rests` pieces left."""
        proportions, starts = self.proportions, [0] * len(rests)
        is_each_once = len(rests) == 1 or proportions.weights == tuple(order.size for order in self.orders)
        is_each_once &= proportions.exhausted == "repeat" and proportions.length is None
        if proportions.exhausted == "continue" or (is_each_once and (len(rests) == 1 or not self._by_tokens)):
            return list(rests)
        if proportions.exhausted == "repeat":
            return self._positions(
                starts, self._divided(max((proportions.length or sum(self._sizes)) - done, 0))
            )
        if self._by_tokens:
            rests = [
                r.tokens_before(rest) - r.tokens_before(0)
                for r, rest in zip(self.readers, rests, strict=True)
            ]
        length = min(rest / share for rest, share in zip(rests, self._shares, strict=True))
        return self._positions(starts, [round(length * share) for share in self._shares])

    def read_source(self, epoch: int, source: int, positions: range) -> Examples:
        reader, first = self.readers[source], self.epoch_ranges(epoch)[source].start - self.origins[source]
        found = reader.read(first + positions.start, first + positions.stop)
        found[:, pieces.PLACE] = np.arange(positions.start, positions.stop)
        rows = np.ascontiguousarray(found[:, pieces.ROW])
        return Examples(np.full(len(rows), source), rows, reader.lengths(found), found)

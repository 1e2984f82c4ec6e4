"""Several columns of the same rows in one matrix, such as the chosen and the rejected answers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from
from textfeed.batching.fields import Field
from textfeed.batching.share import Share
from textfeed.planning.stream import Examples
from textfeed.storage.mapped import Located


class Sides(Share):
    """A share with one span for each side of each row. Any of the `fields` stands for all of them.

    Packed, a row's sides follow each other in its line. Padded, all lines of the first side come before those
    of the second. `starts` and `lengths`, of shape (sides, rows), say which tokens of each side are used.
    """

    def __init__(
        self, share: Share, fields: Sequence[Field], starts: I64, lengths: I64, *, is_packed: bool
    ) -> None:
        vars(self).update({name: each for name, each in vars(share).items() if name != "lines"})
        self._rows, self._fields, count = share, fields, len(fields)
        # For each span: its side, and its row's span in `share`.
        sides, owners = np.divmod(np.arange(lengths.size), max(lengths.shape[1], 1))
        order = np.argsort(owners if is_packed else share.step_of[owners], kind="stable")
        self.sides, self.owners = sides, owners = sides[order], owners[order]
        self.spans = Examples(
            share.spans.sources[owners], share.spans.rows[owners], self.by_span(lengths)[None]
        )
        self.starts, self.offsets = self.by_span(starts), share.offsets[owners]
        self.step_of, self.line_of = share.step_of[owners], share.line_of[owners]
        self.first_spans = share.first_spans * count
        if is_packed:
            self.offsets += self.by_span(np.cumsum(lengths, axis=0) - lengths)
        else:
            self.line_of += sides * share.heights[self.step_of]
            self.heights = share.heights * count
            self.first_lines = offsets_from(self.heights)

    def by_span(self, of_sides: I64) -> I64:
        return of_sides[self.sides, self.owners]

    def locate(self, column: str | Field) -> Located:
        parts = [self._rows.locate(field) for field in self._fields]
        addresses = self.by_span(np.array([part.addresses for part in parts]))
        return Located(
            addresses, self.by_span(np.array([part.lengths for part in parts])), parts[0].dtype, parts
        )

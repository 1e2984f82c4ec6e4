"""The lines of a `Joined` layout: their segments, gathered into the template."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, helper, kernel, scratch
from textfeed._base.kernels.primitives import load_u16, load_u32, prefetch
from textfeed._base.ragged import offsets_from, ranges
from textfeed.batching.fields import Field
from textfeed.batching.share import Share, locate
from textfeed.encoding.tokenizers.pairs import PairTemplate
from textfeed.planning.joined import LENGTH, ROWS, SEGMENT_NOTES, SKIP, segment_rows

_AHEAD = 2


class Segments:
    """The one or two texts of each line in a share, for an encoder's task. `fields` has their columns.

    The arrays that it returns are flat, as `grid` lays them out.
    """

    def __init__(self, share: Share, fields: Sequence[Field], template: PairTemplate) -> None:
        self.share, self.grid, self._fields, self._template = share, share.grid(0), fields, template
        self.notes = share.notes
        self.lengths = np.ascontiguousarray(self.notes[:, [LENGTH, SEGMENT_NOTES + LENGTH]])
        # Where the segments begin, by line and side.
        before = np.array([len(template.start), len(template.start + template.middle)])
        self.offsets: I64 = self.grid.targets[:, None] + before
        self.offsets[:, 1] += self.lengths[:, 0]

    def ids(self) -> I64:
        template, fields = self._template, self._fields
        out = scratch(self.grid.size, np.int64)
        around = np.array(template.start + template.middle + template.end, np.int64)
        _frame(
            self.grid.targets, self.lengths, len(self.lengths), around, len(template.start),
            len(template.middle), len(template.end), fields[0].pad, out, len(out),
        )  # fmt: skip
        for side, field in enumerate(fields):
            notes = np.ascontiguousarray(self.notes[:, side * SEGMENT_NOTES :][:, :SEGMENT_NOTES].T)
            located = locate(self.share.sources, field, *segment_rows(self.notes, side))
            _copy_segments(
                field.first_kept(located), field.kept(located.lengths), located.dtype.itemsize,
                offsets_from(notes[ROWS]), notes[SKIP], notes[LENGTH], self.offsets[:, side].copy(),
                len(self.lengths), out,
            )  # fmt: skip
        return out

    def frame_filler(self, ids: I64) -> None:
        """Give filler the template's tokens, without which BART's and T5's classifiers refuse a line."""
        share, grid, template = self.share, self.grid, self._template
        around = template.start + template.middle + template.end
        steps = np.flatnonzero(share.real_lines < share.heights)
        starts = grid.firsts[steps + 1] - grid.widths[steps]
        ids[starts[:, None] + np.arange(len(around))] = around

    def types(self, *, narrow: bool = False) -> NDArray[Any]:
        template = self._template
        sizes = np.ones((len(self.lengths), len(template.types)), np.int64)
        sizes[:, [len(template.start), len(template.start + template.middle) + 1]] = self.lengths
        starts = self.grid.targets[:, None] + np.cumsum(sizes, axis=1) - sizes
        return self.grid.filled(
            starts.ravel(), sizes.ravel(), np.tile(template.types, len(sizes)), 0, narrow=narrow
        )

    def numbered(self, side: int) -> I64:
        """For each token of this side's segments, its number in its row; -1 elsewhere."""
        numbers, lengths = np.full(self.grid.size, -1), self.lengths[:, side]
        skips = self.notes[:, side * SEGMENT_NOTES + SKIP]
        numbers[ranges(self.offsets[:, side], lengths)] = ranges(skips, lengths)
        return numbers


@helper
def _put(out: I64, to: int, values: I64, first: int, count: int) -> int:
    for index in range(count):
        out[to + index] = values[first + index]
    return to + count


@kernel
def _frame(
    targets: I64, lengths: I64, count: int, template: I64, start: int, middle: int, end: int, pad: int,
    out: I64, size: int,
) -> int:  # fmt: skip
    """Writes the template's tokens and the padding, leaving room for the segments."""
    to = 0
    for line in range(count):
        for place in range(to, targets[line]):
            out[place] = pad
        to = _put(out, targets[line], template, 0, start) + lengths[2 * line]
        to = _put(out, to, template, start, middle) + lengths[2 * line + 1]
        to = _put(out, to, template, start + middle, end)
    for place in range(to, size):
        out[place] = pad
    return 0


@kernel
def _copy_segments(
    addresses: I64, sizes: I64, width: int, first_rows: I64, skips: I64, lengths: I64, offsets: I64,
    count: int, out: I64,
) -> int:  # fmt: skip
    for line in range(count):
        coming = min(line + _AHEAD, count - 1)
        if first_rows[coming] < first_rows[coming + 1]:
            source = addresses[first_rows[coming]] + width * skips[coming]
            for address in range(source, source + width * lengths[coming], 64):
                prefetch(address)
        to, stop, skip = offsets[line], offsets[line] + lengths[line], skips[line]
        for row in range(first_rows[line], first_rows[line + 1]):
            source, taken = addresses[row] + width * skip, max(min(sizes[row] - skip, stop - to), 0)
            if width == 2:
                for index in range(taken):
                    out[to + index] = load_u16(source + 2 * index)
            else:
                for index in range(taken):
                    out[to + index] = load_u32(source + 4 * index)
            to, skip = to + taken, 0
    return 0

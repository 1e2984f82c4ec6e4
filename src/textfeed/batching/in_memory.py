"""Pads rows that are held in memory, where no store and no plan of ranks take part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, lend, scratch
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.batching.gather import gather_ids
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError


@dataclass(frozen=True)
class Padded:
    """A matrix for each batch, one after another in `ids`. `lengths` counts the template, not the padding."""

    ids: I64
    lengths: I64
    heights: I64
    widths: I64

    def matrices(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Cut up `ids`, or an array that has a value for each of them."""
        firsts = offsets_from(self.heights * self.widths).tolist()
        shapes = zip(firsts, firsts[1:], self.heights.tolist(), self.widths.tolist(), strict=False)
        return [values[start:stop].reshape(height, width) for start, stop, height, width in shapes]


def pad_rows(
    rows: Ragged,
    borders: I64,
    template: Template,
    pad: int,
    *,
    width: int | None,
    keeps_end: bool,
    pad_left: bool,
) -> Padded:
    """Batch `i` has the rows from `borders[i]` to `borders[i + 1]`: at least one, and each of int32.

    Rows are cut to `width`, or else a batch is as wide as its longest row.
    """
    if width is not None and width < len(template):
        raise UsageError(f"a length of {width} has no room for {len(template)} start and end tokens")
    starts, stored, heights = rows.offsets[:-1], rows.lengths, np.diff(borders)
    kept = stored if width is None else np.minimum(stored, width - len(template))
    lengths = kept + len(template)
    widths = np.maximum.reduceat(lengths, borders[:-1]) if width is None else np.full(len(heights), width)
    lines = offsets_from(np.repeat(widths, heights))
    targets = lines[1:] - lengths if pad_left else lines[:-1]
    addresses = lend(rows.values) + 4 * (starts + stored - kept if keeps_end else starts)
    ids, around = scratch(lines[-1], np.int64), np.array(template.start + template.end, np.int64)
    spans = np.zeros_like(lengths), lengths, targets, len(lengths)
    gather_ids(addresses, kept, 4, *spans, around, len(template.start), pad, ids, len(ids))
    return Padded(ids, lengths, heights, widths)

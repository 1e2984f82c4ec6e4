"""Padding: rows of different lengths become matrices.

The matrices of several batches lie one after another in one flat array, which a single kernel call fills.
"""

from __future__ import annotations

from itertools import pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, lend, scratch
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.batching.gather import gather_bytes, gather_ids, strip_ids
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError
from textfeed.storage.mapped import Located


def gather_spans(
    rows: Located, template: Template | None, spans: tuple[I64, I64, I64], size: int, pad: Any
) -> NDArray[Any]:
    """A flat array of `size` values that holds a span of each row, and `pad` everywhere else.

    `spans` has each span's start in its row, its length, and its offset in the result. The offsets ascend,
    and the caller vouches for all bounds. With a `template`, the rows are ids of 2 or 4 bytes: a span counts
    the start and end tokens as part of its row, and the result is int64. Without one, the type is kept.
    """
    width, count = rows.dtype.itemsize, len(rows.lengths)
    if template is None:
        is_zero = isinstance(pad, int) and not pad  # Fresh memory is zero already, which saves a pass.
        out = np.zeros(size, rows.dtype) if is_zero else np.full(size, pad, rows.dtype)
        gather_bytes(rows.addresses, width, *spans, count, out.view(np.uint8))
        return out
    out, around = scratch(size, np.int64), np.array(template.start + template.end, np.int64)
    gather_ids(
        rows.addresses, rows.lengths, width, *spans, count, around, len(template.start), pad, out, size
    )
    return out


class PaddedRows:
    """Rows in memory, laid out as padded batches. A `Loader`'s stored rows are laid out by `share.Grid`.

    Batch `i` has the rows from `borders[i]` to `borders[i + 1]`, at least one. It is as wide as its longest
    row, and at least `width`. With a `template`, the rows are ids that get its start and end tokens; `strip`
    first removes those that a row already has. `max_length` and `lengths` count these tokens.
    """

    def __init__(
        self,
        rows: Ragged,
        borders: I64,
        template: Template | None = None,
        *,
        strip: bool = False,
        max_length: int | None = None,
        keeps_end: bool = False,
        width: int | None = None,
        pad_left: bool = False,
    ) -> None:
        values, kept, added = np.ascontiguousarray(rows.values), rows.lengths, len(template or ())
        if template is not None and values.dtype not in (np.uint16, np.uint32):
            values = values.astype(np.int32, copy=False)
        addresses = lend(values.view(np.uint8)) + values.itemsize * rows.offsets[:-1]
        if strip and template:
            around = np.array(template.start + template.end, np.int64)
            strip_ids(addresses, kept, len(kept), values.itemsize, around, len(template.start), added)
        if max_length is not None:
            if max_length < added:
                raise UsageError(f"a length of {max_length} has no room for {added} start and end tokens")
            dropped = np.maximum(kept - min(max_length - added, len(values)), 0)
            addresses, kept = addresses + values.itemsize * dropped * keeps_end, kept - dropped
        self._rows, self._template = Located(addresses, kept, values.dtype, values), template
        self.lengths, self._heights = kept + added, borders[1:] - borders[:-1]
        self.widths = np.maximum(np.maximum.reduceat(self.lengths, borders[:-1]), width or 0)
        lines = offsets_from(self.widths.repeat(self._heights))
        self._targets, self.size = lines[1:] - self.lengths if pad_left else lines[:-1], int(lines[-1])

    def gather(self, pad: Any) -> NDArray[Any]:
        """All the batches in one flat array."""
        spans = np.zeros(len(self.lengths), np.int64), self.lengths, self._targets
        return gather_spans(self._rows, self._template, spans, self.size, pad)

    def matrices(self, flat: NDArray[Any]) -> list[NDArray[Any]]:
        """Cut the result of `gather`, or another array of its length, into the batches."""
        offsets = offsets_from(self._heights * self.widths)
        shapes = zip(self._heights.tolist(), self.widths.tolist(), *map(repeat, flat.shape[1:]), strict=False)
        if flat.dtype.kind in "biuf" and flat.flags.c_contiguous and flat.ndim == 1:
            view: Any = np.ndarray  # One call makes a view faster than a slice and a reshape do.
            return list(
                map(view, shapes, repeat(flat.dtype), repeat(flat), (offsets[:-1] * flat.itemsize).tolist())
            )
        bounds = pairwise(offsets.tolist())
        return [flat[start:stop].reshape(shape) for (start, stop), shape in zip(bounds, shapes, strict=True)]

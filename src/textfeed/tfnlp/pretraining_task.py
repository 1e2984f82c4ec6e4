"""BERT's pretraining task in TF-NLP's form, for the text loader and for `create-pretraining-data`."""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I32, I64, kernel
from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share
from textfeed.batching.task import Values
from textfeed.encoding.feature import IGNORE
from textfeed.planning.joined import LABEL
from textfeed.tasks.masked_lm import MaskedLM
from textfeed.tfnlp.inputs import inputs_of

_FLOAT_ONE = int(np.float32(1).view(np.int32))


class Pretraining(MaskedLM):
    """`MaskedLM` with TF-NLP's keys, and its rule for the number of masked tokens.

    The masked tokens are listed in the `masked_lm_` arrays, which are `max_predictions` wide.
    With `pairs`, `next_sentence_labels` is 1 where the second segment does not follow the first.
    """

    targets = ("masked_lm_ids", "masked_lm_weights", "next_sentence_labels")

    def _wanted(self, segments: Segments) -> I64:
        lengths = segments.lengths.sum(axis=1) + len(self._template)
        wanted: I64 = np.rint(lengths * self.mask_rate).astype(np.int64)
        return wanted

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        segments = self._segments(share)
        grid, ids, lines = segments.grid, segments.ids(), int(share.first_lines[-1])
        labels, counts = self._hide(segments, ids)
        positions, hidden = np.zeros((2, lines, self.max_predictions), np.int32)
        weights = np.zeros((lines, self.max_predictions), np.float32)
        _list_predictions(
            labels, grid.targets, counts, share.lines * self.max_predictions, len(counts),
            positions, hidden, weights.view(np.int32),
        )  # fmt: skip
        values = inputs_of(segments, ids) | {
            "masked_lm_positions": share.split_lines(positions),
            "masked_lm_ids": share.split_lines(hidden),
            "masked_lm_weights": share.split_lines(weights),
        }
        if self.pairs:
            is_random = np.full((lines, 1), IGNORE)
            is_random[share.lines, 0] = segments.notes[:, LABEL]
            values["next_sentence_labels"] = share.split_lines(is_random)
        return values


@kernel
def _list_predictions(
    labels: I64, starts: I64, counts: I64, firsts: I64, lines: int, positions: I32, ids: I32, weights: I32
) -> int:
    """List the position, the id and a weight of 1 for each masked token. `weights` holds float32 bits."""
    for line in range(lines):
        to, stop, position = firsts[line], firsts[line] + counts[line], 0
        # Write every token, but advance only after a masked one. Masks are random, so an `if` would be
        # mispredicted often.
        while to < stop:
            label = labels[starts[line] + position]
            positions[to], ids[to], weights[to] = position, label, _FLOAT_ONE
            to, position = to + (label >= 0), position + 1
    return 0

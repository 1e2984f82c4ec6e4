"""Which tokens of a conversation are learned, and how many rows a sequence length would lose."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np

from textfeed._base.kernels import I64, U8
from textfeed._base.ragged import Ragged, offsets_from, one_array, ranges
from textfeed.batching.fields import Field
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.encoding.chat.mask import mask_column
from textfeed.inspection.figures import Conversations, Loss, Span
from textfeed.inspection.lengths import powers_of_two
from textfeed.reading import CHUNK_BYTES
from textfeed.tasks.completions import completion_starts

_POWERS = 1 << np.arange(3, 32)
_SPAN_START, _SPAN_END = 240, 120


def _learned(data: Dataset, columns: list[str], first: int, count: int) -> list[Ragged]:
    """The masks of some rows. Two columns are a preference pair, whose shared answers are not learned."""
    rows = np.arange(first, first + count)
    table = data.rows.take(rows, [mask_column(name) for name in columns])
    masks = [Ragged.of_lists(one_array(column)) for column in table.columns]
    if len(columns) != 2:
        return masks
    fields = list(map(Field, columns))
    starts = completion_starts(lambda field: field.locate(data.rows, rows), fields, has_masks=True)
    return [
        Ragged(mask.offsets, mask.values * (ranges(-start, mask.lengths) >= 0))
        for mask, start in zip(masks, starts, strict=True)
    ]


def sample_row(data: Dataset, columns: list[str], row: int, *, whole: bool = False) -> dict[str, list[Span]]:
    """Each column's text, cut where learning begins or ends. Unless `whole`, a long span loses its middle."""
    masks = _learned(data, columns, row, 1)
    return {
        name: _spans(data[row][name], mask.values, data.features[name], whole)
        for name, mask in zip(columns, masks, strict=True)
    }


def _spans(ids: I64, mask: U8, text: Text, whole: bool) -> list[Span]:
    borders = [0, *(np.flatnonzero(np.diff(mask)) + 1).tolist(), len(ids)]
    spans = []
    for start, stop in itertools.pairwise(borders):
        # A tokenizer may drop the space before the first token that it decodes.
        before = text.decode(ids[start - 1 : start]) if start else ""
        said = text.decode(ids[max(start - 1, 0) : stop])
        said = said[len(before) :] if said.startswith(before) else text.decode(ids[start:stop])
        if not whole and len(said) > 2 * _SPAN_START:
            left_out = len(said) - _SPAN_START - _SPAN_END
            said = f"{said[:_SPAN_START]} (… {left_out:,} characters) {said[-_SPAN_END:]}"
        spans.append(Span(said, bool(mask[start])))
    return spans


def measure_conversations(data: Dataset, texts: Iterable[str]) -> Conversations | None:
    """A row with several conversations is too long if any of them is."""
    columns = [name for name in texts if mask_column(name) in data.stored_features]
    if not columns or not len(data):
        return None
    too_long, unanswered, lost = np.zeros((3, len(_POWERS)), np.int64)
    tokens = learned = longest = 0
    for chunk in data.rows.chunks(CHUNK_BYTES):
        masks = _learned(data, columns, chunk.start, chunk.stop - chunk.start)
        lengths, has_no_answer = np.max([mask.lengths for mask in masks], axis=0), np.False_
        for mask in masks:
            before, starts, ends = offsets_from(mask.values), mask.offsets[:-1], mask.offsets[1:]
            kept = before[np.minimum(starts + _POWERS[:, None], ends)] - before[starts]
            has_no_answer = has_no_answer | (kept == 0)
            lost += before[-1] - kept.sum(axis=1)
            tokens, learned = tokens + len(mask.values), learned + int(before[-1])
        too_long += (lengths > _POWERS[:, None]).sum(axis=1)
        unanswered += has_no_answer.sum(axis=1)
        longest = max(longest, int(lengths.max()))
    losses = list(map(Loss, *(each.tolist() for each in (_POWERS, too_long, unanswered, lost))))
    median = next(loss.seq_length for loss in losses if 2 * loss.too_long <= len(data))
    shown = powers_of_two(median - 1, longest)
    losses = [each for each in losses if each.seq_length in shown]
    return Conversations(len(data), tokens, learned, losses, sample_row(data, columns, 0))

"""Which tokens of a conversation are learned, and how many rows a sequence length would lose."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from textfeed._base.ragged import Ragged, offsets_from
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.encoding.chat.mask import mask_column
from textfeed.inspection.figures import Conversations, Loss, Span
from textfeed.inspection.lengths import powers_of_two

_POWERS = 1 << np.arange(3, 32)
_SPAN_START, _SPAN_END = 240, 120


def conversation_columns(data: Dataset, among: Iterable[str]) -> list[str]:
    return [name for name in among if mask_column(name) in data.stored_features]


def spans_of(row: Mapping[str, Any], column: str, text: Text, *, whole: bool = False) -> list[Span]:
    """The row's text, cut where learning begins or ends. Unless `whole`, a long span loses its middle."""
    ids, mask = row[column], row[mask_column(column)]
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
    """Several columns are a preference pair, which is too long if either of its conversations is."""
    if not (columns := conversation_columns(data, texts)) or not len(data):
        return None
    too_long, unanswered, lost = np.zeros((3, len(_POWERS)), np.int64)
    tokens = learned = longest = 0
    for _, part in scan(data, [mask_column(name) for name in columns]):
        masks = [Ragged.of_lists(column) for column in part.columns]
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
    first = data[0]
    sample = {name: spans_of(first, name, data.features[name]) for name in columns}
    return Conversations(
        len(data), tokens, learned, [each for each in losses if each.seq_length in shown], sample
    )

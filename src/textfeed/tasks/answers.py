"""From a model's start and end logits back to the text."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed.batching.batch import Batch
from textfeed.dataset import Dataset
from textfeed.encoding.alignment.columns import ENDS, ORIGINAL, STARTS
from textfeed.errors import UsageError

_OTHER_DATASET = "best_answers needs the encoded dataset that the batches' Loader was given"


@dataclass(frozen=True)
class Answer:
    """`text` is `context[start:end]`. A score is a start logit plus an end logit."""

    text: str
    start: int
    end: int
    score: float
    null_score: float


def best_answers(
    dataset: Dataset,
    context: str,
    predictions: Iterable[tuple[Batch, Any, Any]],
    max_tokens: int,
    null_threshold: float | None,
) -> dict[int, Answer]:
    if not isinstance(dataset, Dataset) or context + STARTS not in dataset.stored_features:
        raise UsageError(_OTHER_DATASET)
    best: dict[int, tuple[float, int, int]] = {}
    null_scores: dict[int, float] = {}
    for batch, *logits in predictions:
        _check_batch(batch, dataset, context)
        starts, ends = (_as_array(each, batch.origins.shape) for each in logits)
        spans = _best_spans(starts, ends, batch.origins, max_tokens)
        for row, null, span in zip(
            batch.rows.tolist(), (starts[:, 0] + ends[:, 0]).tolist(), spans, strict=True
        ):
            if row >= 0:
                best[row] = max(best.get(row, span), span, key=lambda each: (each[0], -each[1]))
                null_scores[row] = min(null_scores.get(row, math.inf), null)

    rows, answers = np.array(sorted(best), np.int64), {}
    firsts, stops = (dataset.rows.locate(context + suffix, rows).lists() for suffix in (STARTS, ENDS))
    texts = dataset.rows.take(rows, [context + ORIGINAL]).column(0).to_pylist()
    for place, (row, text) in enumerate(zip(rows.tolist(), texts, strict=True)):
        (score, first, last), start, end = best[row], 0, 0
        if score > -math.inf and (null_threshold is None or null_scores[row] - score <= null_threshold):
            offset = firsts.offsets[place]
            start, end = int(firsts.values[offset + first]), int(stops.values[offset + last])
            start = end - len(text[start:end].lstrip())  # A token may be a space, or begin with one.
        answers[row] = Answer(text[start:end], start, end, score, null_scores[row])
    return answers


def _check_batch(batch: Batch, dataset: Dataset, context: str) -> None:
    """The batch's rows are looked up in the dataset, so it must have them, with the same tokens."""
    if not isinstance(batch, Batch):
        raise UsageError(
            "best_answers needs the loader's own batches, which know their rows, not plain dicts"
        )
    if batch.sources.max(initial=0):
        raise UsageError("answers are looked up in one dataset, so the batches cannot be from a mix")
    if batch.rows.max() >= len(dataset):
        raise UsageError(_OTHER_DATASET)
    real = batch.real
    stored, origins = dataset.rows.locate(context, batch.rows[real]), batch.origins[real]
    stops, lengths = origins.max(axis=1) + 1, np.count_nonzero(origins >= 0, axis=1)
    if (stops > stored.lengths).any() or (lengths > stops).any():  # The kernel below checks no bounds.
        raise UsageError(_OTHER_DATASET)
    # Only each line's window is copied, as a long context has many.
    addresses = stored.addresses + stored.dtype.itemsize * (stops - lengths)
    windows = replace(stored, addresses=addresses, lengths=lengths).lists()
    if (windows.values != np.asarray(_on_host(batch["input_ids"]))[real][origins >= 0]).any():
        raise UsageError(_OTHER_DATASET)


def _on_host(tensor: Any) -> Any:
    return tensor.detach().cpu().double() if hasattr(tensor, "detach") else tensor


def _as_array(logits: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
    array = np.asarray(_on_host(logits), np.float32)
    if array.shape != shape:
        raise UsageError(f"the logits have the shape {array.shape}, but their batch has {shape}")
    if np.isnan(array).any():
        raise UsageError("the logits hold NaN")
    return array


def _best_spans(
    starts: NDArray[np.float32], ends: NDArray[np.float32], origins: NDArray[Any], max_tokens: int
) -> list[tuple[float, int, int]]:
    """For each line: the best score within the context, with that span's first and last token."""
    starts, ends = (np.where(origins >= 0, logits, -np.inf) for logits in (starts, ends))
    longest, lines = min(max_tokens, origins.shape[1]), np.arange(len(origins))
    ends = np.pad(ends, [(0, 0), (0, longest - 1)], constant_values=-np.inf)
    scores = starts[:, :, None] + np.lib.stride_tricks.sliding_window_view(ends, longest, axis=1)
    places, extra = np.divmod(scores.reshape(len(lines), -1).argmax(axis=1), longest)
    firsts = origins[lines, places]
    return list(
        zip(scores[lines, places, extra].tolist(), firsts.tolist(), (firsts + extra).tolist(), strict=True)
    )

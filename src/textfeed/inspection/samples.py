"""A loader's first batch, with each position's role: text, special token, loss target, padding and so on."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed.batching.batch import Batch
from textfeed.batching.task import Columns, Task
from textfeed.encoding import Feature, Label, Text
from textfeed.encoding.feature import IGNORE
from textfeed.inspection.figures import Line, Matrix, Piece, Role
from textfeed.inspection.vocabulary import token_text, unknown_id
from textfeed.inspection.wording import shortened
from textfeed.loading import Loader
from textfeed.loading.feed import Feed
from textfeed.planning.window import Window
from textfeed.tasks import QA, Classify, MaskedLM, Pairs, Seq2Seq, Tag

_ROLES: tuple[Role, ...] = get_args(Role)
_TEXT, _PAIR, _SPECIAL, _UNKNOWN, _LOSS, _PADDING = range(len(_ROLES))
_MAPPED_LINES, _DECODED_LINES = 32, 4
_MOST_PIECES = 96
_RUN_START, _RUN_END = 16, 8

# Given a line and a position, what the model must predict there; None if that is the token itself.
_Target = Callable[[int, int], str | None]


def first_epoch(feed: Feed) -> Iterator[Window]:
    return (window for _, window, _ in feed.windows(feed.start_of(0, 1)))


def sample_of(loader: Loader) -> list[Matrix]:
    feed, batch = loader._feed, next(iter(loader.at_epoch(0)))
    task, features = feed.task, feed.schema.features
    if feed.is_custom:
        return _custom_sample(batch, next(each for each in features.values() if isinstance(each, Text)))
    # Packed batches have no attention mask, so the plan says what is padding.
    share = feed.share(next(filter(len, first_epoch(feed))), np.zeros(1, np.int64), 0, 1)
    columns = [field.column for field in feed.fields]
    of_task = ["input_ids", "labels"] if isinstance(task, Seq2Seq) else ["input_ids"]
    keys = columns if isinstance(task, Columns) else of_task
    keys = [f"{column}_input_ids" for column in columns] if isinstance(task, Pairs) else keys
    matrices = []
    for index, (key, column) in enumerate(zip(keys, columns, strict=False)):
        if not isinstance(text := features[column], Text):
            continue
        ids, grid = batch[key], share.grid(index) if index else task.grid(share, feed.fields)
        in_loss, target = _loss(task, batch, key, text, features)
        roles = _token_roles(ids, batch.get("token_type_ids"), text)
        roles[in_loss] = _LOSS
        roles[grid.split(grid.mask())[0] == 0] = _PADDING
        matrices.append(_matrix(key, ids, roles, text, target, partial(_label, task, batch, features)))
    return matrices


def _custom_sample(batch: Batch, text: Text) -> list[Matrix]:
    """The `input_ids` of a user's task, with a line for each sequence. Its loss is unknown, so unmarked."""
    ids = batch.get("input_ids")
    if not isinstance(ids, np.ndarray) or ids.dtype.kind not in "iu" or ids.ndim < 2 or not ids.size:
        return []
    types, mask = (
        each if isinstance(each := batch.get(key), np.ndarray) and each.shape == ids.shape else None
        for key in ("token_type_ids", "attention_mask")
    )
    roles = _token_roles(ids, types, text)
    roles[ids == text.pad_value if mask is None else mask == 0] = _PADDING
    ids, roles = (each.reshape(-1, ids.shape[-1]) for each in (ids, roles))
    return [_matrix("input_ids", ids, roles, text, lambda line, at: None, lambda line: None)]


def _token_roles(ids: I64, types: I64 | None, text: Text) -> I64:
    roles = np.where(np.zeros_like(ids) if types is None else types, _PAIR, _TEXT)
    roles[np.isin(ids, list(text.codec.special_ids))] = _SPECIAL
    roles[ids == unknown_id(text)] = _UNKNOWN
    return roles


def _matrix(
    key: str, ids: I64, roles: I64, text: Text, target: _Target, label: Callable[[int], str | None]
) -> Matrix:
    runs = [_runs(line) for line in roles[:_MAPPED_LINES]]
    lines = [
        Line(list(_pieces(ids, line, runs[line], text, target)), label(line))
        for line in range(min(len(ids), _DECODED_LINES))
    ]
    return Matrix(key, (len(ids), ids.shape[1]), runs, lines)


def _loss(task: Task, batch: Batch, key: str, text: Text, features: Any) -> tuple[NDArray[np.bool_], _Target]:
    """Which positions of `batch[key]` are in the loss, and what is predicted at each."""
    ids, labels = batch[key], batch.get("labels")
    if isinstance(task, QA) and task.answers is not None:
        starts, ends, positions = batch["start_positions"], batch["end_positions"], np.arange(ids.shape[1])

        def edge(line: int, at: int) -> str:
            edges = [name for name, each in (("start", starts), ("end", ends)) if each[line] == at]
            return " and ".join(edges) if at else "no answer here"

        return (positions == starts[:, None]) | (positions == ends[:, None]), edge
    if "completion_mask" in batch and not isinstance(task, Columns):
        return batch["completion_mask"] == 1, lambda line, at: None
    is_encoder_input = isinstance(task, Seq2Seq) and key != "labels"
    if labels is None or is_encoder_input or isinstance(task, Columns | Classify):
        return np.zeros(ids.shape, bool), lambda line, at: None
    if isinstance(task, Tag):
        names = features[task.tags].names
        return labels != IGNORE, lambda line, at: shortened(names[labels[line, at]], 40)
    is_hidden = isinstance(task, MaskedLM)
    return labels != IGNORE, lambda line, at: token_text(text, int(labels[line, at])) if is_hidden else None


def _label(task: Task, batch: Batch, features: Any, line: int) -> str | None:
    """The class or the score of a line."""
    value, feature = None, None
    if isinstance(task, Classify) and task.label is not None:
        value, feature = batch["labels"][line], features[task.label]
        if value.ndim and isinstance(feature, Label):
            value = np.flatnonzero(value)
            # For a column that was multi-hot already, the names are 0 and 1, not classes.
            feature = feature if len(feature.names) == batch["labels"].shape[1] else None
    elif isinstance(task, Columns):
        scalars = [key for key, each in features.items() if isinstance(each, Label) and batch[key].ndim == 1]
        value, feature = next(((batch[key][line], features[key]) for key in scalars), (None, None))
    return None if value is None else _named(np.ravel(value), feature)


def _named(values: NDArray[Any], feature: Feature | None) -> str:
    if not isinstance(feature, Label):
        return shortened(", ".join(f"{each:g}" for each in values) or "none", 40)
    return shortened(", ".join(feature.names[each] for each in values if each >= 0) or "unlabelled", 40)


def _runs(roles: I64) -> list[tuple[Role, int]]:
    borders = [0, *(np.flatnonzero(np.diff(roles)) + 1).tolist(), len(roles)]
    return [(_ROLES[roles[start]], stop - start) for start, stop in itertools.pairwise(borders)]


def _pieces(
    ids: I64, line: int, runs: list[tuple[Role, int]], text: Text, target: _Target
) -> Iterator[Piece]:
    """Decode a line. A long one loses the middle of each long run first, so a late answer still shows."""
    tokens = sum(count for role, count in runs if role != "padding")
    start, room = 0, _MOST_PIECES
    for role, count in runs:
        if role == "padding":
            yield Piece(role, None, count)
            continue
        if room <= 0:
            yield Piece("text", None, tokens - start)
            yield from (Piece(role, None, count) for role, count in runs if role == "padding")
            return
        middle = range(start + _RUN_START, start + count - _RUN_END)
        gap = middle if tokens > _MOST_PIECES and len(middle) > _RUN_END else range(start, start)
        for at in itertools.chain(range(start, gap.start), range(gap.stop, start + count)):
            if gap and at == gap.stop:
                yield Piece(role, None, len(gap))
            predicted = target(line, at) if role == "loss" else None
            yield Piece(role, token_text(text, int(ids[line, at])), target=predicted)
        start, room = start + count, room - (count - len(gap))

"""Columns of token ids that were made elsewhere, as a built-in task takes them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import is_list
from textfeed.dataset import Dataset
from textfeed.encoding import Ids
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.loading.mix import Mix

_SAMPLED_ROWS = 1000
_MASKED = "leaves tokens out of the loss"
# Columns that transformers and TRL put beside ids: a value that matters, and what it means.
_SIGNS = {
    "attention_mask": (0, "shows that the ids are padded"),
    "token_type_ids": (1, "marks a second text"),
    "labels": (IGNORE, _MASKED),
    "completion_mask": (0, _MASKED),
    "assistant_masks": (0, _MASKED),
}


def with_ready_ids(data: Mix, columns: Sequence[str], keep: Sequence[str]) -> Mix:
    """Encodes those of `columns` that hold lists of integers with `Ids()`, through the cache."""
    datasets = tuple(_encoded(dataset, columns) for dataset in data.datasets)
    for dataset in datasets if columns else ():
        for name in sorted(_SIGNS.keys() & {*dataset.columns} - {*columns, *keep}):
            _refuse_ignored(dataset, columns[0], name)
    return dataclasses.replace(data, datasets=datasets)


def _sample(dataset: Dataset, column: str) -> pa.ChunkedArray:
    return dataset.rows.take(np.arange(min(len(dataset), _SAMPLED_ROWS)), [column])[0]


def _is_integer_lists(column: pa.ChunkedArray) -> bool:
    return bool(is_list(column.type) and pa.types.is_integer(column.type.value_type))


def _encoded(dataset: Dataset, columns: Sequence[str]) -> Dataset:
    raw = [name for name in dataset.columns if name in columns and name not in dataset.features]
    if not (ready := [name for name in raw if _is_integer_lists(_sample(dataset, name))]):
        return dataset
    return dataset.encode(dict.fromkeys(ready, Ids()))


def _refuse_ignored(dataset: Dataset, ids: str, name: str) -> None:
    """A task makes its own masks and labels, so it would train on padding or on a prompt in silence."""
    if ids not in dataset.features or not _is_integer_lists(given := _sample(dataset, name)):
        return
    sign, meaning = _SIGNS[name]
    lengths = dataset.rows.locate(ids, np.arange(len(given)), values=False).lengths
    for row, values in enumerate(given.to_pylist()):
        if values and len(values) == lengths[row] and sign in values:
            raise UsageError(
                f"{dataset.rows.name}, row {row}: its {name} {meaning}, but this task reads only {ids!r}. "
                f"Use {name!r} in a Task of your own, or leave it out with `select` if it does not matter"
            )

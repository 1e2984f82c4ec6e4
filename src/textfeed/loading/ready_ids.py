"""Lets a task take a column of token ids that has not been encoded."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import is_list
from textfeed.dataset import Dataset
from textfeed.encoding import Ids
from textfeed.errors import UsageError
from textfeed.loading.mix import Mix

_SAMPLED_ROWS = 1000


def with_ready_ids(data: Mix, columns: Sequence[str]) -> Mix:
    """Encodes those of `columns` that hold lists of integers with `Ids()`, through the cache."""
    return dataclasses.replace(data, datasets=tuple(_encoded(each, columns) for each in data.datasets))


def _encoded(dataset: Dataset, columns: Sequence[str]) -> Dataset:
    if not (raw := [name for name in columns if name in dataset.columns and name not in dataset.features]):
        return dataset
    sample = dataset.rows.take(np.arange(min(len(dataset), _SAMPLED_ROWS)))
    if not (ready := [name for name in raw if _is_integer_lists(sample[name].type)]):
        return dataset
    if "attention_mask" in sample.column_names and _is_integer_lists(sample["attention_mask"].type):
        for row, mask in enumerate(sample["attention_mask"].to_pylist()):
            if 0 in (mask or ()):
                raise UsageError(
                    f"{dataset.rows.name}, row {row}: its attention_mask shows that the ids are padded, and "
                    "the task would take that for text. Tokenize without padding, or remove it with `map`"
                )
    return dataset.encode(dict.fromkeys(ready, Ids()))


def _is_integer_lists(kind: pa.DataType) -> bool:
    return bool(is_list(kind) and pa.types.is_integer(kind.value_type))

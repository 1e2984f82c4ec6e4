"""TF-NLP's records of model inputs. They are checked once, cached without padding, and padded per batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, offsets_from, one_array, ranges, split_lists, to_numpy
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Grid, Share
from textfeed.batching.task import Values, VectorizedTask
from textfeed.dataset import Dataset
from textfeed.encoding import Number
from textfeed.encoding.feature import refuse_nulls
from textfeed.errors import RowError, show_all
from textfeed.planning.filled import FilledBuckets
from textfeed.planning.layout import Layout
from textfeed.planning.padded import Padded
from textfeed.planning.stream import Stream
from textfeed.planning.window import Batching
from textfeed.reading import Changed
from textfeed.reading.tables.buffers import table_of
from textfeed.tfnlp.data_loader import Recipe, without_filler
from textfeed.tfnlp.inputs import IDS, MASK, TYPES, V1_NAMES


@dataclass(frozen=True)
class Stored:
    """One key of the records, with `length` numbers in each. Errors name `option` as what sets the length.

    A `length` of None allows any number. With `is_scalar`, a batch has the shape [rows], not [rows, 1].
    `other_name` is read if the records have no `name`.
    """

    name: str
    length: int | None = 1
    option: str = ""
    dtype: str = "int32"
    is_scalar: bool = False
    # Whether it has a number for each token.
    by_token: bool = False
    other_name: str = ""


def scalar(name: str, dtype: str = "int32") -> Stored:
    return Stored(name, dtype=dtype, is_scalar=True)


def by_token(name: str, seq_length: int | None, dtype: str = "int32") -> Stored:
    return Stored(name, seq_length, "seq_length", dtype, by_token=True)


def inputs(seq_length: int | None, v2_names: bool = False) -> dict[str, Stored]:
    def either(key: str, dtype: str) -> Stored:
        first, second = (key, V1_NAMES[key]) if v2_names else (V1_NAMES[key], key)
        return dataclasses.replace(by_token(first, seq_length, dtype), other_name=second)

    return {IDS: either(IDS, "int32"), MASK: by_token(MASK, seq_length, "int8"), TYPES: either(TYPES, "int8")}


def recipe_for(features: Mapping[str, Stored], buckets: Sequence[int] = (), fills: bool = False) -> Recipe:
    """`features` maps each key of a batch to its key in the records. Ids are padded to one of `buckets`.

    With `fills`, batches come as their buckets fill, and not sorted by length.
    """
    longest = max(buckets, default=None)

    def prepare(dataset: Dataset) -> Dataset:
        described = {key: repr(dataclasses.astuple(each)) for key, each in features.items()}
        check = partial(_checked, features, longest)
        source = Changed(dataset.current_source(), check, {"tfnlp": described | {"longest": longest}})
        return Dataset(source, {key: Number(each.dtype) for key, each in features.items()})

    varying = [key for key, each in features.items() if each.length is None]
    task, earlier = Records(features, fills), [Records(features)] if fills else []
    return Recipe(None, prepare, task, list(buckets) or False, varying=varying, earlier_tasks=earlier)


def _checked(features: Mapping[str, Stored], longest: int | None, table: pa.Table) -> pa.Table:
    columns = {}
    for key, feature in features.items():
        name = next((each for each in (feature.name, feature.other_name) if each in table.column_names), None)
        if name is None and len(table):
            raise RowError(0, f"it has no {feature.name}, only {show_all(table.column_names)}")
        try:
            lists = _numbers(feature, one_array(table[name]) if name else pa.nulls(0))
        except RowError as error:
            raise RowError(error.row, f"{name}: {error.cause}") from None
        lists = _unpadded(lists) if feature.by_token else lists
        if key == IDS and longest and len(too_long := np.flatnonzero(lists.lengths > longest)):
            row, length = int(too_long[0]), lists.lengths[too_long[0]]
            raise RowError(row, f"it has {length:,} tokens, but seq_bucket_lengths ends at {longest:,}")
        columns[key] = lists.as_lists()
    return table_of(columns, len(table))


def _numbers(feature: Stored, column: pa.Array) -> Ragged:
    refuse_nulls(column, "the record lacks it")
    column = Number(feature.dtype).finish(column)
    offsets, values = split_lists(column) if is_list(column.type) else (np.arange(len(column) + 1), column)
    lists = Ragged(offsets, to_numpy(values))
    if feature.length is not None and len(wrong := np.flatnonzero(lists.lengths != feature.length)):
        wanted = f"{feature.option} is {feature.length:,}" if feature.option else "it should have one"
        raise RowError(int(wrong[0]), f"it has {lists.lengths[wrong[0]]:,} values, but {wanted}")
    return lists


def _unpadded(lists: Ragged) -> Ragged:
    """Each row without its trailing zeros."""
    starts = lists.offsets[:-1]
    ends = np.append(0, np.flatnonzero(lists.values) + 1)
    lengths = np.maximum(ends[np.searchsorted(ends, lists.offsets[1:], "right") - 1] - starts, 0)
    return Ragged(offsets_from(lengths), lists.values[ranges(starts, lengths)])


class Records(VectorizedTask):
    def __init__(self, features: Mapping[str, Stored], fills: bool = False) -> None:
        self._features, self._fills = features, fills

    def settings(self) -> dict[str, Any]:
        own = {"lengths": {key: each.length for key, each in self._features.items()}}
        return super().settings() | own | ({"order": "as buckets fill"} if self._fills else {})

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        return (FilledBuckets if self._fills else Padded)(stream, batching, seed)

    def fields(self, schema: Schema) -> list[Field]:
        return [Field(IDS, holds_ids=False)]

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        values: Values = {}
        for key, feature in self._features.items():
            field, lengths = Field(key, holds_ids=False), share.locate(key).lengths
            if feature.is_scalar:
                values[key] = share.scalars(field)
                continue
            if feature.length is not None:
                widths = np.full(len(share.steps), feature.length)
            elif feature.by_token:
                widths = share.window.widths[0, share.steps]
                lengths = np.minimum(lengths, share.spans.lengths[0])
            else:  # The longest row of the global batch, so that all ranks have the same width.
                widths = np.maximum.reduceat(share.whole.locate(key).lengths, share.whole.first_spans[:-1])
            grid = Grid(share, lengths, widths)
            values[key] = grid.split(grid.gather(field))
        return without_filler(values, share)

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines

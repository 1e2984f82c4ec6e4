"""Prepared conversations as a `datasets.Dataset` for the trainers of TRL."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.extras import require, require_tested
from textfeed._base.identity.digests import digest_json
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, one_array, ranges, to_arrow, to_numpy
from textfeed.batching.fields import Field
from textfeed.batching.screening import scan
from textfeed.dataset import Dataset
from textfeed.encoding.chat.mask import mask_column
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError, show, show_all
from textfeed.reading import Changed, match_column
from textfeed.reading.tables.buffers import list_array
from textfeed.storage.rows import Rows
from textfeed.tasks.completions import completion_starts

__all__ = ["to_trl"]

_PAIR = ["chosen", "rejected"]
_PROMPT_LENGTH = "prompt_length"
_VERSION = 1  # Part of the cache key.


def to_trl(data: Dataset, columns: str | Sequence[str] | None = None, *, keep: Sequence[str] = ()) -> Any:
    """Encoded conversations as a `datasets.Dataset` that TRL's trainers do not tokenize again.

    The rows are written to the cache once, and mapped into memory from there.

    `DPOTrainer` has no way of its own to take ids. So the first call for preference pairs extends that class
    to recognize datasets from this function. It treats all other datasets as before.

    Args:
        data: A dataset whose conversations are encoded.
        columns: The column of conversations, or the chosen and the rejected one. By default the dataset's
            only such column, or `chosen` and `rejected`.
        keep: Other columns to pass on.

    Returns:
        For `SFTTrainer`, a dataset with `input_ids` and `labels`. For `DPOTrainer` and `RewardTrainer`, one
            with the whole conversations in `chosen_ids` and `rejected_ids`, and with `prompt_length`.

    Raises:
        UsageError: The dataset has no encoded conversations, or it is unclear which to take.

    Example:
        ```python
        # not run
        from textfeed.interop.trl import to_trl

        chats = textfeed.read("chats.jsonl").as_chat().encode(messages=textfeed.Text(model_name))
        trl.SFTTrainer(model_name, train_dataset=to_trl(chats)).train()
        ```
    """
    if not isinstance(data, Dataset):
        raise UsageError(f"to_trl takes a textfeed.Dataset, not {show(data)}")
    names = _conversations(data, columns)
    kept = [match_column(name, data.columns) for name in ([keep] if isinstance(keep, str) else keep)]
    datasets = require("datasets", "to_trl")
    if len(names) == 2:
        _extend_dpo_trainer()
    convert = functools.partial(_for_trl, names, kept)
    rows = Dataset(Changed(data.rows, convert, {"trl": [_VERSION, names, kept]}))
    table = rows[:].to_arrow()
    if len(names) == 2:
        lengths = [_prompt_lengths(data.rows, names, positions) for positions in scan(len(data))]
        table = table.append_column(_PROMPT_LENGTH, pa.chunked_array(map(to_arrow, lengths), pa.int64()))
    # Without a fingerprint, datasets would hash the whole table to make one.
    return datasets.Dataset(table, fingerprint=digest_json(rows.rows.recipe()))


def _conversations(data: Dataset, columns: str | Sequence[str] | None) -> list[str]:
    found = [name for name in data.features if mask_column(name) in data.stored_features]
    if not found:
        raise UsageError(
            "to_trl needs encoded conversations, as from data.as_chat().encode(messages=Text(model))"
        )
    if columns is None and len(found) == 1 and "label" in data.columns and _has_verdicts(data):
        raise UsageError(
            "this dataset labels its answers as good or bad, and SFTTrainer would learn both kinds. `filter` "
            f"it first, then name the conversations with columns={found[0]!r}"
        )
    if columns is None:
        names = found if len(found) == 1 else _PAIR
    else:
        names = [columns] if isinstance(columns, str) else list(columns)
    if len(set(names)) != len(names) or len(names) not in (1, 2) or not set(names) <= set(found):
        raise UsageError(f"columns= names one of {show_all(found)}, or the chosen and the rejected one")
    if any(data.features[name].max_length for name in names):
        raise UsageError("TRL's max_length= limits its sequences; encode without Text(max_length=)")
    if len(names) == 2 and not data.features[names[0]].gives_same_ids(data.features[names[1]]):
        raise UsageError(f"{names[0]!r} and {names[1]!r} were encoded with different tokenizers")
    return names


def _has_verdicts(data: Dataset) -> bool:
    labels = data.rows.take(np.arange(len(data)), ["label"])["label"]
    return labels.type == pa.bool_() and False in labels.unique().to_pylist()


def _for_trl(names: list[str], kept: list[str], table: pa.Table) -> pa.Table:
    ids = [Ragged.of_lists(one_array(table[name])) for name in names]
    if len(names) == 1:
        mask = Ragged.of_lists(one_array(table[mask_column(names[0])]))
        labels = np.where(mask.values, ids[0].values.astype(np.int32), np.int32(IGNORE))
        made = {"input_ids": _lists(ids[0]), "labels": _lists(Ragged(ids[0].offsets, labels))}
    else:
        made = {f"{side}_ids": _lists(each) for side, each in zip(_PAIR, ids, strict=True)}
    if taken := [name for name in kept if name in [*made, _PROMPT_LENGTH]]:
        raise UsageError(f"keep= cannot pass on {taken[0]!r}, since TRL needs that name")
    return pa.table(made | {name: table[name] for name in kept})


def _lists(rows: Ragged) -> pa.Array:
    return list_array(rows.offsets.astype(np.int32), to_arrow(rows.values.astype(np.int32, copy=False)))


def _part(rows: Ragged, starts: I64 | int, counts: I64) -> Ragged:
    return Ragged(offsets_from(counts), rows.values[ranges(rows.offsets[:-1] + starts, counts)])


def _prompt_lengths(rows: Rows, names: list[str], positions: I64) -> I64:
    """TRL keeps one prompt for both sides, so it ends where they differ if no answer has begun by then."""
    starts = [
        completion_starts(
            lambda field: field.locate(rows, positions), list(map(Field, names)), has_masks=each
        )
        for each in (True, False)
    ]
    lengths: I64 = np.min(starts, axis=(0, 1))
    return lengths


@functools.cache
def _extend_dpo_trainer() -> None:
    trainer = require_tested("trl", "to_trl for preference pairs").DPOTrainer
    tokenize = trainer._prepare_dataset

    @functools.wraps(tokenize)
    def prepare(self: Any, dataset: Any, processing_class: Any, args: Any, dataset_name: str) -> Any:
        if not {_PROMPT_LENGTH, "chosen_ids", "rejected_ids"} <= set(dataset.column_names or ()):
            return tokenize(self, dataset, processing_class, args, dataset_name)
        # As TRL does, drop the rows of which truncation would leave only the prompt.
        limit = args.max_length if args.truncation_mode == "keep_start" else None
        split = dataset.with_format("arrow").map(_split_at_prompt, batched=True, fn_kwargs={"limit": limit})
        return split.with_format(None)

    trainer._prepare_dataset = prepare


def _split_at_prompt(table: pa.Table, limit: int | None) -> pa.Table:
    prompts = to_numpy(one_array(table[_PROMPT_LENGTH]))
    for side in _PAIR:
        whole = Ragged.of_lists(one_array(table[name := f"{side}_ids"]))
        table = table.drop_columns(name).append_column(
            name, _lists(_part(whole, prompts, whole.lengths - prompts))
        )
    table = table.append_column("prompt_ids", _lists(_part(whole, 0, prompts))).drop_columns(_PROMPT_LENGTH)
    return table.take(to_arrow(np.flatnonzero(prompts < limit))) if limit else table

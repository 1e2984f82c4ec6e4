"""Columns that were tokenized elsewhere: lists of integers, which are checked and stored as they are."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import first_value
from textfeed._base.ragged import is_list, to_arrow, to_numpy
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.codecs.codec import Codec
from textfeed.encoding.feature import Attachments, Drafter, each_cell, refuse_nulls, refuse_rows
from textfeed.encoding.vocab import Vocab
from textfeed.encoding.word_cache.pipelines import id_type
from textfeed.errors import RowError, UsageError, show

# Batches and Megatron's files read an id of four bytes as signed.
MAX_VOCAB_SIZE = 2**31


def holds_ids(kind: pa.DataType) -> bool:
    return is_list(kind) and _is_id_type(kind.value_type)


def _is_id_type(kind: pa.DataType) -> bool:
    """One fraction in a chunk of JSON makes all its numbers doubles, so these are checked value by value."""
    return bool(pa.types.is_integer(kind) or pa.types.is_float64(kind))


def stored_ids(vocab_size: int, column: pa.Array) -> pa.Array:
    """The column's lists, in the narrowest type for the vocabulary."""
    refuse_nulls(column, "the list of ids is missing")
    if not len(column):
        column = pa.nulls(0, pa.list_(pa.null()))
    if not is_list(column.type):
        raise RowError(0, f"a row of ids is a list of integers, not {show(first_value(column))}")
    return each_cell(column, partial(_narrowed, vocab_size))


def _narrowed(vocab_size: int, cells: pa.Array) -> pa.Array:
    refuse_nulls(cells, "an id is missing")
    if not len(cells):
        return to_arrow(np.empty(0, id_type(vocab_size)))
    if not _is_id_type(cells.type):
        raise RowError(0, f"an id is an integer, not {show(first_value(cells))}")
    ids = to_numpy(cells)
    if ids.dtype.kind == "f" and (is_fraction := ids != np.floor(ids)).any():
        refuse_rows(np.flatnonzero(is_fraction), lambda at: f"an id is an integer, not {ids[at]}")
    if ids.min() < 0 or ids.max() >= vocab_size:
        outside, last = np.flatnonzero((ids < 0) | (ids >= vocab_size)), vocab_size - 1
        refuse_rows(outside, lambda at: f"the id {ids[at]} is outside the vocabulary, 0 to {last:,}")
    return to_arrow(ids.astype(id_type(vocab_size), copy=False))


class IdCodec(Codec):
    """For `Ids`, which has no tokenizer and knows its special tokens only by their ids."""

    name = "Ids"

    def __init__(self, roles: dict[str, int | None], size: int | None) -> None:
        self.roles, self.size = roles, size

    def _refuse(self) -> NoReturn:
        raise UsageError(
            "Ids has no tokenizer, so it does not know what its ids stand for. "
            'Encode the column with the tokenizer that made them, as in Text("google-bert/bert-base-uncased")'
        )

    @property
    def vocab(self) -> Vocab:
        self._refuse()

    def encode(self, text: str | list[Any]) -> list[int]:
        self._refuse()

    def decode(self, ids: Iterable[int]) -> str:
        self._refuse()

    @property
    def vocab_size(self) -> int:
        if self.size is None:
            raise UsageError("the size of the vocabulary is unknown; give it with Ids(vocab_size=)")
        return self.size

    def ids_of(self, role: str) -> tuple[int, ...]:
        found = self.roles.get(role)
        return () if found is None else (found,)

    @property
    def special_ids(self) -> set[int]:
        return set().union(*map(self.ids_of, self.roles))

    @property
    def takes_token_types(self) -> bool:
        return bool(self.ids_of("start") and self.ids_of("end"))

    def recipe(self) -> dict[str, Any]:
        return {"vocab_size": self.size}

    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> contextlib.AbstractContextManager[Drafter]:
        return contextlib.nullcontext(partial(stored_ids, self.size or MAX_VOCAB_SIZE))

    def export(self) -> tuple[dict[str, Any], Attachments]:
        pad, bos, eos, mask = map(self.roles.get, ("pad", "start", "end", "mask"))
        return {"pad": pad, "bos": bos, "eos": eos, "mask": mask, "vocab_size": self.size}, {}

    def gives_same_ids(self, other: Codec) -> bool:
        return isinstance(other, IdCodec) and (self.roles, self.size) == (other.roles, other.size)

"""Pads and numericalizes one field for many batches at once. Overridden methods are still called."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.extras import require
from textfeed._base.kernels import I64
from textfeed.torchtext.classic import NO_ID, UnknownTokenError, ids_of
from textfeed.torchtext.columns import Column, Words
from textfeed.torchtext.data.field import Field

# Vocabulary ids by `id(field)` and words. Columns such as premise and hypothesis share one lookup.
SharedIds = dict[tuple[int, Words], NDArray[Any]]


class Collator:
    """Lives for one epoch, and assumes that the field's vocabulary does not change meanwhile."""

    def __init__(self, field: Any, column: Column, device: Any, shared: SharedIds) -> None:
        self._field, self._column, self._device, self._shared = field, column, device, shared
        self._pads = (
            isinstance(field, Field) and field.keeps("process", "pad") and column.is_list == field.sequential
        )
        self._numericalizes = (
            self._pads
            and field.keeps("numericalize")
            and field.use_vocab
            and field.postprocessing is None
            and (field.sequential or not field.include_lengths)
        )

    def __call__(self, rows: I64, borders: I64) -> Any:
        """The field's value for each batch. Users' hooks run lazily, when their batch is asked for."""
        field, column, device = self._field, self._column, self._device
        if not self._pads:
            values = _cut(column.values(rows), borders)
            return (field.process(each, device=device) for each in values)
        if not field.sequential:
            return self.numericalize(column.rows.values[rows], lambda flat: _cut(flat, borders))
        padded = field.pad_column(column, rows, borders)
        lengths = _cut(padded.lengths, borders) if field.include_lengths else None
        return self.numericalize(padded.gather(len(column.words)), padded.matrices, lengths)

    def numericalize(self, numbers: NDArray[Any], cut: Any, lengths: list[I64] | None = None) -> Any:
        """`numbers` are word indices. `cut` splits an array of their length into batch-first matrices."""
        field, device = self._field, self._device
        if not self._numericalizes:
            batches: Any = (each.tolist() for each in cut(self._words[numbers]))
            if lengths is not None:
                batches = zip(batches, (each.tolist() for each in lengths), strict=True)
            return (field.numericalize(each, device=device) for each in batches)
        ids = self._ids.take(numbers)
        if ids.min(initial=0) == NO_ID:
            raise UnknownTokenError(self._words[numbers[ids.argmin()]])
        is_transposed = field.sequential and not field.batch_first
        tensors = self._tensors(
            [(each.T if is_transposed else each).copy() for each in cut(ids)], field.dtype
        )
        return tensors if lengths is None else zip(tensors, self._tensors(lengths), strict=True)

    def _tensors(self, arrays: list[I64], dtype: Any = None) -> Any:
        torch = require("torch", "a Field's tensors")
        tensors = map(torch.from_numpy, arrays)
        device = self._device or torch.get_default_device()
        if device.type == "cpu" and dtype in (None, torch.int64):
            return tensors
        return (each.to(device, dtype) for each in tensors)

    @cached_property
    def _words(self) -> NDArray[np.object_]:
        return self._field.padding_words(self._column)  # type: ignore[no-any-return]

    @cached_property
    def _ids(self) -> NDArray[Any]:
        if (key := (id(self._field), self._column.words)) not in self._shared:
            self._shared[key] = self._look_up_words()
        return self._shared[key]

    def _look_up_words(self) -> NDArray[Any]:
        # The added tokens follow the words. One that is None keeps its slot but is not looked up, except
        # the pad token: torchtext then pads with None.
        tokens, vocab = self._field.added_tokens, self._field.built_vocab
        dtype = np.float64 if self._field.dtype.is_floating_point else np.int64
        is_used = np.array([token is not None for token in tokens])
        is_used[0] |= bool(self._field.sequential)
        used, added = Column.of(itertools.compress(tokens, is_used)), np.zeros(len(tokens), dtype)
        added[is_used] = ids_of(used.words, vocab, dtype)[used.rows.values]
        return np.concatenate([ids_of(self._column.words, vocab, dtype), added])


def _cut(flat: Any, borders: I64) -> list[Any]:
    return [flat[start:stop] for start, stop in itertools.pairwise(borders.tolist())]

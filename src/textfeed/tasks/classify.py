"""A class or a score for a text, or for a pair of texts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share
from textfeed.batching.task import Values
from textfeed.encoding import Feature, Label, Number
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.native import I64
from textfeed.planning.joined import DROPPED, Cutter, notes_for, shared_room
from textfeed.planning.stream import Examples, Stream
from textfeed.tasks.encoder import EncoderTask


class Classify(EncoderTask):
    """`label` is a column of `Label`s, of lists of them, or of `Number`s for regression; or None.

    Where a line would exceed `seq_length`, the longer text loses tokens.
    """

    _label: Feature
    _has_lists: bool

    def __init__(
        self,
        text: str = "text",
        pair: str | None = None,
        *,
        label: str | None = "label",
        seq_length: int = 512,
    ) -> None:
        super().__init__(seq_length)
        if pair is not None and pair == label:
            raise UsageError(
                f"the second argument is a second text; write Classify({text!r}, label={label!r})"
            )
        self.text, self.pair, self.label = text, pair, label

    @property
    def segment_columns(self) -> list[str]:
        return [self.text] if self.pair is None else [self.text, self.pair]

    def _prepare(self, schema: Schema) -> None:
        if self.label is not None:
            self._label = schema.feature(
                self.label, (Label, Number), "For batches without labels, pass label=None"
            )
            self._has_lists = schema.numbers[self.label].is_list
            if self._has_lists and isinstance(self._label, Number):
                raise UsageError(f"regression takes one number in each row, and {self.label!r} has lists")

    def _cutter(self, stream: Stream) -> Cutter:
        return Cutter(self._cut, len(self._template), self.seq_length, None)

    def _cut(self, examples: Examples, keys: I64) -> tuple[I64, I64]:
        first, second = examples.lengths[0], examples.lengths[-1] * (self.pair is not None)
        segments, owners = [], np.arange(len(examples))
        kept = shared_room(first, second, self._room)
        for column, whole, length in zip(self.segment_columns, (first, second), kept, strict=False):
            segments.append((whole - length if self._fields[column].keeps_end else 0, length))
        notes = notes_for(examples, owners, *segments)
        notes[:, DROPPED] = first + second - sum(kept)
        return owners, notes

    def _labels(self, share: Share, column: str) -> NDArray[Any]:
        """One for each line. Filler and unlabelled rows get -100, or zeros where the labels are floats."""
        given, lines = share.lists(column), int(share.first_lines[-1])
        labels: NDArray[Any]
        if isinstance(self._label, Number):
            labels = np.zeros(lines, np.float32)
            labels[share.lines] = given.values
        elif isinstance(self._label, Label) and self._has_lists:
            labels, is_class = np.zeros((lines, len(self._label.names)), np.float32), given.values >= 0
            labels[np.repeat(share.lines, given.lengths)[is_class], given.values[is_class]] = 1
        else:
            labels = np.full(lines, IGNORE)
            labels[share.lines] = np.where(given.values < 0, IGNORE, given.values)
        return labels

    def _add_targets(self, values: Values, segments: Segments, ids: I64) -> None:
        if self.label is not None:
            values["labels"] = segments.share.split_lines(self._labels(segments.share, self.label))

    def steps_with_filler(self, share: Share, fields: list[Field]) -> NDArray[np.bool_]:
        has_terms = self.loss_tokens(share, fields) > 0
        return super().steps_with_filler(share, fields) | ~has_terms

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        if self.label is None or self._has_lists or isinstance(self._label, Number):
            return share.real_lines
        return share.sum_by_step(share.lists(self.label).values >= 0)

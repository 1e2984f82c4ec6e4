"""A class or a score for a text, or for a pair of texts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from
from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share, locate
from textfeed.batching.task import Values
from textfeed.encoding import Feature, Label, Number
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError
from textfeed.planning.joined import DROPPED, Cutter, notes_for, shared_room
from textfeed.planning.layout import RowFault
from textfeed.planning.stream import Examples, Stream
from textfeed.tasks.encoder import EncoderTask

_TELLING_ROWS = 1000


class Classify(EncoderTask):
    """Classification or regression of a text, or of a pair of texts.

    A batch has `input_ids`, `attention_mask`, `labels`, and `token_type_ids` if the model reads them.

    Args:
        text: The column of text or of ready ids.
        pair: A second such column, if the input is a pair.
        label: A column of `Label`s or `Number`s, or None for batches without labels. Lists of classes become
            multi-hot rows. Multi-hot rows and soft labels stay as they are.
        seq_length: The most tokens in a line. Beyond it, the longer text is truncated.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text(), label=textfeed.Label())
        task = textfeed.tasks.Classify("text", label="label")
        batch = next(iter(textfeed.Loader(train, 4, task=task)))
        ```
    """

    _label: Feature
    _has_lists: bool
    _width = 0  # The number of classes, if each row has a value for every class.
    _checks_lists = False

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
            if self._has_lists and (schema.version > 1 or isinstance(self._label, Number)):
                self._checks_lists = True
                if isinstance(self._label, Label):
                    self._width = self._label.width or 0
                    self._refuse_counts(self.label)
                else:
                    firsts = (
                        rows.locate(self.label, np.arange(1)).lengths for rows in self._sources if len(rows)
                    )
                    self._width = max(int(next(firsts, [1])[0]), 1)

    def _refuse_counts(self, column: str) -> None:
        """Refuses vote counts such as [0, 3, 0]: a true list of classes would not repeat one."""
        for rows in () if self._width else self._sources:
            given = rows.locate(column, np.arange(min(len(rows), _TELLING_ROWS))).lists()
            if len(given) > 1 and given.lengths.min() == given.lengths.max() > 1:
                lines = np.sort(given.values.reshape(len(given), -1))
                repeats = ((np.diff(lines) == 0) & (lines[:, 1:] >= 0)).any(axis=1)
                if repeats.mean() > 0.1 and lines.max() > 1:
                    raise UsageError(
                        f"{rows.name}, row {repeats.argmax()}: {column!r} names a class twice, in lists of "
                        "one length. If they hold a count or a score for each class, use Number()"
                    )

    def _cutter(self, stream: Stream) -> Cutter:
        return Cutter(self._cut, len(self._template), self.seq_length, None)

    def _cut(self, examples: Examples, keys: I64) -> tuple[I64, I64]:
        if self._checks_lists and self.label is not None:
            self._check_lists(examples, self.label)
        first, second = examples.lengths[0], examples.lengths[-1] * (self.pair is not None)
        segments, owners = [], np.arange(len(examples))
        kept = shared_room(first, second, self._room)
        for column, whole, length in zip(self.segment_columns, (first, second), kept, strict=False):
            segments.append((whole - length if self._fields[column].keeps_end else 0, length))
        notes = notes_for(examples, owners, *segments)
        notes[:, DROPPED] = first + second - sum(kept)
        return owners, notes

    def _check_lists(self, examples: Examples, column: str) -> None:
        found = locate(self._sources, column, examples.sources, examples.rows)

        def refuse(is_bad: NDArray[np.bool_], cause: str) -> None:
            for place in np.flatnonzero(is_bad)[:1]:
                raise RowFault.at(examples, place, f"{column!r} {cause}")

        if self._width:
            refuse(
                found.lengths != self._width, f"has {self._width:,} values in other rows, one for each class"
            )
        if not isinstance(self._label, Label):
            return
        given = found.lists()
        missing, flags = (
            np.diff(offsets_from(each)[given.offsets]) for each in (given.values < 0, given.values < 2)
        )
        if self._width:
            refuse(flags < self._width, "has a value other than 0 and 1, unlike the multi-hot rows before it")
        else:
            refuse(
                (flags == found.lengths) & (flags - missing > 2),
                "looks multi-hot, but was encoded as lists of classes. Encode it again, with a 0 or 1 "
                "for every class in every row",
            )
        if (missing < found.lengths).any():  # A split without any label is a test split.
            is_unlabelled = (missing > 0) & ((missing == found.lengths) | bool(self._width))
            refuse(
                is_unlabelled,
                "is unlabelled, which a row of floats cannot say; `filter` such rows out",
            )

    def _labels(self, share: Share, column: str) -> NDArray[Any]:
        """One for each line. Filler and unlabelled rows get -100, or zeros where the labels are floats."""
        given, lines = share.lists(column), int(share.first_lines[-1])
        labels: NDArray[Any]
        if self._width:
            labels, is_label = np.zeros((lines, self._width), np.float32), isinstance(self._label, Label)
            labels[share.lines] = (given.values > 0 if is_label else given.values).reshape(-1, self._width)
        elif isinstance(self._label, Number):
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

"""What the tasks for encoders such as BERT share."""

from __future__ import annotations

import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field, Schema
from textfeed.batching.segments import Segments
from textfeed.batching.share import Share
from textfeed.batching.task import Values, VectorizedTask
from textfeed.encoding.features.text import Template
from textfeed.encoding.tokenizers.pairs import PairTemplate
from textfeed.errors import UsageError
from textfeed.planning.joined import DROPPED, Cutter, Joined
from textfeed.planning.layout import Layout
from textfeed.planning.stream import Stream
from textfeed.planning.window import Batching, check_length
from textfeed.storage.rows import Rows


class EncoderTask(VectorizedTask):
    """Lines of one text or two in the tokenizer's template, of at most `seq_length` tokens with that."""

    def __init__(self, seq_length: int) -> None:
        self.seq_length = check_length("seq_length", seq_length)

    @property
    def text_columns(self) -> list[str]:
        return self.segment_columns

    @property
    @abstractmethod
    def segment_columns(self) -> list[str]:
        """The column that each of a line's one or two segments comes from."""

    @abstractmethod
    def _cutter(self, stream: Stream) -> Cutter: ...

    @abstractmethod
    def _add_targets(self, values: Values, segments: Segments, ids: I64) -> None:
        """`values` has the inputs, as views of flat arrays such as `ids`."""

    def _prepare(self, schema: Schema) -> None:
        """Check the columns, and keep what is needed of them."""

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Self:
        task, columns = copy.copy(self), self.segment_columns
        first, *others = map(schema.text, columns)
        schema.require_same_ids(columns, "share a line")
        own = first.template
        task._template = (
            first.codec.pair_template if others else PairTemplate.for_one_text(own.start, own.end)
        )
        task._room = self.seq_length - len(task._template)
        if task._room < 2:
            raise UsageError(
                f"seq_length={self.seq_length} leaves too little room beside the "
                f"{len(task._template)} start and end tokens"
            )
        task._sources = sources
        task._fields = {name: _without_template(schema.field(name)) for name in columns}
        task._has_types = any(task._template.types) and (first.codec.takes_token_types or schema.version == 1)
        task._prepare(schema)
        return task

    _template: PairTemplate
    _room: int
    _has_types: bool
    _sources: Sequence[Rows]
    _fields: dict[str, Field]

    def _refuse_max_length(self, column: str) -> None:
        if self._fields[column].limit is not None:
            raise UsageError(
                f"{type(self).__name__} fits {column!r} into seq_length= by itself and loses nothing, "
                "so leave out Text(max_length=)"
            )

    def _keep_all_tokens(self, column: str) -> None:
        """Keeps start and end tokens that the column's rows have, since each token has a label or offset."""
        self._fields[column] = dataclasses.replace(self._fields[column], stripped=Template())

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"template": dataclasses.astuple(self._template)}

    def fields(self, schema: Schema) -> list[Field]:
        return list(self._fields.values())

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        return Joined(stream, batching, seed, self._cutter(stream))

    @property
    def can_pad_left(self) -> bool:
        return False

    def _segments(self, share: Share) -> Segments:
        return Segments(share, [self._fields[name] for name in self.segment_columns], self._template)

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        segments = self._segments(share)
        grid, ids = segments.grid, segments.ids()
        if schema.version > 1:
            segments.frame_filler(ids)
        values: Values = {"input_ids": grid.split(ids), "attention_mask": grid.split(grid.mask())}
        if self._has_types:
            values["token_type_ids"] = grid.split(segments.types())
        self._add_targets(values, segments, ids)
        return values

    def truncated(self, share: Share, fields: list[Field]) -> I64:
        return super().truncated(share, fields) + share.sum_by_step(share.notes[:, DROPPED])


def _without_template(field: Field) -> Field:
    limit = None if field.limit is None else field.limit - len(field.template)
    return dataclasses.replace(field, template=Template(), limit=limit)

"""A source text and a target text, for encoder-decoder models."""

from __future__ import annotations

from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share
from textfeed.batching.task import Task, Values
from textfeed.encoding.feature import IGNORE
from textfeed.native import I64


class Seq2Seq(Task):
    """The model makes its decoder's input from `labels`. Each column's `Text(max_length=)` bounds it."""

    def __init__(self, source: str, target: str) -> None:
        self.source = source
        self.target = target

    def fields(self, schema: Schema) -> list[Field]:
        return [Field.of(column, schema.text(column)) for column in (self.source, self.target)]

    @property
    def can_pad_left(self) -> bool:
        return False

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        sources, targets = share.grid(0), share.grid(1)
        return {
            "input_ids": sources.split(sources.gather(fields[0])),
            "attention_mask": sources.split(sources.mask()),
            "labels": targets.split(targets.gather(fields[1], pad=IGNORE)),
        }

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.sum_by_step(share.spans.lengths[1])

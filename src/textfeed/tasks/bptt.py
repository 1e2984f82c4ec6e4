"""Contiguous streams, for models that carry a state from batch to batch."""

from __future__ import annotations

import numpy as np

from textfeed._base.kernels import I64
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share
from textfeed.batching.task import Values, VectorizedTask
from textfeed.encoding.feature import IGNORE
from textfeed.errors import UsageError, check_count
from textfeed.planning.layout import Layout
from textfeed.planning.packed import Lanes
from textfeed.planning.stream import Stream
from textfeed.planning.window import Batching
from textfeed.tasks.causal_lm import document_field, refuse_endless


class BPTT(VectorizedTask):
    """Truncated backpropagation through time: each line of a batch continues in the same line of the next.

    A batch has `input_ids`, and in `targets` the token that follows each of them.

    Args:
        column: The column of text or of ready ids.
        seq_length: The number of tokens in each line of a batch.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text(end="</s>"))
        task = textfeed.tasks.BPTT("text", seq_length=35)
        batch = next(iter(textfeed.Loader(train, 4, task=task)))
        ```
    """

    targets = ("targets",)

    def __init__(self, column: str = "text", seq_length: int = 35) -> None:
        self.column = column
        self.seq_length = check_count("seq_length", seq_length, least=1)

    @property
    def text_columns(self) -> list[str]:
        return [self.column]

    def fields(self, schema: Schema) -> list[Field]:
        return [document_field(schema, self.column)]

    @property
    def can_pad_left(self) -> bool:
        return False

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        if len(stream.orders) > 1:
            raise UsageError("BPTT reads one dataset, not a mix")
        return Lanes(stream, batching, seed, self.seq_length)

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        (field,), grid = fields, share.grid(0)
        refuse_endless(schema, field)
        inputs, targets = grid.split(grid.gather(field)), grid.split(grid.gather(field, pad=IGNORE))
        return {
            "input_ids": [np.ascontiguousarray(ids[:, :-1]) for ids in inputs],
            "targets": [np.ascontiguousarray(ids[:, 1:]) for ids in targets],
        }

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.sum_by_step(share.spans.lengths[0] - (share.offsets == 0))

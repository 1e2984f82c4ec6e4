"""Prompts for generation and reinforcement learning."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Self

from textfeed._base.kernels import I64
from textfeed.batching.columns import kept_columns
from textfeed.batching.fields import Field, Schema
from textfeed.batching.screening import Rule
from textfeed.batching.share import Share
from textfeed.batching.task import Values, VectorizedTask
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError, check_choice
from textfeed.planning.window import check_length
from textfeed.storage.rows import Rows


class Prompts(VectorizedTask):
    """Prompts for `model.generate(**batch)`: `input_ids` and `attention_mask`, padded on the left.

    No prompt gets an end token. `loader.restore_order` puts what was generated into the dataset's order.

    Args:
        column: The column of prompts. For a chat model, encode it with
            `Text(..., add_generation_prompt=True)`. For a base model, it may hold text or ready ids.
        answer: A column of reference answers, which a batch then has as `batch.answers`.
        seq_length: The most tokens in a prompt.
        overflow: What happens to a longer prompt: `"error"`, `"drop"`, or `"truncate"`, which keeps its end.

    Example:
        ```python
        rows = [{"question": "two and two make", "answer": "4"}, {"question": "six less one", "answer": "5"}]
        test = textfeed.read(rows).encode(question=textfeed.Text())
        task = textfeed.tasks.Prompts("question", answer="answer")
        batch = next(iter(textfeed.Loader(test, 2, task=task)))
        assert batch["attention_mask"][1].tolist() == [0, 1, 1, 1] and batch.answers == ["4", "5"]
        ```
    """

    targets = ()
    _schema: Schema

    def __init__(
        self,
        column: str = "messages",
        *,
        answer: str | None = None,
        seq_length: int = 2048,
        overflow: Literal["error", "drop", "truncate"] = "error",
    ) -> None:
        self.column, self._answer = column, answer  # A saved state need not agree on the answers.
        self.seq_length = check_length("seq_length", seq_length)
        self.overflow = check_choice("overflow", overflow, ("error", "drop", "truncate"))

    @property
    def text_columns(self) -> list[str]:
        return [self.column]

    @property
    def must_pad_left(self) -> bool:
        return True

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Self:
        if self._answer is not None:
            schema.require_column(self._answer, "answer= names")
        task = copy.copy(self)
        task._schema = schema
        return task

    def fields(self, schema: Schema) -> list[Field]:
        text = schema.text(self.column)
        if text.holds_conversations and not text.holds_prompts:
            raise UsageError(
                f"{self.column!r} holds whole conversations. For Prompts, let each end before its answer, as "
                "as_chat(prompt=) does, and encode them with Text(..., add_generation_prompt=True)"
            )
        field = schema.field(self.column, Template(text.template.start))
        # The answer continues from the prompt's end, so whatever limits the length must keep that.
        field = dataclasses.replace(field, keeps_end=True)
        return [field.within(self.seq_length) if self.overflow == "truncate" else field]

    def rules(self, fields: list[Field]) -> list[Rule]:
        empty = Rule(
            lambda rows, at: self.measure(rows, fields, at)[0] == 0,
            lambda *_: "the prompt has no tokens to continue",
        )
        return [self._length_rule(fields, self.seq_length, self.overflow), empty]

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        grid = share.grid(0)
        return {"input_ids": grid.split(grid.gather(fields[0])), "attention_mask": grid.split(grid.mask())}

    def reference_answers(self, share: Share) -> Sequence[Any] | None:
        if self._answer is None:
            return None
        return kept_columns(share, [self._answer], self._schema)[self._answer]

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines

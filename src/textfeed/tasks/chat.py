"""Fine-tuning on conversations."""

from __future__ import annotations

import dataclasses
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64, U8
from textfeed.batching.fields import Field, Schema
from textfeed.batching.screening import Rule
from textfeed.batching.share import Grid, Share
from textfeed.encoding.chat.mask import mask_column
from textfeed.encoding.feature import IGNORE
from textfeed.errors import DamagedError, UsageError, check_choice
from textfeed.storage.rows import Rows
from textfeed.tasks.causal_lm import CausalLM, Overflow

_ADVICE = 'Raise seq_length= or Text(max_length=), or leave long rows out with overflow="drop"'


class Chat(CausalLM):
    """Next-token prediction with the loss on the assistant's text and its end of turn alone.

    A batch has the keys of `CausalLM`.

    Args:
        column: The column of conversations, encoded with a tokenizer that has a chat template.
        seq_length: The most tokens in a sequence.
        packing: None puts one conversation on each line, which suits every model. `"best_fit"` packs several.
        overflow: What happens to a longer conversation: `"error"`, `"drop"`, `"truncate"` or `"split"`.
        borders: Whether a packed batch has `seq_idx`, `cu_seq_lens_q` and the related keys. Turn it off for
            a model that takes no such arguments.

    Example:
        ```python
        # not run
        text = textfeed.Text("HuggingFaceTB/SmolLM2-135M-Instruct")
        train = textfeed.read("chats.jsonl").encode(messages=text)
        loader = textfeed.Loader(train, 4, task=textfeed.tasks.Chat("messages", seq_length=1024))
        ```
    """

    def __init__(
        self,
        column: str = "messages",
        seq_length: int = 2048,
        *,
        packing: Literal["best_fit"] | None = None,
        overflow: Overflow = "error",
        borders: bool = True,
    ) -> None:
        check_choice("packing", packing, ("best_fit", None))
        super().__init__(column, seq_length, packing=packing, overflow=overflow, borders=borders)

    def fields(self, schema: Schema) -> list[Field]:
        text = schema.text(self.column)
        if text.holds_prompts:
            raise UsageError(f"Chat needs answers to learn, but {self.column!r} was encoded as prompts")
        if not text.holds_conversations:
            raise UsageError(
                f"Chat needs lists of messages, but {self.column!r} holds text, which CausalLM takes. To mix "
                "documents with conversations, call as_chat() on them before `encode`"
            )
        return super().fields(schema)

    def rules(self, fields: list[Field]) -> list[Rule]:
        (field,), name = fields, mask_column(self.column)

        def loses_answers(rows: Rows, positions: I64) -> NDArray[np.bool_]:
            stored = rows.locate(name, positions, values=False).lengths
            is_lost = (kept := field.kept(stored)) < stored
            masks, kept = rows.locate(name, positions[is_lost]).lists(), kept[is_lost]
            starts = masks.offsets[1:] - kept if field.keeps_end else masks.offsets[:-1]
            ones = np.flatnonzero(masks.values)
            is_lost[is_lost] = np.searchsorted(ones, starts + 1) >= np.searchsorted(ones, starts + kept)
            return is_lost

        if field.limit is None:
            return super().rules(fields)
        lost = f"truncation to {field.limit:,} tokens leaves none of the assistant's. {_ADVICE}"
        return [*super().rules(fields), Rule(loses_answers, lambda *_: lost, drops=self.overflow == "drop")]

    def _mask(self, share: Share, grid: Grid, field: Field) -> U8:
        name = mask_column(self.column)
        if not np.array_equal(share.locate(name).lengths, share.locate(self.column).lengths):
            raise DamagedError(f"{name!r} does not have one value for each id in {self.column!r}")
        mask = grid.gather(dataclasses.replace(field, column=name, holds_ids=False))
        mask[grid.targets] = 0  # A first token has no context to be predicted from.
        return mask

    def _labels(self, share: Share, grid: Grid, field: Field) -> I64:
        mask = self._mask(share, grid, field)
        self._refuse_empty(share, _count(mask, grid), field)
        return np.where(mask.view(bool), grid.gather(field), IGNORE)

    def _refuse_empty(self, share: Share, counts: I64, field: Field) -> None:
        """A loss over no labels is NaN. Only a piece of a split conversation may have none."""
        if counts.all():
            return
        is_piece = share.spans.lengths[0] < field.kept(share.locate(self.column).lengths)
        step_has_labels = self.loss_tokens(share.whole, [field])[share.step_of] > 0
        for span in np.flatnonzero((counts == 0) & ~(is_piece & step_has_labels)):
            start, length = share.starts[span], share.spans.lengths[0, span]
            raise UsageError(
                f"{share.row_name(span)}: the {length:,} tokens from {start:,} on hold none of the "
                f"assistant's. {_ADVICE}"
            )

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        grid = share.grid(0)
        return share.sum_by_step(_count(self._mask(share, grid, fields[0]), grid))


def _count(mask: U8, grid: Grid) -> I64:
    """The number of labels in each span."""
    counts: I64 = np.add.reduceat(mask, grid.targets, dtype=np.int64)
    return counts

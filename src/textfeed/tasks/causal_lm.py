"""Next-token prediction, packed or padded."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, ranges
from textfeed.batching.fields import Field, Schema
from textfeed.batching.screening import Rule
from textfeed.batching.share import Grid, Share
from textfeed.batching.task import Values, VectorizedTask
from textfeed.encoding.feature import IGNORE
from textfeed.encoding.features.text import Template
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.planning.layout import Layout
from textfeed.planning.packed import BestFit, Concatenated
from textfeed.planning.padded import Padded
from textfeed.planning.stream import Stream
from textfeed.planning.window import Batching

Packing = Literal["concatenate", "best_fit"] | None
Overflow = Literal["split", "truncate", "drop", "error"]


def document_field(schema: Schema, column: str) -> Field:
    """A text column for a language model, whose rows end in the end-of-text token."""
    text = schema.text(column)
    template = text.document_template
    if schema.version == 1 and template != text.template:  # Fewer end-of-text tokens were known then.
        template = Template(template.start, text.codec.own_ids("eos", "end") or ())
    return schema.field(column, template)


def refuse_endless(schema: Schema, field: Field) -> None:
    """Called at the first batch, and no earlier: a state of version 1, which needs no end, may be loaded."""
    text = schema.text(field.column)
    is_missing = not field.template.end and text.codec.own_ids("ending", "end") == ()
    if is_missing and schema.version > 1 and text.needs_end_token:
        raise UsageError(
            f"the tokenizer of {field.column!r} does not say which token ends a text, so a model would not "
            'learn to stop. Name that token, as in Text(..., end="[END]"), or do without one: end=None'
        )


class CausalLM(VectorizedTask):
    """Next-token prediction. Each document ends in the tokenizer's end-of-text token.

    A packed batch has `input_ids`, `labels`, `position_ids`, `use_cache` and the documents' borders. A padded
    one has `input_ids`, `labels` and `attention_mask`. The model shifts the labels, as in transformers.

    Args:
        column: The column of text or of ready ids.
        seq_length: The number of tokens in a packed sequence, and the most in a padded one.
        packing: `"concatenate"` joins the documents and cuts wherever a sequence is full. `"best_fit"` keeps
            documents whole. None puts one document on each line, with padding.
        overflow: What happens to a document longer than `seq_length`: `"split"`, `"truncate"`, `"drop"` or
            `"error"`. The error comes before the first step, and `loader.num_dropped` counts dropped rows.
        ids_only: Whether a batch has only `input_ids`, for a model or a transform that makes the labels.
        borders: Whether a packed batch has `seq_idx`, `cu_seq_lens_q` and the related keys. Turn it off for
            a model that takes no such arguments.

    Example:
        ```python
        train = textfeed.read("train.jsonl").encode(text=textfeed.Text(end="</s>"))
        task = textfeed.tasks.CausalLM("text", seq_length=32)
        batch = next(iter(textfeed.Loader(train, 4, task=task)))
        ```
    """

    def __init__(
        self,
        column: str = "text",
        seq_length: int = 1024,
        *,
        packing: Packing = "concatenate",
        overflow: Overflow = "split",
        ids_only: bool = False,
        borders: bool = True,
    ) -> None:
        self.column = column
        self.seq_length = check_count("seq_length", seq_length, least=2)
        self.packing = check_choice("packing", packing, ("concatenate", "best_fit", None))
        self.overflow = check_choice("overflow", overflow, ("split", "truncate", "drop", "error"))
        self.ids_only = bool(ids_only)
        self._borders = bool(borders)  # A saved state need not agree on it.
        if packing == "concatenate" and overflow != "split":
            raise UsageError(
                f'concatenating splits documents; overflow={overflow!r} needs packing="best_fit" or None'
            )

    @property
    def model_shifts(self) -> bool:
        return not self.ids_only  # Labels that a transform adds are taken as they are.

    @property
    def text_columns(self) -> list[str]:
        return [self.column]

    def fields(self, schema: Schema) -> list[Field]:
        field = document_field(schema, self.column)
        if self.overflow == "truncate":
            field = field.within(self.seq_length)
        # A line with nothing but an end token has no loss, and a bucket of them would give NaN.
        return [dataclasses.replace(field, skips_empty=self.packing is None)]

    @property
    def can_pad_left(self) -> bool:
        return self.packing is None

    def rules(self, fields: list[Field]) -> list[Rule]:
        if self.overflow not in ("drop", "error"):
            return []
        return [self._length_rule(fields, self.seq_length, self.overflow)]

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        if self.packing is None:
            return Padded(stream, batching, seed, self.seq_length)
        layout = Concatenated if self.packing == "concatenate" else BestFit
        return layout(stream, batching, seed, self.seq_length)

    def _labels(self, share: Share, grid: Grid, field: Field) -> I64:
        labels = grid.gather(field, pad=IGNORE)
        labels[grid.targets] = IGNORE  # It would be predicted from the document before.
        return labels

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        (field,), grid = fields, share.grid(0)
        refuse_endless(schema, field)
        values: Values = {"input_ids": grid.split(grid.gather(field))}
        if self.ids_only:
            return values
        values["labels"] = grid.split(self._labels(share, grid, field))
        if self.packing is None:
            values["attention_mask"] = grid.split(grid.mask())
        if self.packing or share.pad_left:
            values["position_ids"] = grid.split(grid.positions())
        if self.packing:
            # transformers keeps packed documents apart only without a cache, and without an attention mask.
            values["use_cache"] = [False] * len(share.steps)
            values |= document_borders(grid) if self._borders and schema.version > 1 else {}
        return values

    def steps_with_filler(self, share: Share, fields: list[Field]) -> NDArray[np.bool_]:
        has_terms = CausalLM.loss_tokens(self, share, fields) > 0
        return super().steps_with_filler(share, fields) | ~has_terms

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.sum_by_step(np.maximum(share.spans.lengths[0] - 1, 0))


def document_borders(grid: Grid) -> Values:
    """For flash attention and the layers of hybrid models, which do not look at positions."""
    borders, lengths = grid.borders, np.diff(grid.borders)
    firsts = np.searchsorted(borders, grid.firsts)
    counts = np.diff(firsts)
    numbers = grid.filled(borders[:-1], lengths, ranges(0, counts), 0, narrow=True)
    # A step's last border is also the next step's first, so both get a copy.
    own = (borders[ranges(firsts[:-1], counts + 1)] - np.repeat(grid.firsts[:-1], counts + 1)).astype(
        np.int32
    )
    steps = [own[start:stop] for start, stop in itertools.pairwise(offsets_from(counts + 1).tolist())]
    longest = np.maximum.reduceat(lengths, firsts[:-1]).tolist()
    return {
        "seq_idx": grid.split(numbers),
        "cu_seq_lens_q": steps,
        "cu_seq_lens_k": steps,
        "max_length_q": longest,
        "max_length_k": longest,
    }

"""Chosen and rejected answers, for DPO and reward models; or single answers with a label, for KTO."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.json_values import holds_objects
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, is_string, offsets_from, ranges
from textfeed.batching.fields import Field, Schema, measure
from textfeed.batching.screening import Rule
from textfeed.batching.share import Grid, Share
from textfeed.batching.sides import Sides
from textfeed.batching.task import Values, VectorizedTask
from textfeed.encoding import Label
from textfeed.errors import UsageError, check_choice, check_count
from textfeed.planning.joined import shared_room
from textfeed.planning.layout import Layout
from textfeed.planning.packed import BestFit
from textfeed.planning.padded import OneWidth
from textfeed.planning.stream import Stream, by_source
from textfeed.planning.window import Batching, check_length
from textfeed.storage.mapped import Located
from textfeed.storage.rows import Rows
from textfeed.tasks.causal_lm import document_borders, document_field, refuse_endless
from textfeed.tasks.completions import completion_starts
from textfeed.tasks.mismatched import mismatched_values

_Locate = Callable[[Field], Located]
# If the sides of most of the first rows begin with fewer tokens alike, they are answers without a prompt.
_SAMPLED_ROWS, _LEAST_PROMPT = 1000, 3


class Preference(VectorizedTask):
    """Chosen and rejected answers for DPO and reward models, or single answers with a label for KTO.

    A padded batch has `input_ids`, `attention_mask` and `completion_mask`, which is 1 after the prompt. For
    `n` pairs they have `2 * n` lines: the chosen ones, and then the rejected ones. The batch size counts
    pairs, and `batch.rows`, `batch.real` and the columns of `keep=` have one entry for each.

    A packed batch has `position_ids`, `use_cache` and the borders in place of `attention_mask`, as in
    `CausalLM`. Both sides of a pair lie in one line. `sequence_index` tells for each token which line it
    would have in a padded batch of the same pairs.

    Args:
        chosen: The column of the better conversations or texts, each with its prompt, as `Dataset.as_chat`
            gives them. By default `"chosen"`; with `label`, `"messages"`.
        rejected: The column of the worse ones, by default `"rejected"`.
        label: For unpaired rows, in place of `rejected`: the column that says whether the last answer is
            desirable, as True and False or 1 and 0. The batch has it as `label`, with one line for each row.
        mismatched: With `label`, also give each prompt with the completion of the row before it in the global
            batch, for KTO's KL term: `KL_input_ids`, `KL_attention_mask` and `KL_completion_mask`, as in TRL.
        seq_length: The most tokens in a line. Packed, that holds for both sides of a pair together.
        packing: None pads each side in a line of its own. `"best_fit"` packs several pairs into a line.
        overflow: What happens to a longer row: `"error"`, `"drop"` or `"truncate"`. Truncating also drops a
            row if nothing is left of one of its completions.
        borders: Whether a packed batch has `seq_idx`, `cu_seq_lens_q` and the related keys. Turn it off for
            a model that takes no such arguments.

    Example:
        ```python
        text = textfeed.Text(end="</s>")
        rows = [{"chosen": "the sky is blue", "rejected": "the sky is a fish"}]
        train = textfeed.read(rows).encode(chosen=text, rejected=text)
        batch = next(iter(textfeed.Loader(train, 1, task=textfeed.tasks.Preference())))
        assert batch["completion_mask"].tolist() == [[0, 0, 0, 1, 1, 0], [0, 0, 0, 1, 1, 1]]
        ```
    """

    targets = ()
    _schema: Schema
    _has_masks: bool

    def __init__(
        self,
        chosen: str | None = None,
        rejected: str | None = None,
        *,
        label: str | None = None,
        mismatched: bool = False,
        seq_length: int = 2048,
        packing: Literal["best_fit"] | None = None,
        overflow: Literal["error", "drop", "truncate"] = "error",
        borders: bool = True,
    ) -> None:
        if label is not None and rejected is not None:
            raise UsageError("label= is for rows without a rejected answer, so give only one of the two")
        self.columns = (
            [chosen or "chosen", rejected or "rejected"] if label is None else [chosen or "messages"]
        )
        if mismatched and (label is None or packing):
            raise UsageError("mismatched=True is for unpaired rows with label=, and without packing=")
        self.label, self._has_mismatched = label, check_choice("mismatched", mismatched, (False, True))
        self.seq_length = check_length("seq_length", check_count("seq_length", seq_length, least=2))
        self.packing = check_choice("packing", packing, ("best_fit", None))
        self.overflow = check_choice("overflow", overflow, ("error", "drop", "truncate"))
        self._borders = bool(borders)  # A saved state need not agree on it.

    @property
    def text_columns(self) -> list[str]:
        return self.columns

    @property
    def can_pad_left(self) -> bool:
        return self.packing is None

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Self:
        schema.require_same_ids(self.columns, "share a matrix")
        task, texts = copy.copy(self), list(map(schema.text, self.columns))
        task._schema, task._has_masks = schema, texts[0].holds_conversations
        if any(text.holds_prompts or text.holds_conversations != task._has_masks for text in texts):
            raise UsageError("Preference needs whole conversations in each column, or else text in each")
        if self.label is not None:
            schema.require_column(self.label, "label= names")
            if not task._has_masks:
                raise UsageError(
                    f"nothing shows where the prompt of {self.columns[0]!r} ends; call as_chat() first"
                )
        for rows in sources if self.label is None else ():
            if prompt := task._separate_prompt(rows):
                raise UsageError(
                    f"{rows.name} seems to have its prompts in {prompt!r}, which Preference does not read. "
                    "Call as_chat() first, to put them before the answers, or else drop that column"
                )
        return task

    def _separate_prompt(self, rows: Rows) -> str | None:
        """A column without which the answers would train in silence. Whole rows often repeat it as text."""
        positions = np.arange(min(len(rows), _SAMPLED_ROWS))
        others = [name for name in rows.store.manifest.columns if name not in self.columns]
        if not len(rows) or not others:
            return None
        types = {field.name: field.type for field in rows.take(positions[:1], others).schema}
        if self._has_masks:
            return "prompt" if "prompt" in types and holds_objects(types["prompt"]) else None
        fields = self.fields(self._schema)
        shared = completion_starts(lambda field: field.locate(rows, positions), fields, has_masks=False)
        texts = [name for name, kind in types.items() if is_string(kind) or is_list(kind)]
        if "prompt" in texts:
            return "prompt"
        return texts[0] if texts and np.median(shared) < _LEAST_PROMPT else None

    def fields(self, schema: Schema) -> list[Field]:
        fields = [document_field(schema, name) for name in self.columns]
        is_alike = dataclasses.replace(fields[-1], column=fields[0].column) == fields[0]
        if not is_alike or len({schema.numbers[name].dtype for name in self.columns}) > 1:
            raise UsageError(
                f"{self.columns[0]!r} and {self.columns[1]!r} share a matrix, so encode them with one Text"
            )
        return fields

    # Which tokens are used. Each of these arrays has the shape (sides, rows).

    def _fitted(self, whole: I64) -> I64:
        if self.overflow != "truncate":
            return whole
        if self.packing and len(whole) > 1:
            return np.array(shared_room(whole[0], whole[1], self.seq_length))
        return np.minimum(whole, self.seq_length)

    def _cut(self, locate: _Locate, fields: list[Field]) -> tuple[I64, I64, I64]:
        """Where each side's span starts, its length, and how much of it is prompt."""
        field, stored = fields[0], np.array([locate(each).lengths for each in fields])
        kept = field.kept(stored)
        lengths = self._fitted(whole := kept + len(field.template))
        starts = (whole - lengths) * field.keeps_end
        completions = (
            completion_starts(locate, fields, has_masks=self._has_masks) - (stored - kept) * field.keeps_end
        )
        prompts = np.maximum(completions, 0) + len(field.template.start) - starts
        # A first token has no context to be predicted from.
        return starts, lengths, np.minimum(np.maximum(prompts, 1), lengths)

    def measure(self, rows: Rows, fields: Sequence[Field], positions: I64) -> I64:
        lengths = self._fitted(measure(rows, fields, positions))
        return lengths.sum(axis=0, keepdims=True) if self.packing else lengths

    def rules(self, fields: list[Field]) -> list[Rule]:
        def loses_completion(rows: Rows, positions: I64) -> NDArray[np.bool_]:
            stored = np.array([field.locate(rows, positions, values=False).lengths for field in fields])
            fitted = self._fitted(fields[0].kept(stored) + len(fields[0].template))
            is_lost: Any = (fitted < stored + len(fields[0].template)).any(axis=0)
            cut = positions[is_lost]
            _, lengths, prompts = self._cut(lambda field: field.locate(rows, cut), fields)
            is_lost[is_lost] = (prompts == lengths).any(axis=0)
            return np.asarray(is_lost)

        rules = [self._length_rule(fields, self.seq_length, self.overflow)]
        if self.overflow == "truncate" or fields[0].limit is not None:
            lost = "truncation leaves nothing of a completion. Raise seq_length= or Text(max_length=)"
            rules.append(Rule(loses_completion, lambda *_: lost, drops=self.overflow != "error"))
        if self.label is not None:
            unclear = f"{self.label!r} must be True or False, or 1 or 0"
            rules.append(Rule(lambda rows, at: ~np.isin(self._labels(rows, at), (0, 1)), lambda *_: unclear))
        return rules

    def _labels(self, rows: Rows, positions: I64) -> NDArray[Any]:
        """1 for a desirable row and 0 for another. Any other number is not a valid label."""
        column = str(self.label)
        given = rows.take(positions, [column])[0]
        if not isinstance(feature := self._schema.features.get(column), Label):
            return _as_numbers(given)
        classes = _as_numbers(given).astype(np.int64)
        return np.where(classes < 0, -1, _as_numbers(pa.array(list(feature.names)))[classes])

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        if self.packing:
            return BestFit(stream, batching, seed, self.seq_length)
        return OneWidth(stream, batching, seed, self.seq_length)

    # Batches

    def _sides(self, share: Share, fields: list[Field]) -> tuple[Sides, I64]:
        """With the length of each span's prompt."""
        starts, lengths, prompts = self._cut(share.locate, fields)
        sides = Sides(share, fields, starts, lengths, is_packed=self.packing is not None)
        return sides, sides.by_span(prompts)

    def grid(self, share: Share, fields: list[Field]) -> Grid:
        return self._sides(share, fields)[0].grid(0)

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        refuse_endless(schema, fields[0])
        sides, prompts = self._sides(share, fields)
        grid, by_row = sides.grid(0), share.row_by_row()
        values: Values = {"input_ids": grid.split(grid.gather(fields[0]))}
        if not self.packing:
            values["attention_mask"] = grid.split(grid.mask())
        completions = grid.filled(grid.targets + prompts, grid.lengths - prompts, np.ones_like(prompts), 0)
        values["completion_mask"] = grid.split(completions)
        if self.packing or share.pad_left:
            values["position_ids"] = grid.split(grid.positions())
        if self.packing:
            numbers = by_row.line_of[sides.owners] + sides.sides * by_row.heights[sides.step_of]
            values["sequence_index"] = grid.split(grid.filled(grid.targets, grid.lengths, numbers, 0))
            values["use_cache"] = [False] * len(share.steps)
            values |= document_borders(grid) if self._borders else {}
        if self.label is not None:
            labels = np.zeros(by_row.first_lines[-1], bool)
            for source, chosen in by_source(share.spans.sources):
                labels[by_row.lines[chosen]] = self._labels(share.sources[source], share.spans.rows[chosen])
            values["label"] = by_row.split_lines(labels)
        return values | (self._mismatched(share, fields) if self._has_mismatched else {})

    def _mismatched(self, share: Share, fields: list[Field]) -> Values:
        sides, prompts = self._sides(share.whole, fields)
        grid = sides.grid(0)
        rows = Ragged(offsets_from(grid.lengths), grid.gather(fields[0])[ranges(grid.targets, grid.lengths)])
        return mismatched_values(share, rows, prompts, self.seq_length, fields[0].pad)

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return np.diff(share.first_spans)

    def truncated(self, share: Share, fields: list[Field]) -> I64:
        whole = sum(share.locate(field).lengths + len(field.template) for field in fields)
        return share.sum_by_step(whole - share.spans.lengths.sum(axis=0))


def _as_numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Truth values as 1 and 0, also where a file has them as text, and -1 for what is no number."""
    import pyarrow.compute as pc

    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        found = pc.index_in(pc.utf8_lower(column), pa.array(["false", "true", "0", "1"]))
        column = pc.bit_wise_and(found, 1)
    try:
        return np.asarray(column.cast(pa.float64()).fill_null(-1))
    except pa.ArrowException:
        return np.full(len(column), -1)

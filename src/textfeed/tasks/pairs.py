"""Anchors, positives and hard negatives, for embedding models."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from textfeed._base.kernels import I64, kernel
from textfeed._base.kernels.helpers import load_uint
from textfeed._base.kernels.primitives import prefetch, random_bits, shift_right
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share, locate
from textfeed.batching.task import Values, VectorizedTask
from textfeed.errors import UsageError, show_all
from textfeed.planning.distinct import NO_TEXT, Distinct
from textfeed.planning.layout import Layout
from textfeed.planning.stream import Examples, Stream
from textfeed.planning.window import Batching, check_length
from textfeed.storage.rows import Rows

_AHEAD = 16


class Pairs(VectorizedTask):
    """Texts that belong together, for an embedding model that takes the other rows as negatives.

    No two rows of a global batch share a text, in any of their columns. Texts count as the same if they have
    the same ids, whole or truncated. Every row comes once in an epoch; where a text is in more rows than
    there are batches, the batches get smaller.

    For each column, a batch has `{column}_input_ids` and `{column}_attention_mask`, as sentence-transformers
    names them.

    Args:
        anchor: The column of queries or first sentences, as text or ready ids.
        positive: The column of the texts that match them.
        *negatives: Any columns of hard negatives, each with one text in a row. `Dataset.spread` makes them
            from a column of lists.
        seq_length: The most tokens of a text. A longer one is truncated.

    Example:
        ```python
        text = textfeed.Text()
        rows = [{"question": "who sang", "passage": "a lark sang"}, {"question": "when", "passage": "at six"}]
        train = textfeed.read(rows).encode(question=text, passage=text)
        batch = next(iter(textfeed.Loader(train, 2, task=textfeed.tasks.Pairs("question", "passage"))))
        print(batch["question_input_ids"], batch["passage_attention_mask"])
        ```
    """

    targets = ()
    _sources: Sequence[Rows]
    _fields: list[Field]

    def __init__(
        self, anchor: str = "anchor", positive: str = "positive", *negatives: str, seq_length: int = 512
    ) -> None:
        self.columns = [anchor, positive, *negatives]
        self.seq_length = check_length("seq_length", seq_length)
        if any(not isinstance(name, str) or self.columns.count(name) > 1 for name in self.columns):
            raise UsageError(f"Pairs takes the name of each column once, not {show_all(self.columns)}")

    @property
    def text_columns(self) -> list[str]:
        return self.columns

    def bound_to(self, schema: Schema, sources: Sequence[Rows]) -> Self:
        schema.require_same_ids(self.columns, "are searched for the same texts")
        for name in self.columns:
            if schema.text(name).joins_texts:
                raise UsageError(
                    f"{name!r} has several texts in a row, which were joined into one. Before `encode`, "
                    f"give each a column of its own with spread({name!r}, count)"
                )
        task = copy.copy(self)
        task._sources, task._fields = (
            sources,
            [schema.field(name).within(self.seq_length) for name in self.columns],
        )
        return task

    def fields(self, schema: Schema) -> list[Field]:
        return self._fields

    def layout(self, stream: Stream, batching: Batching, seed: int) -> Layout:
        return Distinct(stream, batching, seed, self._hashes)

    def _hashes(self, examples: Examples) -> I64:
        """Of each text, and again of what is left of a truncated one, which is all that a model sees."""
        columns = []
        for number, field in enumerate(self._fields):
            found = locate(self._sources, field, examples.sources, examples.rows)
            width, kept = found.dtype.itemsize, field.kept(found.lengths)
            columns.append(_hashes_of(found.addresses, found.lengths, width))
            if number > 1:  # A row may lack a hard negative.
                columns[-1][found.lengths == 0] = NO_TEXT
            if len(cut := np.flatnonzero(kept < found.lengths)):
                columns.append(np.full(len(kept), NO_TEXT))
                columns[-1][cut] = _hashes_of(field.first_kept(found)[cut], kept[cut], width)
        return np.stack(columns, axis=1)

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        values: Values = {}
        for number, field in enumerate(fields):
            grid = share.grid(number)
            values[f"{field.column}_input_ids"] = grid.split(grid.gather(field))
            values[f"{field.column}_attention_mask"] = grid.split(grid.mask())
        return values

    def loss_tokens(self, share: Share, fields: list[Field]) -> I64:
        return share.real_lines


def _hashes_of(addresses: I64, lengths: I64, width: int) -> I64:
    hashes = np.empty(len(lengths), np.int64)
    _hash_ids(addresses, lengths, len(lengths), width, hashes)
    return hashes


@kernel
def _hash_ids(addresses: I64, lengths: I64, count: int, width: int, hashes: I64) -> int:
    """Never `NO_TEXT`. A collision does no harm: it only keeps two rows apart."""
    for row in range(count):
        coming = min(row + _AHEAD, count - 1)
        prefetch(addresses[coming])
        prefetch(addresses[coming] + width * lengths[coming])
        mixed = lengths[row]
        for place in range(lengths[row]):
            mixed = (mixed ^ shift_right(mixed, 32)) * 0x2545F4914F6CDD1D + load_uint(
                addresses[row] + width * place, width
            )
        hashes[row] = random_bits(mixed, 0) | 1 << 62
    return 0

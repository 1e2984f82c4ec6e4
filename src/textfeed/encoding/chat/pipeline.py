"""Turns a column of conversations into their ids and a mask of the assistant's tokens."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, ranges
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.mask import differing_rows, row_sums
from textfeed.encoding.chat.messages import messages_of, tools_of
from textfeed.encoding.chat.turns import Turns
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.word_cache.pipelines import IdPipeline
from textfeed.errors import DataError, RowError, show

_PART_ROWS = 500


def _render_part(turns: Turns, part: tuple[int, pa.Array]) -> tuple[I64, Ragged]:
    """The number of spans in each conversation (see `Turns`), and the text of all the spans."""
    first_row, column = part
    counts, spans = [], []
    # Arrow gives each struct the keys of all the others.
    columns = [python_values(each, struct_nulls=False) for each in column.flatten()]
    for row, (conversation, tools) in enumerate(zip(*columns, strict=True), first_row):
        try:
            found = turns(messages_of(conversation), tools_of(tools))
        except DataError as error:
            raise RowError(row, str(error)) from None
        counts.append(len(found))
        spans += found
    return np.array(counts, np.int64), Ragged.of_strings(spans)


class ChatPipeline:
    """Gives a struct of `ids` and `mask`. The ids are always those of the whole rendered text."""

    def __init__(self, tokenizer: Pretrained, turns: SpreadFunction) -> None:
        self._tokenizer = tokenizer
        self._ids = IdPipeline(tokenizer).ids
        self._turns = turns

    def __call__(self, column: pa.Array) -> pa.Array:
        # Copy the rows, since pickling a slice would send the whole chunk's buffers.
        parts = [
            (first, pa.concat_arrays([column.slice(first, _PART_ROWS)]))
            for first in range(0, len(column) or 1, _PART_ROWS)
        ]
        counts, texts = zip(*self._turns.map(_render_part, parts), strict=True)
        firsts, spans = offsets_from(np.concatenate(counts)), Ragged.concat(texts)
        ids = self._ids(Ragged(spans.offsets[firsts], spans.values))
        # Each conversation has an odd number of spans, of which the first is not the assistant's.
        is_assistant = ranges(0, np.diff(firsts)) % 2
        lengths = self._token_counts(spans, firsts, ids)
        if len(empty := np.flatnonzero(row_sums(firsts, lengths * is_assistant) == 0)):
            raise RowError(
                int(empty[0]),
                "no token of this conversation is the assistant's, so there is nothing to learn from it. "
                'Drop such rows with `filter`; the role that counts is "assistant"',
            )
        mask = Ragged(ids.offsets, np.repeat(is_assistant.astype(np.uint8), lengths))
        return pa.StructArray.from_arrays([ids.as_lists(), mask.as_lists()], ["ids", "mask"])

    def _token_counts(self, spans: Ragged, firsts: I64, ids: Ragged) -> I64:
        """How many of its conversation's `ids` each span has. Not every tokenizer reports offsets."""
        apart = self._ids(spans)
        counts = apart.lengths
        for row in differing_rows(Ragged(apart.offsets[firsts], apart.values), ids).tolist():
            own = slice(int(firsts[row]), int(firsts[row + 1]))
            whole = ids.slice(row, row + 1).values
            try:
                counts[own] = self._count_by_prefixes(spans.slice(own.start, own.stop), whole)
            except DataError as error:
                raise RowError(row, str(error)) from None
        return counts

    def _count_by_prefixes(self, spans: Ragged, whole: Any) -> I64:
        """For spans that tokenize differently on their own. A token across a border is the assistant's."""
        prefixes = self._ids(Ragged.of_bytes([spans.values[:end].tobytes() for end in spans.offsets[1:-1]]))
        borders = [
            self._border(prefixes.values[start:stop], whole, round_up=bool(number % 2))
            for number, (start, stop) in enumerate(itertools.pairwise(prefixes.offsets))
        ]
        return np.diff(np.maximum.accumulate([0, *borders, len(whole)]))

    def _border(self, prefix: Any, whole: Any, *, round_up: bool) -> int:
        """How many ids of `whole` spell the text of `prefix`. `round_up` counts a token that straddles it."""
        shared = min(len(prefix), len(whole))
        border = int(np.argmax(np.append(prefix[:shared] != whole[:shared], True)))
        if border == len(prefix):
            return border
        # The tokens that differ spell the same text, cut in other places.
        spell = self._tokenizer.vocab.decode
        rest = "".join(spell(prefix[border:].tolist()))
        for token in spell(whole[border : border + len(rest)].tolist()):
            if not rest.startswith(token):
                if token.startswith(rest):
                    return border + round_up
                break
            border, rest = border + 1, rest[len(token) :]
            if not rest:
                return border
        raise DataError(f"the tokenizer blurs where the assistant's text begins or ends, at {show(rest)}")

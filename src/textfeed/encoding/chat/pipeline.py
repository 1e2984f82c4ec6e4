"""Turns a column of conversations into their ids and a mask of the assistant's tokens."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, is_list, is_string, join_lists, ranges
from textfeed.encoding.chat.mask import row_sums
from textfeed.encoding.chat.outlines import Outlines, Rendered
from textfeed.encoding.chat.token_counts import TokenCounts
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.word_cache.pipelines import IdPipeline
from textfeed.errors import RowError, show


class ChatPipeline:
    """Gives a struct of `ids` and `mask`, or for prompts the ids. They are those of the whole rendered text.

    `ends` has the ids that go before and after a row of plain text.
    """

    def __init__(
        self, tokenizer: Pretrained, outlines: Outlines, ends: Sequence[Sequence[int]], *, is_prompt: bool
    ) -> None:
        self._ids = IdPipeline(tokenizer).ids
        self._outlines, self._ends, self._is_prompt = outlines, ends, is_prompt
        self._counts = None if is_prompt else TokenCounts(tokenizer, self._ids)

    def __call__(self, column: pa.Array) -> pa.Array:
        conversations, *beside = column.flatten()
        spans, firsts, _ = rendered = self._outlines([self._as_lists(conversations), *beside])
        bare = self._ids(Ragged(spans.offsets[firsts], spans.values))
        ids, before, after = self._with_ends(bare, rendered)
        if self._counts is None:
            return ids.as_lists()
        # Each conversation has an odd number of spans, of which the first is not learned.
        is_learned, lengths = ranges(0, np.diff(firsts)) % 2, self._counts(spans, firsts, bare)
        lasts = firsts[1:] - 1
        lengths[firsts[:-1]] += before
        lengths[lasts - ((spans.lengths[lasts] == 0) & (lasts > firsts[:-1]))] += after
        if len(empty := np.flatnonzero(row_sums(firsts, lengths * is_learned) == 0)):
            raise RowError(
                int(empty[0]),
                "no token of this conversation is the assistant's and has weight, so there is nothing to "
                'learn from it. The role that counts is "assistant". Drop such rows with skip_bad_rows=True, '
                "or encode prompts with Text(add_generation_prompt=True)",
            )
        mask = Ragged(ids.offsets, np.repeat(is_learned.astype(np.uint8), lengths))
        return pa.StructArray.from_arrays([ids.as_lists(), mask.as_lists()], ["ids", "mask"])

    def _as_lists(self, cells: pa.Array) -> pa.Array:
        if is_list(cells.type):
            return cells
        if is_string(cells.type) and self._is_prompt:
            roles = Ragged.of_strings(["user"]).take(np.zeros(len(cells))).as_strings()
            messages = pa.StructArray.from_arrays([roles, cells], ["role", "content"])
            return join_lists(np.arange(len(cells) + 1), messages)
        if cells.null_count < len(cells):
            row = cells.is_valid().index(True).as_py()
            raise RowError(row, f"a conversation is a list of messages, not {show(cells[row].as_py())}")
        return pa.nulls(len(cells), pa.list_(pa.null()))

    def _with_ends(self, ids: Ragged, rendered: Rendered) -> tuple[Ragged, I64, I64]:
        """The ids with the ends that plain text lacks, and how many each row has gained at either end."""
        count, is_plain = len(ids), rendered.is_plain
        if not is_plain.any():
            return ids, np.zeros(count, np.int64), np.zeros(count, np.int64)
        start, end = self._ends
        lacks_start = is_plain & ~_has_at(ids, ids.offsets[:-1], start)
        lacks_end = is_plain & ~_has_at(ids, ids.offsets[1:] - len(end), end)
        added = Ragged.of_ids([start, end, []])
        pool = Ragged.concat([ids, Ragged(added.offsets, added.values.astype(ids.values.dtype))])
        rows = [count + 2 * ~lacks_start, np.arange(count), count + 1 + ~lacks_end]
        whole = pool.take(np.stack(rows, axis=1).reshape(-1), np.arange(count + 1) * 3)
        return whole, lacks_start * len(start), lacks_end * len(end)


def _has_at(ids: Ragged, places: I64, sought: Sequence[int]) -> np.typing.NDArray[np.bool_]:
    has = ids.lengths >= len(sought)
    for step, token in enumerate(sought):
        has[has] = ids.values[places[has] + step] == token
    return has

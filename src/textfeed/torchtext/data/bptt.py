"""Windows over one long text, for language models."""

from __future__ import annotations

import math
from collections import abc
from types import SimpleNamespace
from typing import Any

from textfeed.errors import UsageError, check_count
from textfeed.torchtext.data.batch import Batch
from textfeed.torchtext.data.collate import Collator
from textfeed.torchtext.data.iterator import Iterator

_TOKENS_AT_A_TIME = 1 << 18


class BPTTIterator(Iterator):
    """Consecutive windows over one long text, for language models.

    The first example's `text` is cut into `batch_size` streams of equal length. A batch has the next window
    of each stream as `text`, and the same window one token later as `target`. The few tokens left over are
    dropped, since padding would count in the loss.

    Args:
        dataset: Usually a `LanguageModelingDataset`.
        batch_size: The number of streams.
        bptt_len: The number of tokens in a window. The attribute may be changed between batches.
        **kwargs: Passed to `Iterator`. Its options for sorting and shuffling have no effect.
    """

    def __init__(self, dataset: Any, batch_size: int, bptt_len: int, **kwargs: Any) -> None:
        self.bptt_len = check_count("bptt_len", bptt_len, least=1)
        super().__init__(dataset, batch_size, **kwargs)

    def __len__(self) -> int:
        sheet, rows = self._current_rows()
        length = int(sheet.column("text").lengths(rows[:1]).sum()) // self.batch_size
        return math.ceil(max(length - 1, 0) / self.bptt_len)

    def create_batches(self) -> None:
        """The windows need no plan."""

    def _epoch(self, done: int) -> abc.Iterator[Batch]:
        sheet, rows = self._current_rows()
        field, column = self.dataset.fields["text"], sheet.column("text")
        if field.include_lengths:
            raise UsageError("BPTTIterator's windows have no lengths, so its Field cannot include_lengths")
        text = column.rows.slice(rows[0], rows[0] + 1).values
        if (length := len(text) // self.batch_size) < 2:
            raise UsageError(
                f"batch_size={self.batch_size} needs two tokens a stream; the text has {len(text)}"
            )
        streams = text[: length * self.batch_size].reshape(self.batch_size, length)
        collator, axis = Collator(field, column, self.device, {}), int(bool(field.batch_first))
        dataset = SimpleNamespace(fields={"text": field, "target": field})
        start = done * self.bptt_len
        while start < streams.shape[1] - 1:
            # A program may set a new `bptt_len` between batches.
            span = streams[:, start : start + max(_TOKENS_AT_A_TIME // self.batch_size, self.bptt_len) + 1]
            (ids,) = collator.numericalize(span.ravel(), lambda flat: [flat.reshape(self.batch_size, -1)])
            left, is_last = span.shape[1] - 1, start + span.shape[1] == streams.shape[1]
            while left >= self.bptt_len or (is_last and left):
                size, first = min(self.bptt_len, left), span.shape[1] - 1 - left
                text, target = (ids.narrow(axis, first + step, size).contiguous().clone() for step in (0, 1))
                start, left = start + size, left - size
                yield Batch.fromvars(dataset, self.batch_size, text=text, target=target)

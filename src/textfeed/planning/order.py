"""The endless order of one dataset's rows: pass after pass, each shuffled anew."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from textfeed.native import I64
from textfeed.planning.permutation import key_for, permutation
from textfeed.ragged import offsets_from, row_holding

Shuffle = bool | Literal["full"]
# Each row's length in each of the columns that are planned for, with shape (columns, rows).
Measure = Callable[[I64], I64]

# A dataset larger than a region is shuffled by blocks of neighbouring rows, and then by rows within each
# region of blocks. So reading stays within about 128 MB at a time, whatever the dataset's size.
BLOCK_TOKENS = 1 << 16
REGION_BLOCKS = 1024
ROWS_BETWEEN_MARKS = 1024


class Order:
    """Position `p` belongs to pass `p // size`."""

    def __init__(self, size: int, mean_length: float, measure: Measure, shuffle: Shuffle, key: int) -> None:
        self.size = size
        self.mean_length = mean_length
        self.measure = measure
        self._shuffle = shuffle
        self._key = key
        self._block_bits = max(int(BLOCK_TOKENS / (mean_length + 4)).bit_length() - 1, 0)
        self._marks: tuple[int, I64] | None = None

    def rows(self, start: int, stop: int) -> I64:
        parts = [np.empty(0, np.int64)]
        while start < stop:
            number, first = divmod(start, self.size)
            parts.append(self._within_pass(number, first, min(first + stop - start, self.size)))
            start += len(parts[-1])
        return np.concatenate(parts)

    def _within_pass(self, number: int, start: int, stop: int) -> I64:
        """The rows from `start` on, up to `stop` or to the end of their region."""
        if not self._shuffle:
            return np.arange(start, stop)
        bits, key = self._block_bits, key_for(self._key, "pass", number)
        blocks = self.size >> bits
        if self._shuffle == "full" or blocks <= REGION_BLOCKS:
            return permutation(self.size, key, start, stop)
        regions = -(-blocks // REGION_BLOCKS)
        region = min((((start >> bits) + 1) * regions - 1) // blocks, regions - 1)
        first_block, stop_block = region * blocks // regions, (region + 1) * blocks // regions
        # The last region also has the rows that fill no block.
        members = np.append(permutation(blocks, key_for(key, "blocks"), first_block, stop_block), blocks)
        first, end = first_block << bits, self.size if region == regions - 1 else stop_block << bits
        within = permutation(end - first, key_for(key, region), start - first, min(stop, end) - first)
        rows = members[within >> bits] << bits | within & (1 << bits) - 1
        # Turning the rows round gives each pass other blocks, and other rows that fill none.
        turned: I64 = (rows + key_for(key, "turn") % self.size) % self.size
        return turned

    def tokens(self, start: int, stop: int) -> I64:
        lengths: I64 = self.measure(self.rows(start, stop)).sum(axis=0)
        return lengths

    def marks(self, number: int) -> I64:
        """How many tokens precede every 1,024th row of a pass, and its end. This reads all lengths."""
        number = number if self._shuffle else 0
        known = self._marks
        if known is None or known[0] != number:
            first, step, sums = number * self.size, 256 * ROWS_BETWEEN_MARKS, []
            for start in range(0, self.size, step):
                lengths = self.tokens(first + start, first + min(start + step, self.size))
                sums.append(np.add.reduceat(lengths, np.arange(0, len(lengths), ROWS_BETWEEN_MARKS)))
            known = self._marks = number, offsets_from(np.concatenate([np.empty(0, np.int64), *sums]))
        return known[1]

    def total_tokens(self) -> int:
        return int(self.marks(0)[-1])

    def around(self, number: int, start: int, stop: int) -> tuple[int, int, int]:
        """Positions whose rows hold a pass's tokens from `start` to `stop`, and the first one's token."""
        marks, origin = self.marks(number), number * self.size
        first, last = row_holding(marks, start), row_holding(marks, stop - 1)
        end = min((last + 1) * ROWS_BETWEEN_MARKS, self.size)
        return origin + first * ROWS_BETWEEN_MARKS, origin + end, int(marks[first])

    def position_at(self, token: int, tokens_in_pass: int) -> int:
        """The first position whose row begins at or after a token of the endless order."""
        number, token = divmod(token, tokens_in_pass)
        if not token:
            return number * self.size
        start, stop, first_token = self.around(number, token - 1, token)
        return start + int(np.searchsorted(offsets_from(self.tokens(start, stop)), token - first_token))

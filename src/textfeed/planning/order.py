"""The order in which an epoch takes one dataset's rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, row_holding
from textfeed.planning.permutation import key_for, permutation, permute

Shuffle = bool | Literal["full"]
# Each row's length in each of the columns that are planned for, with shape (columns, rows).
Measure = Callable[[I64], I64]

# A dataset larger than a region is shuffled by blocks of neighbouring rows, and then by rows within each
# region of blocks. So reading stays within about 128 MB at a time, whatever the dataset's size.
BLOCK_TOKENS = 1 << 16
REGION_BLOCKS = 1024
ROWS_BETWEEN_MARKS = 1024
_NO_ROWS = np.empty(0, np.int64)


class Order:
    """Samples one dataset's rows without replacement, across epochs.

    The rows have one fixed cyclic order. Each epoch takes the next range of that cycle, and shuffles it. In
    a mix, that range may be shorter or longer than the dataset. So a row repeats within an epoch only after
    all rows have come, and over many epochs every row comes equally often. The `dropped` rows, in ascending
    order, never come and do not count in `size`. Of those, the `absent` ones were added later.
    """

    def __init__(
        self,
        size: int,
        mean_length: float,
        measure: Measure,
        shuffle: Shuffle,
        key: int,
        dropped: I64 = _NO_ROWS,
        absent: I64 = _NO_ROWS,
    ) -> None:
        self.size = size = size - len(dropped)
        self.dropped, self.absent = dropped, absent
        self._kept_before = dropped - np.arange(len(dropped))
        self.mean_length = mean_length
        self.measure = measure
        self._shuffle = shuffle
        self._key = key
        bits = max(int(BLOCK_TOKENS / (mean_length + 4)).bit_length() - 1, 0)
        self._block_bits = bits if shuffle != "full" and size >> bits > REGION_BLOCKS else None

    def kept(self, numbers: I64) -> I64:
        """The rows that have these numbers among those that are not dropped."""
        if not len(self._kept_before):
            return numbers
        return numbers + np.searchsorted(self._kept_before, numbers, "right")

    def rows(self, epoch: int, taken: range, start: int, stop: int) -> I64:
        """Entries `start` to `stop` of the epoch that takes the range `taken` of the cycle."""
        if not self._shuffle:
            return self.kept(np.arange(taken.start + start, taken.start + stop) % max(self.size, 1))
        parts = [np.empty(0, np.int64)]
        while start < stop:
            lap, first = divmod(start, self.size)
            count = min(len(taken) - lap * self.size, self.size)
            key = key_for(self._key, epoch, lap)
            positions = self._shuffled(count, key, first, min(first + stop - start, count))
            if count < self.size:  # A whole lap has every row, so its place in the cycle does not matter.
                positions = self._in_cycle((taken.start + positions) % self.size)
            parts.append(positions)
            start += len(positions)
        return self.kept(np.concatenate(parts))

    def _in_cycle(self, positions: I64) -> I64:
        if not self._shuffle:
            return positions
        bits = self._block_bits or 0
        blocks, numbers = self.size >> bits, positions >> bits
        is_whole = numbers < blocks
        numbers[is_whole] = permute(numbers[is_whole], blocks, key_for(self._key, "ring"))
        return numbers << bits | positions & (1 << bits) - 1

    def _shuffled(self, count: int, key: int, start: int, stop: int) -> I64:
        """Entries of a permutation of `range(count)`, from `start` to `stop` or to the end of that region."""
        bits = self._block_bits
        if bits is None or (blocks := count >> bits) <= REGION_BLOCKS:
            return permutation(count, key, start, stop)
        regions = -(-blocks // REGION_BLOCKS)
        region = min((((start >> bits) + 1) * regions - 1) // blocks, regions - 1)
        first_block, stop_block = region * blocks // regions, (region + 1) * blocks // regions
        # The last region also gets the leftover rows, which fill no whole block.
        members = np.append(permutation(blocks, key_for(key, "blocks"), first_block, stop_block), blocks)
        first, end = first_block << bits, count if region == regions - 1 else stop_block << bits
        within = permutation(end - first, key_for(key, region), start - first, min(stop, end) - first)
        rows = members[within >> bits] << bits | within & (1 << bits) - 1
        # A random rotation moves the block borders, and the leftover rows, from epoch to epoch.
        turned: I64 = (rows + key_for(key, "turn") % count) % count
        return turned

    @cached_property
    def cycle_tokens(self) -> TokenIndex:
        def lengths_between(start: int, stop: int) -> I64:
            return self.measure(self.kept(self._in_cycle(np.arange(start, stop))))

        return TokenIndex(self.size, lengths_between)


class TokenIndex:
    """Maps token offsets to rows. It reads all lengths once, and keeps a prefix sum for every 1,024 rows."""

    def __init__(self, size: int, lengths_between: Callable[[int, int], I64]) -> None:
        self._size = size
        self._lengths_between = lengths_between
        step, sums = 256 * ROWS_BETWEEN_MARKS, [np.empty(0, np.int64)]
        for start in range(0, size, step):
            lengths = lengths_between(start, min(start + step, size)).sum(axis=0)
            sums.append(np.add.reduceat(lengths, np.arange(0, len(lengths), ROWS_BETWEEN_MARKS)))
        self._marks = offsets_from(np.concatenate(sums))
        self.total = int(self._marks[-1])

    def around(self, start: int, stop: int) -> tuple[range, int]:
        """The positions of rows that cover the tokens `start` to `stop`, and the first row's token offset."""
        first, last = row_holding(self._marks, start), row_holding(self._marks, stop - 1)
        positions = range(first * ROWS_BETWEEN_MARKS, min((last + 1) * ROWS_BETWEEN_MARKS, self._size))
        return positions, int(self._marks[first])

    def row_starts(self, start: int, stop: int) -> I64:
        """The token offsets from `start` to `stop` at which a row begins."""
        if start >= stop:
            return _NO_ROWS
        # From one token earlier, since empty rows at `start` may end the block before.
        positions, first_token = self.around(max(start - 1, 0), stop)
        lengths = self._lengths_between(positions.start if start else 0, positions.stop).sum(axis=0)
        starts = first_token + offsets_from(lengths)[:-1]
        found: I64 = starts[(start <= starts) & (starts < stop)]
        return found

    def tokens_before(self, position: int) -> int:
        mark = position // ROWS_BETWEEN_MARKS
        return int(self._marks[mark] + self._lengths_between(mark * ROWS_BETWEEN_MARKS, position).sum())

    def position_at(self, token: int) -> int:
        """The position of the first row that begins at or after a token offset, counting on across cycles."""
        laps, token = divmod(token, self.total)
        if not token:
            return laps * self._size
        positions, first_token = self.around(token - 1, token)
        starts = offsets_from(self._lengths_between(positions.start, positions.stop).sum(axis=0))
        return laps * self._size + positions.start + int(np.searchsorted(starts, token - first_token))

"""How long the texts are, and what a maximum length would cut."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from textfeed.batching.fields import Field
from textfeed.cleaning.scanning import scan
from textfeed.dataset import Dataset
from textfeed.inspection.encoded import raw_column
from textfeed.inspection.figures import Cut, Lengths, TextColumn

_BINS = 40
_CANDIDATES = 7
_LEAST_CANDIDATE = 8


class _LengthCounts:
    """How many rows have each length. There are few distinct lengths, however many rows there are."""

    def __init__(self, data: Dataset, column: str) -> None:
        rows: Counter[int] = Counter()
        self.longest = self.longest_row = self.missing = 0
        originals = [raw_column(column)] if raw_column(column) in data.columns else []
        field = Field(column, stripped=data.features[column].template)  # Without start and end tokens.
        for first, part in scan(data, originals or [column]):
            lengths = field.locate(data.rows, np.arange(first, first + len(part)), values=False).lengths
            distinct, counts = np.unique(lengths, return_counts=True)
            rows.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
            self.missing += sum(part[name].null_count for name in originals)
            if distinct[-1] > self.longest:
                self.longest, self.longest_row = int(distinct[-1]), first + int(lengths.argmax())
        self.lengths, self.rows = np.array(sorted(rows.items()) or [(0, 0)], np.int64).T

    def percentile(self, percent: int) -> int:
        """The smallest length that `percent` of the rows do not exceed."""
        below = np.cumsum(self.rows)
        return int(self.lengths[np.searchsorted(100 * below, percent * below[-1])])

    def cut(self, max_length: int, template: int) -> Cut:
        excess = np.maximum(self.lengths - max(max_length - template, 0), 0)
        return Cut(max_length, int(self.rows[excess > 0].sum()), int(excess @ self.rows))

    def summary(self, bins: list[int], candidates: list[int], template: int) -> Lengths:
        histogram = np.zeros(len(bins), np.int64)
        np.add.at(histogram, np.searchsorted(bins, self.lengths, "right") - 1, self.rows)
        return Lengths(
            tokens=int(self.lengths @ self.rows),
            empty=int(self.rows[self.lengths == 0].sum()),
            missing=self.missing,
            shortest=int(self.lengths[0]),
            median=self.percentile(50),
            p95=self.percentile(95),
            p99=self.percentile(99),
            longest=self.longest,
            longest_row=self.longest_row,
            histogram=histogram.tolist(),
            cuts=[self.cut(candidate, template) for candidate in candidates],
        )


def measure_lengths(splits: Mapping[str, Dataset], column: str) -> TextColumn:
    text = next(iter(splits.values())).features[column]
    template = len(text.template)
    counts = {name: _LengthCounts(data, column) for name, data in splits.items()}
    longest = max(each.longest for each in counts.values())
    # Limit the range, or a few outliers would squeeze all other rows into one bin.
    top = min(longest, 3 * max(each.percentile(99) for each in counts.values()) // 2 + 1)
    bins = list(range(0, top + 1, top // _BINS + 1))
    median = next(iter(counts.values())).percentile(50)
    candidates = sorted({*powers_of_two(median + template, longest + template), text.max_length} - {None})
    summaries = {name: each.summary(bins, candidates, template) for name, each in counts.items()}
    return TextColumn(column, template, bins, summaries)


def powers_of_two(median: int, longest: int) -> list[int]:
    """Candidate maximum lengths, from just below the median to the first that cuts no row."""
    powers = [max(1 << max(median.bit_length() - 1, 0), _LEAST_CANDIDATE)]
    while powers[-1] < longest:
        powers.append(2 * powers[-1])
    return powers[: _CANDIDATES - 1] + powers[_CANDIDATES - 1 :][-1:]

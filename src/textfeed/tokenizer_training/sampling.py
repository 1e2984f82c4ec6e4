"""Bounds what the trainer sees, since sentencepiece needs about 100 bytes for each byte of distinct words."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.cleaning.row_digests import row_digests
from textfeed.tokenizer_training.kind import Counts

# With this much for each token, the counts that decide the last tokens are still many times the threshold.
_BYTES_PER_TOKEN = 128
_LEAST_BYTES = 4 << 20


def sample_of(parts: Iterable[Counts], vocab_size: int) -> Counts:
    """The words to learn from: all if they fit, and else a sample by the lowest threshold that fits.

    A word whose count is below the threshold stays with the chance count / threshold, and then has the
    threshold as its count. So every substring keeps its count on average, and common words keep theirs.
    A word's hash decides, so the sample does not depend on how the words are divided into `parts`.
    """
    room, threshold = max(_BYTES_PER_TOKEN * vocab_size, _LEAST_BYTES), 1
    words, counts, priorities = Ragged.of_strings([]), np.empty(0, np.int64), np.empty(0)
    for part in parts:
        draws = (row_digests([part.strings.as_strings()])[:, 1] % 2**32 + 1) / 2**32
        words, counts = Ragged.concat([words, part.strings]), np.append(counts, part.counts)
        priorities = np.append(priorities, part.counts / draws)
        order = np.argsort(-priorities)
        if len(left_out := order[np.cumsum(words.lengths[order]) > room]):
            threshold = max(threshold, int(priorities[left_out[0]]) + 1)
        kept = np.flatnonzero(priorities >= threshold)
        words, counts, priorities = words.take(kept), counts[kept], priorities[kept]
    return Counts(words, np.maximum(counts, threshold))

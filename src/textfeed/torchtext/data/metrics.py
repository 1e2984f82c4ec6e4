"""BLEU, counted for the whole corpus at once."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from
from textfeed.errors import UsageError, show
from textfeed.torchtext.checks import ArgumentError

__all__ = ["bleu_score"]

Tokens = Sequence[str]
_CANDIDATES_AT_A_TIME = 1024


def bleu_score(
    candidate_corpus: Sequence[Tokens],
    references_corpus: Sequence[Sequence[Tokens]],
    max_n: int = 4,
    weights: Sequence[float] = (0.25, 0.25, 0.25, 0.25),
) -> float:
    """The BLEU score of a corpus, from 0 to 1, without smoothing.

    Args:
        candidate_corpus: The tokens of each translation.
        references_corpus: For each translation, a list of references, each of which is a list of tokens.
        max_n: The length of the longest n-grams.
        weights: A weight for each length of n-gram, from 1 to `max_n`.

    Example:
        ```python
        from textfeed.torchtext.data.metrics import bleu_score

        said, meant = "the cat sat on a mat".split(), "the cat sat on the mat".split()
        assert round(bleu_score([said], [[meant]]), 3) == 0.537
        ```
    """
    if max_n < 1 or max_n != len(weights):
        raise ArgumentError(f"max_n={max_n} needs as many weights, at least one, not {len(weights)}")
    if len(candidate_corpus) != len(references_corpus):
        raise ArgumentError(
            f"there are {len(candidate_corpus):,} candidates, but references for {len(references_corpus):,}"
        )
    matches, totals, reference_length = np.zeros(max_n, np.int64), np.zeros(max_n, np.int64), 0
    groups = _groups(candidate_corpus, references_corpus)
    while part := list(itertools.islice(groups, _CANDIDATES_AT_A_TIME)):
        sentences = list(itertools.chain.from_iterable(part))
        lengths = np.fromiter(map(len, sentences), np.int64)
        candidates = offsets_from(np.fromiter(map(len, part), np.int64))[:-1]
        is_candidate = np.zeros(len(sentences), bool)
        is_candidate[candidates] = True
        matches += list(_clipped_matches(_numbered(sentences), lengths, is_candidate, max_n))
        totals += np.maximum(lengths[candidates, None] - np.arange(max_n), 0).sum(axis=0)
        reference_length += _closest_lengths(lengths, is_candidate)
    if not matches.all():
        return 0.0
    # torchtext rounds each step to single precision.
    precisions = (matches / totals).astype(np.float32)
    terms = np.log(precisions, dtype=np.float64).astype(np.float32) * np.array(weights, np.float32)
    mean = float(np.float32(math.exp(terms.cumsum()[-1])))
    return mean * math.exp(min(1 - reference_length / int(totals[0]), 0))


def _groups(candidates: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Iterator[list[Tokens]]:
    """Each candidate, followed by its references."""
    for number, (candidate, own) in enumerate(zip(candidates, references, strict=True)):
        if not len(own):
            raise UsageError(f"references_corpus[{number}] is empty; each candidate needs a reference")
        yield [candidate, *own]


def _numbered(sentences: list[Tokens]) -> I64:
    numbers = defaultdict[str, int](itertools.count().__next__)
    ids = np.fromiter(map(numbers.__getitem__, itertools.chain.from_iterable(sentences)), np.int64)
    for token in numbers:
        if not isinstance(token, str):  # Equal tensors, for one, would count as different tokens.
            raise TypeError(f"bleu_score compares tokens as strings, not {show(token)}")
    return ids


def _clipped_matches(ids: I64, lengths: I64, is_candidate: np.ndarray, max_n: int) -> Iterator[int]:
    """For each n, the candidates' n-grams, each counted no more often than one of its references has it."""
    sentence_of = np.repeat(np.arange(len(lengths)), lengths)
    ends = np.cumsum(lengths)[sentence_of]
    # An n-gram is numbered by the number of its first n - 1 tokens and its last token. The empty one has
    # its candidate's number, so that no two groups share an n-gram.
    starts, grams = np.arange(len(ids)), np.cumsum(is_candidate)[sentence_of]
    for last in range(max_n):
        fits = starts + last < ends[starts]
        starts = starts[fits]
        keys = grams[fits] * len(ids) + ids[starts + last]
        order = np.argsort(keys, kind="stable")  # Within an n-gram, the sentences stay in order.
        starts = starts[order]
        sentences, is_new = sentence_of[starts], np.diff(keys[order], prepend=-1) != 0
        grams = np.cumsum(is_new) - 1
        runs = np.flatnonzero(is_new | (np.diff(sentences, prepend=-1) != 0))
        most = np.zeros((2, len(runs)), np.int64)  # In any reference, and in the candidate.
        sides = is_candidate[sentences[runs]].astype(np.int64)
        np.maximum.at(most.ravel(), sides * len(runs) + grams[runs], np.diff(runs, append=len(starts)))
        clipped = most.min(axis=0)
        yield int(clipped.sum())
        can_grow = clipped[grams] > 0
        starts, grams = starts[can_grow], grams[can_grow]


def _closest_lengths(lengths: I64, is_candidate: np.ndarray) -> int:
    """The sum, over the candidates, of the nearest length of a reference. The first wins a tie."""
    candidates, groups = np.flatnonzero(is_candidate), np.cumsum(is_candidate) - 1
    distances = np.abs(lengths - lengths[candidates][groups])
    return int(lengths[np.lexsort((distances, is_candidate, groups))[candidates]].sum())

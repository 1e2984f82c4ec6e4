"""Counts the tokens of each span of a text that was tokenized as a whole. Not every tokenizer has offsets.

A token that lies across a border belongs to the span that is learned.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, offsets_from, ranges
from textfeed.encoding.alignment.spellings import usual_spellings
from textfeed.encoding.chat.mask import differing_rows
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.errors import DataError, RowError, show


class TokenCounts:
    def __init__(self, tokenizer: Pretrained, ids: Callable[[Ragged], Ragged]) -> None:
        self._tokenizer, self._ids = tokenizer, ids
        self._spellings = usual_spellings(tokenizer)

    def __call__(self, spans: Ragged, firsts: I64, ids: Ragged) -> I64:
        """Row `i` of `ids` is that of the spans from `firsts[i]` to `firsts[i + 1]`."""
        texts, tokens, sizes = (
            Ragged(spans.offsets[firsts], spans.values),
            self._spellings.take(ids.values),
            np.diff(firsts),
        )
        spelled = Ragged(tokens.offsets[ids.offsets], tokens.values)
        starts = spans.offsets[:-1] + np.repeat(spelled.offsets[:-1] - texts.offsets[:-1], sizes)
        borders = np.searchsorted(tokens.offsets, starts).clip(max=len(tokens))
        borders -= (tokens.offsets[borders] != starts) & (ranges(0, sizes) % 2 == 1)
        borders = borders.clip(np.repeat(ids.offsets[:-1], sizes), np.repeat(ids.offsets[1:], sizes))
        counts = np.diff(np.maximum.accumulate(borders), append=len(tokens))
        if len(changed := differing_rows(spelled, texts)):  # By a normalizer, or by an added space.
            own = ranges(firsts[changed], sizes[changed])
            try:
                counts[own] = self._count_apart(
                    spans.take(own), offsets_from(sizes[changed]), ids.take(changed)
                )
            except RowError as error:
                raise RowError(int(changed[error.row]), error.cause) from None
        return counts

    def _count_apart(self, spans: Ragged, firsts: I64, ids: Ragged) -> I64:
        """By tokenizing each span alone."""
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
        """For spans that tokenize differently on their own."""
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

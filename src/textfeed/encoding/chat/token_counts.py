"""Counts the tokens of each span of a text that was tokenized as a whole. Not every tokenizer has offsets.

A token that lies across a border belongs to the span that is learned.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from textfeed._base.kernels import I32, I64, U8, kernel
from textfeed._base.kernels.primitives import address_of, load_i64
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
        counts, differs, sizes = np.empty(len(spans), np.int64), np.empty(len(ids), np.uint8), np.diff(firsts)
        _count_spelled(
            spans.offsets, spans.values, firsts, len(ids), ids.offsets, np.asarray(ids.values, np.int32),
            self._spellings.offsets, self._spellings.values, len(self._spellings.values), counts, differs,
        )  # fmt: skip
        if len(changed := np.flatnonzero(differs)):  # By a normalizer, or by an added space.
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


@kernel
def _count_spelled(
    spans: I64, text: U8, firsts: I64, count: int, rows: I64, ids: I32,
    offsets: I64, spellings: U8, room: int, counts: I64, differs: U8,
) -> int:  # fmt: skip
    """A row differs if its tokens do not spell its text. Its counts then mean nothing."""
    last_word = spans[firsts[count]] - 8
    for row in range(count):
        at, end, token, border, wrong = spans[firsts[row]], spans[firsts[row + 1]], rows[row], rows[row], 0
        for span in range(firsts[row], firsts[row + 1]):
            goal = spans[span + 1] + (span + 1 == firsts[row + 1])  # The last span gets all that is left.
            while token < rows[row + 1] and at < goal:
                first = offsets[ids[token]]
                size = offsets[ids[token] + 1] - first
                if 0 < size <= 8 and at <= last_word and first + 8 <= room:
                    both = load_i64(address_of(text) + at) ^ load_i64(address_of(spellings) + first)
                    wrong |= both << 64 - 8 * size
                else:
                    for place in range(min(size, end - at)):
                        wrong |= text[at + place] ^ spellings[first + place]
                at, token = at + size, token + 1
            straddles = at > goal and (span - firsts[row]) % 2 == 0  # Into a span that is learned.
            counts[span] = max(token - straddles - border, 0)
            border += counts[span]
        differs[row] = wrong != 0 or at != end
    return 0

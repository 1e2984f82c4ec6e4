"""Runs a BPE tokenizer's steps in their order: added tokens, NFC, the leading space, patterns and merges."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I32
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding.pretokenizing.added_tokens import UNCERTAIN, AddedToken, AddedTokens, Segments
from textfeed.encoding.pretokenizing.automaton import Split
from textfeed.encoding.pretokenizing.characters import Characters
from textfeed.encoding.pretokenizing.composing import composed
from textfeed.encoding.pretokenizing.scanning import Scanner
from textfeed.encoding.strings.cutting import FRAGMENT_MARK
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.tokenizers.bpe.alphabets import SPACE_MARK
from textfeed.encoding.tokenizers.bpe.gigatoken import PatternsAndMerges
from textfeed.encoding.tokenizers.engine import SEPARATOR, normalizing
from textfeed.encoding.tokenizers.routes import Encode, LookUp, Route

# Which texts between added tokens get a space in front: all, those that lack one, or only a row's first.
LeadingSpace = Literal["none", "always", "if missing", "first if missing"]
# Which step turns spaces into marks. Added tokens that are normalized are found between the two.
Marker = Literal["none", "normalizer", "pre-tokenizer"]
_SMALL_JOB_BYTES = 256 << 10
# Past this share of bytes outside ASCII, cutting between characters beats the direct engine.
_MOST_WIDE_BYTES = 0.3
_MARKS = AddedTokens([AddedToken(SPACE_MARK, 0)])


@dataclass(frozen=True, kw_only=True)
class Steps:
    """`tokens` has the text that each token stands for, and `merge` applies the merges alone to pieces.

    `merge_few` does the same, but is quicker to start. `whole_ids` is given if a pretoken that is a token
    takes that token's id without any merges. `direct` may give an engine for both patterns and merges,
    which has Unicode tables of its own.
    """

    tokens: Ragged
    merge: Encode
    library: str
    is_covered: Callable[[str], bool]
    direct: Callable[[Scanner], PatternsAndMerges | None] | None = None
    merge_few: Encode | None = None
    whole_ids: I32 | None = None
    raw_tokens: Sequence[AddedToken] = ()
    normalize: Encode | None = None
    composes: bool = False
    normalized_tokens: Sequence[AddedToken] = ()
    marker: Marker = "none"
    leading_space: LeadingSpace = "none"
    splits: Sequence[Split] = ()


class BpeRoute(Route):
    """`reference` is the whole tokenizer. It gets the rare rows that `steps` do not cover."""

    def __init__(self, steps: Steps, reference: Encode) -> None:
        self._steps, self._reference = steps, reference
        self._bytes_seen = self._bytes_cut = 0
        self._loading = threading.Lock()
        self._raw_tokens, self._normalized_tokens = map(
            AddedTokens, (steps.raw_tokens, steps.normalized_tokens)
        )
        self._compose = normalizing({"type": "NFC"}) if steps.composes else None
        self._characters = Characters(
            steps.splits,
            normalizing,
            lambda each: each != SEPARATOR and steps.is_covered(each),
            composes=steps.composes,
        )
        self._scanner = Scanner(self._characters, steps.tokens, marks_fragments=steps.whole_ids is not None)
        self._vocabulary = StringTable(expected=0 if steps.whole_ids is None else len(steps.tokens))
        if steps.whole_ids is not None:
            self._whole_ids = np.zeros(len(steps.tokens), np.int32)
            self._whole_ids[self._vocabulary.add(steps.tokens)] = steps.whole_ids

    @property
    def name(self) -> str:
        # On a cluster, this process has seen no text.
        has_direct = not 0 < self._bytes_seen <= _SMALL_JOB_BYTES and self._direct
        direct = ", and gigatoken for text in the Latin script" if has_direct else ""
        return f"word cache with merges by {self._steps.library}{direct}"

    @property
    def _direct(self) -> PatternsAndMerges | None:
        with self._loading:  # Else each thread might load the model for itself.
            return self._first_direct

    @cached_property
    def _first_direct(self) -> PatternsAndMerges | None:
        return self._steps.direct and self._steps.direct(self._scanner)

    def ids(self, texts: Ragged, look_up: LookUp) -> Ragged:
        self._bytes_seen += len(texts.values)
        segments = self._segments(texts)
        if self._suits_direct(segments.texts) and (direct := self._direct) and direct.load():
            gave_up = direct.disputed(segments.texts)
            ids = direct(_without(segments.texts, gave_up), look_up.dtype)
            if len(rows := np.flatnonzero(gave_up)):
                others, gave_up[rows] = self._by_pieces(segments.texts.take(rows), look_up)
                ids = ids.with_rows(rows, others)
        else:
            ids, gave_up = self._by_pieces(segments.texts, look_up)
        ids = segments.joined(ids)
        is_uncovered = gave_up | (segments.tokens == UNCERTAIN)
        if not is_uncovered.any():
            return ids
        rows = segments.rows_with(is_uncovered)
        exact = self._reference(texts.take(rows))
        return ids.with_rows(rows, Ragged(exact.offsets, exact.values.astype(ids.values.dtype)))

    def _suits_direct(self, texts: Ragged) -> bool:
        sample = texts.values[:: len(texts.values) // 4096 | 1]
        is_mostly_ascii = np.count_nonzero(sample >= 0x80) <= _MOST_WIDE_BYTES * len(sample)
        return self._bytes_seen > _SMALL_JOB_BYTES and bool(is_mostly_ascii)

    def _by_pieces(self, texts: Ragged, look_up: LookUp) -> tuple[Ragged, NDArray[np.bool_]]:
        """The ids, and which texts got none because they are not covered."""
        self._bytes_cut += len(texts.values)
        cuts, gave_up = self._scanner.scan(texts)
        return look_up(self._scanner.scan(_without(texts, gave_up))[0] if gave_up.any() else cuts), gave_up

    def _segments(self, texts: Ragged) -> Segments:
        steps = self._steps
        segments = self._raw_tokens.split(Segments.of(steps.normalize(texts) if steps.normalize else texts))
        self._characters.learn(segments.texts.values)
        if self._compose:
            segments = segments._replace(texts=composed(segments.texts, self._characters, self._compose))
        if steps.marker == "normalizer":
            segments = self._without_marks(segments)
        if steps.leading_space == "always":  # Only a normalizer adds one regardless of the text.
            return self._normalized_tokens.split(_with_leading_spaces(segments, "always"))
        segments = self._normalized_tokens.split(segments)
        if steps.marker == "pre-tokenizer":
            segments = self._without_marks(segments)
        return _with_leading_spaces(segments, steps.leading_space)

    def _without_marks(self, segments: Segments) -> Segments:
        """Once spaces are marked, a mark in the text is no different from them. The kernels keep spaces."""
        if not self._characters.columns[ord(SPACE_MARK)]:  # No text has had one.
            return segments
        # The texts are split at their marks, and joined again with spaces.
        parts = _MARKS.split(Segments.of(segments.texts))
        is_later = np.ones(len(parts.texts), bool)
        is_later[parts.groups[:-1]] = False
        spaced = _spaced(parts.texts, is_later)
        return segments._replace(texts=Ragged(spaced.offsets[parts.groups], spaced.values))

    def encode_pieces(self, pieces: Ragged) -> Ragged:
        steps = self._steps
        merge = (steps.merge_few if self._bytes_cut <= _SMALL_JOB_BYTES else None) or steps.merge
        if steps.whole_ids is None:
            return merge(pieces)
        is_fragment = pieces.values[pieces.offsets[1:] - 1] == FRAGMENT_MARK
        numbers = self._vocabulary.find(pieces)
        others = np.flatnonzero((numbers < 0) | is_fragment)
        marked = pieces.take(others)
        lengths = marked.lengths - is_fragment[others]
        merged = merge(Ragged(offsets_from(lengths), marked.values[marked.values != FRAGMENT_MARK]))
        return Ragged(np.arange(len(pieces) + 1), self._whole_ids[numbers]).with_rows(others, merged)


def _without(texts: Ragged, unwanted: NDArray[np.bool_]) -> Ragged:
    """With empty texts in the place of those."""
    return texts.take(np.flatnonzero(~unwanted), offsets_from(~unwanted)) if unwanted.any() else texts


def _with_leading_spaces(segments: Segments, which: LeadingSpace) -> Segments:
    if which == "none":
        return segments
    texts = segments.texts
    needs = texts.lengths > 0
    if which != "always":
        needs[needs] = texts.values[texts.offsets[:-1][needs]] != ord(" ")
    if which == "first if missing":
        needs &= np.isin(np.arange(len(texts)), segments.groups)
    return segments._replace(texts=_spaced(texts, needs))


def _spaced(texts: Ragged, needs: NDArray[np.bool_]) -> Ragged:
    """With a space before the chosen texts."""
    groups = offsets_from(needs + 1)
    order = np.full(groups[-1], len(texts), np.int32)
    order[groups[1:] - 1] = np.arange(len(texts))
    return Ragged.concat([texts, Ragged.of_strings(" ")]).take(order, groups)

"""Learns the vocabulary that TFDS's `SubwordTextEncoder.build_from_corpus` learns.

TFDS searches for the least count that a subword needs, and counts every substring of every word four times
for each value that it tries. Here the substrings are put into one tree, in which a node's parent is its
prefix. A round is then one pass over the words and two over the tree.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import I32, I64, U8, kernel
from textfeed._base.ragged import Ragged, offsets_from
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.tokenizers.subwords import UNDERSCORE, EscapedWords
from textfeed.errors import DataError
from textfeed.tokenizer_training.counting import add_pieces, split_pieces
from textfeed.tokenizer_training.kind import Counts

OTHER_IDS = 257  # Padding and the bytes.
_ROUNDS = 4
_BATCH_CHARACTERS = 4 << 20
# A tree leaves out rare substrings. It is made for counts this many times lower than the one being tried.
_HEADROOM = 16


def learn_subwords(texts: Iterable[str], size: int, max_length: int, reserved: Sequence[str]) -> list[str]:
    """The subwords in id order, of which there are about `size - OTHER_IDS`."""
    counted = _count_words(texts, EscapedWords(reserved))
    if not len(counted.counts):
        raise DataError("the corpus has no text to learn subwords from")
    words = _Words(counted, reserved)
    low, high = int(counted.counts.min()), int(counted.counts.max())
    tree, best = None, None
    while True:
        least = (low + high) // 2
        if tree is None or least < tree.least:
            tree = _tree_of(words, max_length, max(least // _HEADROOM, 1))
        counts = _chosen_counts(words, tree, least)
        excess = OTHER_IDS + len(reserved) + np.count_nonzero(counts) - size
        if best is None or abs(excess) <= best[0]:
            best = abs(excess), tree, counts
        if 100 * abs(excess) < size or low >= high or least <= 1:
            return [*reserved, *_most_frequent_first(words, *best[1:])]
        low, high = (least + 1, high) if excess > 0 else (low, least - 1)


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text) + 1) >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def _count_words(texts: Iterable[str], splitter: EscapedWords) -> Tally:
    rule, pieces = splitter.rule(lower=False), Tally()
    for batch in _batches(texts):
        add_pieces(pieces, Ragged.of_strings(batch), rule)
    words = Tally()
    for found in split_pieces(Counts.of(pieces), lambda part: list(map(splitter.split, part.decode()))):
        words.add_counts(*found)
    return words


class _Words:
    """The distinct words, joined into one `text`. A place is the number of one of its characters."""

    def __init__(self, counted: Tally, reserved: Sequence[str]) -> None:
        strings = counted.table.strings.decode()
        self.text, self.counts = "".join(strings), counted.counts
        self.codes = np.frombuffer(self.text.encode("utf-32-le"), np.int32)
        self.offsets = offsets_from(np.fromiter(map(len, strings), np.int64))
        self.word_at = np.repeat(np.arange(len(strings), dtype=np.int32), np.diff(self.offsets))
        # The first round does not know the reserved tokens yet.
        self.first_steps, self.later_steps = self._steps([UNDERSCORE]), self._steps([UNDERSCORE, *reserved])

    def _steps(self, tokens: list[str]) -> I32:
        """For each place, the length of the longest of `tokens` that fits there, or 1."""
        steps = np.ones(len(self.text), np.int32)
        for token in sorted(tokens, key=len):
            matches = re.finditer(f"{re.escape(token[0])}(?={re.escape(token[1:])})", self.text)
            places = np.fromiter((match.start() for match in matches), np.int64)
            steps[places[places + len(token) <= self.offsets[self.word_at[places] + 1]]] = len(token)
        return steps


class _Tree(NamedTuple):
    """The substrings that occur at least `least` times, each after its prefixes. Node 0 is the empty one."""

    least: int
    parents: I32
    lengths: I32
    places: I32  # One place where each node's string stands.
    longest: I32  # For each place, the node of the longest substring that begins there.


def _tree_of(words: _Words, max_length: int, least: int) -> _Tree:
    places = np.arange(len(words.text), dtype=np.int32)
    longest, room = np.zeros_like(places), words.offsets[words.word_at + 1] - places
    levels, size = [np.zeros((3, 1), np.int32)], 1
    for length in range(1, max_length + 1):
        if not len(places := places[room[places] >= length]):
            break
        # The substrings of this length are numbered by their prefix's node and their last character.
        keys = np.column_stack([longest[places], words.codes[places + (length - 1)]])
        numbers = StringTable().add(Ragged(np.arange(0, keys.nbytes + 1, 8), keys.view(np.uint8).ravel()))
        is_common = np.bincount(numbers, words.counts[words.word_at[places]]) >= least
        samples = np.empty(len(is_common), np.int32)
        samples[numbers] = places
        samples, is_kept = samples[is_common], is_common[numbers]
        levels.append(np.stack([longest[samples], np.full_like(samples, length), samples]))
        places = places[is_kept]
        longest[places] = (size - 1 + np.cumsum(is_common))[numbers[is_kept]]
        size += len(samples)
    parents, lengths, samples = np.concatenate(levels, axis=1)
    return _Tree(least, parents, lengths, samples, longest)


def _chosen_counts(words: _Words, tree: _Tree, least: int) -> I64:
    """For each node, its count if it is a subword after the last round, else 0."""
    may_be_chosen = ((tree.lengths > 1) | (words.codes[tree.places] > 127)).view(np.uint8)  # Unlike a byte.
    counts, matched = np.zeros(len(tree.parents), np.int64), np.zeros(len(tree.parents), np.int32)
    for steps in [words.first_steps, *[words.later_steps] * (_ROUNDS - 1)]:
        _round(
            words.offsets, words.counts, len(words.counts), steps, tree.longest,
            tree.parents, tree.lengths, may_be_chosen, len(counts), least, counts, matched,
        )  # fmt: skip
    return counts


@kernel
def _round(
    offsets: I64, word_counts: I64, words: int, steps: I32, longest: I32,
    parents: I32, lengths: I32, may_be_chosen: U8, nodes: int, least: int, counts: I64, matched: I32,
) -> int:  # fmt: skip
    """Split the words into the subwords that have `counts`, and count anew what begins where those do."""
    for node in range(1, nodes):
        matched[node] = lengths[node] if counts[node] else matched[parents[node]]
        counts[node] = 0
    for word in range(words):
        place = offsets[word]
        while place < offsets[word + 1]:
            counts[longest[place]] += word_counts[word]
            place += max(matched[longest[place]], steps[place])
    # An occurrence counts for the longest string that is chosen, so one that is not hands its count on.
    for node in range(nodes - 1, 0, -1):
        if counts[node] < least or not may_be_chosen[node]:
            counts[parents[node]] += counts[node]
            counts[node] = 0
    counts[0] = 0
    return 0


def _most_frequent_first(words: _Words, tree: _Tree, counts: I64) -> list[str]:
    """Among equally frequent subwords, the last in alphabetical order comes first."""
    chosen = np.flatnonzero(counts)
    rows = zip(*(each[chosen].tolist() for each in (counts, tree.places, tree.lengths)), strict=True)
    ranked = sorted(((count, words.text[at : at + length]) for count, at, length in rows), reverse=True)
    return [subword for _, subword in ranked]

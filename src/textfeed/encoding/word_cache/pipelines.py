"""Tokenizes a chunk through the word cache: cut it into pieces, tokenize the new ones, join the results."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import Ragged, is_string, join_lists, offsets_from
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.feature import dictionary_of
from textfeed.encoding.strings.bulk import joined, made_of
from textfeed.encoding.strings.cutting import cut, seems_repeated
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.encoding.tokenizers.words import WordTokenizer
from textfeed.encoding.word_cache.columns import number_column
from textfeed.encoding.word_cache.id_cache import IdCache
from textfeed.encoding.word_cache.piece_cache import PieceCache
from textfeed.errors import UsageError, show

if TYPE_CHECKING:
    from textfeed.encoding.tokenizers.pretrained import Pretrained

_END_OF_WORD = b"\xff"  # No UTF-8 holds this byte.
_PART_BYTES = 32 << 10


def id_type(vocabulary_size: int) -> type[np.unsignedinteger[Any]]:
    return np.uint16 if vocabulary_size <= 1 << 16 else np.uint32


class IdPipeline:
    """For a pretrained tokenizer. The elements of a token list are words, which it may split further."""

    def __init__(self, tokenizer: Pretrained, threads: int = 1) -> None:
        self._tokenizer = tokenizer
        self._route = tokenizer.route
        self._cache = IdCache(self._route.encode_pieces, id_type(tokenizer.facts.size), threads)

    def __call__(self, column: pa.Array) -> pa.Array:
        return number_column(column, self.ids, self.ids_of_words).as_lists()

    def ids_of_words(self, tokens: Ragged) -> Ragged:
        distinct = cut(tokens, None)
        return self.ids(self._tokenizer.as_words(distinct.table.strings)).take(distinct.numbers)

    def ids(self, texts: Ragged) -> Ragged:
        if not seems_repeated(texts):
            return self._route.ids(texts, self._cache)
        distinct = cut(texts, None)
        return self._route.ids(distinct.table.strings, self._cache).take(distinct.numbers)


class WordPipeline:
    """For a word tokenizer. It gives dictionary-encoded words, which the vocabulary later turns into ids."""

    def __init__(self, tokenizer: WordTokenizer, split: SpreadFunction, lower: bool) -> None:
        self._rule = tokenizer.rule(lower)
        self._plain = tokenizer.plain
        self._split = split
        self._split_part = _split_on_lines if tokenizer.keeps_line_ends() else _split_part
        self._lower = lower
        self._cache = PieceCache(self._split_new, np.uint8)

    def __call__(self, column: pa.Array) -> pa.Array:
        if is_string(column.type) and not column.null_count:
            words, table = self._number_texts(Ragged.of_strings(column))
        else:
            table = StringTable()

            def of_texts(texts: Ragged) -> Ragged:
                words, own_table = self._number_texts(texts)
                return Ragged(words.offsets, table.add(own_table.strings)[words.values])

            words = number_column(column, of_texts, lambda tokens: self._number_tokens(tokens, table))
        return join_lists(words.offsets, dictionary_of(words.values, table.strings))

    def _number_tokens(self, tokens: Ragged, table: StringTable) -> Ragged:
        distinct = cut(tokens, None)
        strings = distinct.table.strings
        if self._lower:
            strings = Ragged.of_strings(map(str.lower, strings.decode()))
        return Ragged(distinct.offsets, table.add(strings)[distinct.numbers])

    def _number_texts(self, texts: Ragged) -> tuple[Ragged, StringTable]:
        pieces = cut(texts, self._rule)
        distinct = pieces.table.strings
        # A piece of `plain` bytes is one word as it is, so it keeps its number in the table.
        is_plain = made_of(distinct, self._plain)
        table = pieces.table if self._plain else StringTable()
        others = np.flatnonzero(~is_plain)
        split = self._cache.look_up(distinct.take(others))
        ends = np.flatnonzero(split.values == ord(_END_OF_WORD)) + 1
        their_words = table.add_cut(split.values, np.concatenate([[0], 2 * ends + 1]), marked=True)

        word_counts = is_plain.astype(np.int64)
        word_counts[others] = np.diff(np.searchsorted(ends, split.offsets, "right"))
        words = np.repeat(np.arange(len(distinct), dtype=np.int32), word_counts)
        words[np.repeat(~is_plain, word_counts)] = their_words
        narrow = words.astype(np.uint16) if len(table) <= 1 << 16 else words
        return pieces.expanded(Ragged(offsets_from(word_counts), narrow)), table

    def _split_new(self, pieces: Ragged) -> Ragged:
        parts = [(part, self._lower) for part in pieces.parts(_PART_BYTES)]
        return Ragged.concat(self._split.map(self._split_part, parts))


def _split_part(split: Callable[[str], Iterable[str]], part: tuple[Ragged, bool]) -> Ragged:
    """For each piece, its words with `_END_OF_WORD` after each."""
    pieces, lower = part
    return Ragged.of_bytes([marked_words(split, text, lower) for text in pieces.decode()])


def marked_words(split: Callable[[str], Iterable[str]], text: str, lower: bool = False) -> bytes:
    words = words_of(split, text)
    try:
        return _END_OF_WORD.join([*map(str.encode, map(str.lower, words) if lower else words), b""])
    except (TypeError, UnicodeEncodeError):
        raise _not_words(words, text) from None


def token_lists(rows: list[bytes]) -> pa.Array:
    """A column of lists of strings, from each row's `marked_words`."""
    marked = Ragged.of_bytes(rows)
    ends = np.flatnonzero(is_end := marked.values == ord(_END_OF_WORD))
    words = Ragged(np.concatenate([[0], ends - np.arange(len(ends))]), marked.values[~is_end])
    return join_lists(np.searchsorted(ends, marked.offsets), words.as_strings())


def _split_on_lines(split: Callable[[str], Iterable[str]], part: tuple[Ragged, bool]) -> Ragged:
    """Like `_split_part`, but with one call for all the pieces that hold no white space."""
    pieces, lower = part
    is_word = np.array([text.split() == [text] for text in pieces.decode()], bool)
    words, others = np.flatnonzero(is_word), np.flatnonzero(~is_word)
    together = _split_part(split, (Ragged.of_strings([joined(pieces.take(words), "\n")]), lower))
    rows = Ragged.of_bytes(together.values.tobytes().split(b"\n" + _END_OF_WORD)[:-1])
    rest = _split_part(split, (pieces.take(others), lower))
    return Ragged.concat([rows, rest]).take(np.argsort(np.concatenate([words, others])))


def words_of(split: Callable[[str], Iterable[str]], text: str) -> list[str]:
    try:
        words = split(text)
        if type(words) is list:
            return words
        if isinstance(words, Iterable) and not isinstance(words, str | dict):
            return list(words)
    except Exception as error:
        error.add_note(f"The tokenizer was given {show(text)}.")
        raise
    raise _not_words(words, text)


class NotWordsError(UsageError):
    """A tokenizer function gave something other than strings."""


def _not_words(words: object, text: str) -> UsageError:
    return NotWordsError(
        f"a tokenizer function returns a list of strings, but for {show(text)} it gave "
        f"{show(words)}. For the ids of a pretrained tokenizer, pass the tokenizer itself"
    )

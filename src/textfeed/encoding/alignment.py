"""Where a pretrained tokenizer's tokens came from: which word of a list, or which characters of a text."""

from __future__ import annotations

import functools
import unicodedata
from typing import Literal

import numpy as np
import pyarrow as pa

from textfeed.encoding.columns import strings_of
from textfeed.encoding.companion import Companion
from textfeed.encoding.cutting import cut
from textfeed.encoding.feature import Drafter, Feature, quoted, refuse_nulls, rows_of
from textfeed.encoding.pipelines import IdPipeline
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.errors import RowError
from textfeed.native import I32, I64, U8, helper, kernel
from textfeed.ragged import Ragged, is_list, offsets_from, split_lists

Align = Literal["words", "characters"]
WORD_LENGTHS, STARTS, ENDS, ORIGINAL = "_word_lengths", "_starts", "_ends", "_text"

_UNKNOWN = 0xFF  # Spells a token whose text cannot be told. No UTF-8 holds this byte.
_TOKENS_TO_CONFIRM = 3
_MAX_FAILED_SEARCHES = 256


def aligned_columns(column: str, align: Align) -> dict[str, Feature | None]:
    if align == "words":
        return {column + WORD_LENGTHS: Companion()}
    return {column + STARTS: Companion(), column + ENDS: Companion(), column + ORIGINAL: None}


def aligning(tokenizer: Pretrained, align: Align) -> Drafter:
    """Gives a struct of the ids and the `aligned_columns`."""
    pipeline, work = IdPipeline(tokenizer), _by_words if align == "words" else _by_characters

    def draft(column: pa.Array) -> pa.Array:
        parts = work(tokenizer, pipeline, column)
        return pa.StructArray.from_arrays(parts, list(map(str, range(len(parts)))))

    return draft


def _by_words(tokenizer: Pretrained, pipeline: IdPipeline, column: pa.Array) -> list[pa.Array]:
    refuse_nulls(column, "the list of words is missing")
    if not is_list(column.type) and len(column):
        raise RowError(0, f'align="words" takes a list of words in each row, not {quoted(column[0].as_py())}')
    offsets, words = split_lists(column if len(column) else pa.nulls(0, pa.list_(pa.string())))
    with rows_of(offsets):
        pieces = pipeline.ids_of_words(strings_of(words))
    # A word that the tokenizer drops, such as a zero-width space, still needs a place for its tag.
    dropped, unknown = pieces.lengths == 0, tokenizer.facts.roles["unk"]
    if unknown and dropped.any():
        values = np.insert(pieces.values, pieces.offsets[:-1][dropped], unknown[0])
        pieces = Ragged(offsets_from(np.maximum(pieces.lengths, 1)), values)
    ids, lengths = Ragged(pieces.offsets[offsets], pieces.values), pieces.lengths.astype(np.int32)
    return [ids.as_lists(), Ragged(offsets, lengths).as_lists()]


def _by_characters(tokenizer: Pretrained, pipeline: IdPipeline, column: pa.Array) -> list[pa.Array]:
    if is_list(column.type) and len(column):
        raise RowError(0, f'align="characters" takes a string in each row, not {quoted(column[0].as_py())}')
    texts = strings_of(column)
    distinct = cut(texts, None)  # Many questions share a context.
    ids = pipeline.ids(distinct.table.strings)
    try:
        places = _find_places(tokenizer, distinct.table.strings, ids)
    except RowError as error:
        raise RowError(int(np.argmax(distinct.numbers == error.row)), error.cause) from None
    parts = [Ragged(ids.offsets, values).take(distinct.numbers) for values in (ids.values, *places)]
    return [*(part.as_lists() for part in parts), texts.as_strings()]


@functools.lru_cache(1 << 16)
def _folded(character: str) -> bytes:
    """What is left of a character once all that normalizers commonly change is taken away."""
    plain = unicodedata.normalize("NFKD", character)
    kept = (each for each in plain if unicodedata.category(each)[0] not in "CMZ" and each not in "\ufffd▁")
    return "".join(kept).casefold().encode()


def _numbered(values: I32) -> tuple[list[int], I32]:
    """The distinct values, and each value's place among them. Unlike `np.unique`, it does not sort."""
    present = np.zeros(int(values.max(initial=0)) + 1, bool)
    present[values] = True
    return np.flatnonzero(present).tolist(), (np.cumsum(present, dtype=np.int32) - 1)[values]


def _find_places(tokenizer: Pretrained, texts: Ragged, ids: Ragged) -> tuple[I32, I32]:
    """Each token's first character and the one past its last. tokenizers 1.x reports no offsets, so the
    tokens' own spellings are looked up in the text, one after another."""
    decoded = texts.decode()
    first_characters = offsets_from(np.fromiter(map(len, decoded), np.int64, len(decoded)))
    codes, characters = _numbered(np.frombuffer("".join(decoded).encode("utf-32-le"), np.int32))
    folded = Ragged.of_bytes([_folded(chr(code)) for code in codes]).take(characters)
    tokens, numbers = _numbered(ids.values)
    spellings = Ragged.of_bytes([
        bytes([_UNKNOWN]) if spelling is None else b"".join(map(_folded, spelling))
        for spelling in map(tokenizer.spelling, tokens)
    ]).take(numbers)  # fmt: skip

    firsts, stops = np.empty((2, len(spellings)), np.int64)
    if failed := _match(
        folded.values, folded.offsets[first_characters], spellings.values, spellings.offsets, ids.offsets,
        len(ids), firsts, stops,
    ):  # fmt: skip
        raise RowError(failed - 1, "the tokenizer changes this text too much to tell its tokens' places")

    row_starts = np.repeat(first_characters[:-1], ids.lengths)
    row_stops = np.repeat(first_characters[1:], ids.lengths)
    ends = np.searchsorted(folded.offsets, stops)
    # A token also has the accents and vowel signs that follow its last letter.
    is_mark = np.array([unicodedata.category(chr(code))[0] == "M" for code in codes], bool)[characters]
    others = np.append(np.flatnonzero(~is_mark), len(characters))
    ends = np.clip(others[np.searchsorted(others, ends)], row_starts, row_stops)
    starts = np.where(stops > firsts, np.searchsorted(folded.offsets, firsts, "right") - 1, ends)
    return (starts - row_starts).astype(np.int32), (ends - row_starts).astype(np.int32)


@helper
def _is_unknown(spellings: U8, offsets: I64, token: int) -> bool:
    return offsets[token + 1] > offsets[token] and spellings[offsets[token]] == _UNKNOWN  # type: ignore[no-any-return]


@helper
def _spells(text: U8, position: int, end: int, spellings: U8, start: int, stop: int) -> bool:
    """Whether the text goes on with these bytes of the spellings, up to any unknown token among them."""
    while start < stop and position < end and text[position] == spellings[start]:
        position, start = position + 1, start + 1
    return start == stop or spellings[start] == _UNKNOWN


@kernel
def _match(
    text: U8, text_offsets: I64, spellings: U8, offsets: I64, rows: I64, count: int, firsts: I64, stops: I64
) -> int:
    """Tokens that are not found share the gap up to the next that is. Returns 1 + a row that failed, or 0."""
    for row in range(count):
        position, end, last = text_offsets[row], text_offsets[row + 1], rows[row + 1]
        unplaced, failures = rows[row], 0
        for token in range(rows[row], last):
            start, size = offsets[token], offsets[token + 1] - offsets[token]
            if _is_unknown(spellings, offsets, token) or (not size and unplaced < token):
                continue
            found = position
            if unplaced < token or not _spells(text, found, end, spellings, start, start + size):
                confirming = offsets[min(token + _TOKENS_TO_CONFIRM, last)]
                while found < end and not _spells(text, found, end, spellings, start, confirming):
                    found += 1
                if found == end:
                    failures += 1
                    if failures > _MAX_FAILED_SEARCHES:
                        return row + 1
                    continue
            for earlier in range(unplaced, token):
                firsts[earlier], stops[earlier] = position, found
            position, unplaced = found + size, token + 1
            firsts[token], stops[token] = found, position
        for earlier in range(unplaced, last):
            firsts[earlier], stops[earlier] = position, end
    return 0

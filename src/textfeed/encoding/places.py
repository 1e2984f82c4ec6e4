"""Which characters of a text each token stands for.

tokenizers 1.x reports no offsets, so the tokens' own spellings are looked up in the text, one after another.
"""

from __future__ import annotations

import functools
import unicodedata

import numpy as np

from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.errors import RowError
from textfeed.native import I32, I64, U8, helper, kernel
from textfeed.ragged import Ragged, offsets_from

_UNKNOWN = 0xFF  # Spells a token whose text cannot be told. No UTF-8 holds this byte.
_TOKENS_TO_CONFIRM = 3
_MAX_FAILED_SEARCHES = 256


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


def find_places(tokenizer: Pretrained, texts: Ragged, ids: Ragged) -> tuple[I32, I32]:
    """Each token's first character and the one past its last."""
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

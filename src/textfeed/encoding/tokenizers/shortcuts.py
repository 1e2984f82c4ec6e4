"""A faster way to give BERT's tokenizer plain words, which are most of the word cache's misses.

Normalizers and added tokens leave such a word unchanged, so the model alone decides its ids.
"""

from __future__ import annotations

import unicodedata

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.bulk import joined, made_of
from textfeed.encoding.strings.cutting import DIGITS
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import PART_BYTES, Engine

# From Latin to Arabic, and the kana.
_ALPHABETS = [*range(0x2B0), *range(0x370, 0x700), *range(0x3040, 0x3100)]


def shortcut_for(name: str, definition: bytes, parsed: Definition, engine: Engine) -> BareWordPiece | None:
    added = [token["content"].encode() for token in parsed.added_tokens]
    if parsed.is_plain_bert and not any(token.isalnum() or not token.isascii() for token in added):
        return BareWordPiece(engine.with_model_alone(name, definition), parsed)
    return None


class BareWordPiece:
    """Encodes words joined by spaces, and splits the ids before each token that lacks the prefix `##`."""

    def __init__(self, engine: Engine, parsed: Definition) -> None:
        self._engine = engine
        self._allowed = DIGITS + _unchanged_letters(parsed).encode()
        self._begins_word = np.ones(parsed.largest_id + 1, bool)
        self._begins_word[parsed.continuing_ids()] = False

    def accepts(self, texts: Ragged) -> NDArray[np.bool_]:
        return made_of(texts, self._allowed)

    def encode(self, words: Ragged) -> Ragged:
        return Ragged.concat([self._encode_part(part) for part in words.parts(4 * PART_BYTES)])

    def _encode_part(self, words: Ragged) -> Ragged:
        ids = self._engine.ids(joined(words, " "))
        return Ragged(np.append(np.flatnonzero(self._begins_word[ids]), len(ids)), ids.astype(np.int32))


def _unchanged_letters(parsed: Definition) -> str:
    """Only letters of Unicode 3.2, on which the tables of Python and of every library agree."""
    return "".join(
        each
        for each in map(chr, _ALPHABETS)
        if unicodedata.ucd_3_2_0.category(each) in ("Lu", "Ll", "Lo", "Lm")
        and not (parsed.lowers and each.lower() != each)
        and not (parsed.strips_accents and unicodedata.normalize("NFD", each) != each)
    )

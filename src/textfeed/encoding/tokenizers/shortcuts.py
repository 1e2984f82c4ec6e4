"""Faster ways to tokenize plain words, which are most of the word cache's misses.

Normalizers and added tokens leave such a word unchanged, so the model alone decides its ids.
"""

from __future__ import annotations

import contextlib
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textfeed._base.identity.origins import version_of
from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.bulk import joined, made_of
from textfeed.encoding.strings.cutting import DIGITS, GRAPHIC
from textfeed.encoding.tokenizers.definitions import Definition
from textfeed.encoding.tokenizers.engine import PART_BYTES, Engine, is_version_1, split_after

# From Latin to Arabic, and the kana.
_ALPHABETS = [*range(0x2B0), *range(0x370, 0x700), *range(0x3040, 0x3100)]


class Shortcut(ABC):
    @abstractmethod
    def accepts(self, texts: Ragged) -> NDArray[np.bool_]: ...

    @abstractmethod
    def _encode_part(self, words: Ragged) -> Ragged: ...

    def encode(self, words: Ragged) -> Ragged:
        return Ragged.concat([self._encode_part(part) for part in words.parts(4 * PART_BYTES)])


def shortcut_for(name: str, definition: bytes, parsed: Definition, engine: Engine) -> Shortcut | None:
    added = [token["content"].encode() for token in parsed.added_tokens]
    if parsed.is_plain_bert and not any(token.isalnum() or not token.isascii() for token in added):
        return _BareWordPiece(engine.with_model_alone(name, definition), parsed)
    if parsed.is_plain_gpt2 and all(token[0] in GRAPHIC for token in added):
        allowed = GRAPHIC.translate(None, bytes(token[0] for token in added))
        if len(newline := engine.ids("\n")) == 1:
            return _WordsOnLines(_fastest_for_gpt2(definition, engine), allowed, int(newline[0]))
    return None


class _BareWordPiece(Shortcut):
    """Encodes words joined by spaces, and splits the ids before each token that lacks the prefix `##`."""

    def __init__(self, engine: Engine, parsed: Definition) -> None:
        self._engine = engine
        self._allowed = DIGITS + _unchanged_letters(parsed).encode()
        self._begins_word = np.ones(parsed.largest_id + 1, bool)
        self._begins_word[parsed.continuing_ids()] = False

    def accepts(self, texts: Ragged) -> NDArray[np.bool_]:
        return made_of(texts, self._allowed)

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


class _WordsOnLines(Shortcut):
    """Encodes words joined by newlines, and splits the ids at those: GPT-2 keeps each as its own token."""

    def __init__(self, encode: Callable[[str], NDArray[Any]], allowed: bytes, newline_id: int) -> None:
        self._encode = encode
        self._allowed = allowed
        self._newline_id = newline_id

    def accepts(self, texts: Ragged) -> NDArray[np.bool_]:
        firsts = texts.offsets[:-1][texts.lengths > 1]
        without_lead = texts.values.copy()
        without_lead[firsts[without_lead[firsts] == ord(" ")]] = self._allowed[0]
        return made_of(Ragged(texts.offsets, without_lead), self._allowed)

    def _encode_part(self, words: Ragged) -> Ragged:
        return split_after(self._encode(joined(words, "\n")), self._newline_id)


def gigatoken_version(definition: bytes) -> str | None:
    """Its version if it may be used, else None. Cache hits call this, so it must not parse or import."""
    # Only tokenizers 0.x needs the help: it takes ten times as long for a new word.
    if is_version_1() or b'"ByteLevel"' not in definition:
        return None
    return version_of("gigatoken")  # It has no wheel for some platforms.


def _fastest_for_gpt2(definition: bytes, engine: Engine) -> Callable[[str], NDArray[Any]]:
    if gigatoken_version(definition):
        with contextlib.suppress(ImportError, ValueError, RuntimeError):  # It refuses some models.
            import gigatoken

            tokenizer = gigatoken.Tokenizer.from_json(definition)
            # Unlike `encode`, this releases the GIL and may be called on many threads.
            return lambda text: tokenizer.encode_batch_padded([text], 0)[0][0]
    return engine.ids

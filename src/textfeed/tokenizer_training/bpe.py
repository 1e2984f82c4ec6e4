"""Byte-level BPE, with GPT-2's words."""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.cutting import CONTINUATION, DIGITS, GRAPHIC, LETTERS, PUNCTUATION, CutRule
from textfeed.encoding.tokenizers.engine import BYTE_CHARACTERS
from textfeed.tokenizer_training.kind import LONGEST_WORD, Counts, Kind, Splitter
from textfeed.tokenizer_training.trainer import train_pieces

_WIDE_SPACES = [each for each in map(chr, range(0x80, 0x3001)) if each.isspace()]
_LONGEST_TOKEN = 128
# The vocabulary spells each byte as a visible character: its own if it has one, else one from U+0100 on.
_CODES = np.array(list(map(ord, BYTE_CHARACTERS)), "<u2")


class ByteLevelBPE(Kind):
    roles: ClassVar = {"eos_token": "<|endoftext|>", "pad_token": "<|pad|>"}

    def rule(self) -> CutRule:
        rule = CutRule().between(GRAPHIC + CONTINUATION, b" \n\r\t").between(LETTERS + DIGITS, PUNCTUATION)
        rule.between(DIGITS + PUNCTUATION.replace(b"'", b""), LETTERS).between(LETTERS + PUNCTUATION, DIGITS)
        return rule.guard(wide + space for wide in _WIDE_SPACES for space in " \n\r\t")

    def splitter(self, characters: set[str]) -> Splitter:
        # Python's regular expressions have no \p{L}, so the classes list the characters that occur.
        characters = {*characters, *self.lowered("".join(characters)), "a", "0"}
        letter, number = (
            _class(each for each in characters if unicodedata.category(each)[0] == major) for major in "LN"
        )
        space, run = _class([*string.whitespace, *_WIDE_SPACES]), f"{{1,{LONGEST_WORD}}}"
        find = re.compile(
            rf" ?[{letter}]{run}|'(?:s|t|re|ve|m|ll|d)| ?[{number}]{run}| ?[^{space}{letter}{number}]{run}"
            rf"|[{space}]{run}(?![^{space}])|[{space}]"
        ).findall
        return (lambda text: find(self.lowered(text))) if self.lower else find

    def learn(self, words: Counts, size: int) -> dict[str, Any]:
        self.check_size(size)
        pieces = train_pieces("bpe", _spelled(words.strings), words.counts, size, _LONGEST_TOKEN)
        tokens = [
            *dict.fromkeys([*self.specials, *sorted(BYTE_CHARACTERS), *(piece for piece, _ in pieces)])
        ][:size]
        vocab = {token: number for number, token in enumerate(tokens)}
        # sentencepiece joins any two neighbours that spell a token, the earliest token first.
        merges = [
            (token[:at], token[at:])
            for number, token in enumerate(tokens)
            if number >= len(self.specials)
            for at in range(1, len(token))
            if vocab.get(token[:at], size) < number and vocab.get(token[at:], size) < number
        ]
        byte_level = {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": False,
            "use_regex": True,
        }
        model = {"type": "BPE", "vocab": vocab, "merges": merges}
        return {
            "pre_tokenizer": byte_level,
            "post_processor": byte_level,
            "decoder": byte_level,
            "model": model,
        }


def _class(characters: Iterable[str]) -> str:
    return re.escape("".join(sorted(characters)))


def _spelled(words: Ragged) -> list[str]:
    codes = np.insert(_CODES[words.values], words.offsets[1:-1], ord("\n"))
    return codes.tobytes().decode("utf-16-le").split("\n")

"""Unigram, with words that begin at spaces. A character without a token is spelled in bytes."""

from __future__ import annotations

import re
from typing import Any, ClassVar

import numpy as np

from textfeed.encoding.strings.cutting import ANY, CutRule
from textfeed.tokenizer_training.kind import LONGEST_WORD, Counts, Kind, Splitter, template
from textfeed.tokenizer_training.trainer import alphabet_of, train_pieces

_MARK = "▁"
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_LONGEST_TOKEN = 16
# So low that a text such as `<0x41>` is spelled out, and not taken for the token of that byte.
_BYTE_SCORE = -200.0
_ALWAYS = sorted({_MARK, *"".join(_BYTES)})  # Spelling it out needs its characters.
# sentencepiece cannot take these characters, so they are always spelled in bytes.
_UNFIT = "\t\n\r\0▅"


class Unigram(Kind):
    roles: ClassVar = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}

    def rule(self) -> CutRule:
        return CutRule().between(ANY, b" \n")

    def splitter(self, characters: set[str]) -> Splitter:
        find = re.compile(f"{_MARK}?[^{_MARK}{_UNFIT}]{{1,{LONGEST_WORD}}}|{_MARK}").findall

        def split(text: str) -> list[str]:
            # A piece begins where `rule` cut, or else at the start of a text, which gets a mark too.
            marked = text if text[:1] in ("", " ", "\n", _MARK) else _MARK + text
            return find(self.lowered(marked).replace(" ", _MARK))

        return split

    def learn(self, words: Counts, size: int) -> dict[str, Any]:
        room = size - len(self.specials) - len(_BYTES)
        alphabet, rare = alphabet_of(words, room)
        self.check_size(size, len(_BYTES) + len({*alphabet, *_ALWAYS}))
        strings, counts = words.strings.decode(), words.counts
        if rare := [each for each in rare if each not in _ALWAYS]:
            between = re.compile(f"[^{re.escape(''.join(rare))}]+").findall
            parts = list(map(between, strings))
            strings, counts = (
                [part for each in parts for part in each],
                np.repeat(counts, list(map(len, parts))),
            )
        strings, counts = strings + _ALWAYS, np.append(counts, [1] * len(_ALWAYS))
        pieces = train_pieces("unigram", strings, counts, room, _LONGEST_TOKEN)
        vocab = dict.fromkeys(self.specials, 0.0) | dict.fromkeys(_BYTES, _BYTE_SCORE) | dict(pieces)
        decoders = [
            {"type": "Replace", "pattern": {"String": _MARK}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]
        unk = self.specials.index("<unk>")
        return {
            "pre_tokenizer": {
                "type": "Metaspace",
                "replacement": _MARK,
                "prepend_scheme": "always",
                "split": True,
            },
            "post_processor": template(["A", "</s>"], ["A", "</s>", "B", "</s>"], self.specials),
            "decoder": {"type": "Sequence", "decoders": decoders},
            "model": {"type": "Unigram", "unk_id": unk, "vocab": list(vocab.items()), "byte_fallback": True},
        }

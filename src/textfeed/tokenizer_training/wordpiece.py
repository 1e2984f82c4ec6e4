"""WordPiece, with BERT's words. As in the `tokenizers` library, its vocabulary is learned by BPE."""

from __future__ import annotations

import re
import string
import unicodedata
from typing import Any, ClassVar

from textfeed.encoding.strings.cutting import PUNCTUATION, CutRule
from textfeed.tokenizer_training.kind import Counts, Kind, Splitter, template
from textfeed.tokenizer_training.trainer import alphabet_of, train_pieces

_WHITESPACE = b" \t\n\r"
_IDEOGRAPHS = [
    (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF), (0x2A700, 0x2B81F), (0x2B920, 0x2CEAF), (0x2F800, 0x2FA1F),
]  # fmt: skip
_LONGEST_WORD = 100  # A longer one is [UNK].
_START = "\x01"  # Marks the start of a word for the trainer. The normalizer removes it from any text.


class WordPiece(Kind):
    roles: ClassVar = {
        "pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]",
        "mask_token": "[MASK]",
    }  # fmt: skip
    model_inputs = ("input_ids", "token_type_ids", "attention_mask")

    def rule(self) -> CutRule:
        return (
            CutRule()
            .separators(_WHITESPACE)
            .isolate(PUNCTUATION, _WHITESPACE)
            .isolate_characters(*_IDEOGRAPHS[:3])
        )

    def splitter(self, characters: set[str]) -> Splitter:
        table = {ord(each): self._normalized(each) for each in characters}
        return lambda text: [word for word in text.translate(table).split() if len(word) <= _LONGEST_WORD]

    def _normalized(self, character: str) -> str:
        """What a character becomes, with spaces around it if it is a word by itself."""
        is_control = unicodedata.category(character) in ("Cc", "Cf", "Co") and character not in "\t\n\r"
        if is_control or character == "\ufffd":
            return ""
        parts = character
        if self.lower:
            parts = "".join(
                each for each in unicodedata.normalize("NFD", character) if unicodedata.category(each) != "Mn"
            )
        return "".join(f" {each} " if _stands_alone(each) else each for each in self.lowered(parts))

    def learn(self, words: Counts, size: int) -> dict[str, Any]:
        alphabet, rare = alphabet_of(words, size // 2)
        joining = [f"##{each}" for each in alphabet if not _stands_alone(each)]
        self.check_size(size, len(alphabet) + len(joining))
        marked, counts = [_START + word for word in words.strings.decode()], words.counts
        if rare:  # A word with such a character will be [UNK], so there is nothing to learn from it.
            has_rare = re.compile(f"[{re.escape(''.join(rare))}]").search
            kept = [at for at, word in enumerate(marked) if not has_rare(word)]
            marked, counts = [marked[at] for at in kept], counts[kept]
        pieces = train_pieces("bpe", marked, counts, size + len(alphabet), _LONGEST_WORD)
        learned = (piece[1:] if piece[0] == _START else f"##{piece}" for piece, _ in pieces if len(piece) > 1)
        tokens = [*dict.fromkeys([*self.specials, *alphabet, *joining, *learned])][:size]
        normalizer = {
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": self.lower,
        }
        single = ["[CLS]", "A", "[SEP]"]
        return {
            "normalizer": {"type": "BertNormalizer", **normalizer},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": template(single, [*single, "B", "[SEP]"], self.specials),
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
            "model": {
                "type": "WordPiece",
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": _LONGEST_WORD,
                "vocab": {token: number for number, token in enumerate(tokens)},
            },
        }


def _stands_alone(character: str) -> bool:
    if character in string.punctuation or unicodedata.category(character)[0] == "P":
        return True
    return any(first <= ord(character) <= last for first, last in _IDEOGRAPHS)

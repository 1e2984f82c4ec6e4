"""Reads a `tokenizer.json`, and finds where a tokenizer that splits at white space lets texts be cut.

Both layouts of the file are understood: "1.0", and the "2.0" that tokenizers 1.x writes.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from textfeed.encoding.strings.cutting import (
    DIGITS,
    GRAPHIC,
    LETTER_LEADS,
    LETTERS,
    PUNCTUATION,
    CutRule,
)
from textfeed.errors import DataError

Step = dict[str, Any]

_WHITESPACE = b" \t\n\r"
# These join the next character, even a space, into one grapheme; SentencePiece's table maps graphemes.
_PREPENDING = (
    "\u0600\u0601\u0602\u0603\u0604\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\U000110bd\U000110cd\U000111c2"
    "\U000111c3\U000113d1\U0001193f\U00011941\U00011a3a\U00011a84\U00011a85\U00011a86\U00011a87\U00011a88"
    "\U00011a89\U00011d46\U00011f02"
)
# First bytes of characters that never extend a grapheme: Latin, Greek, Cyrillic, ideographs and Hangul.
_GRAPHEME_STARTS = GRAPHIC + LETTER_LEADS + bytes([0xC2, 0xCE, 0xCF, *range(0xE4, 0xEA), 0xEB, 0xEC, 0xED])
_IDEOGRAPHS = [(0x3400, 0x4DBF), (0x4E00, 0x9FFF)]
# Dashes, quotes, and the usual marks of Chinese and Japanese. No normalizer of BERT's changes them.
_WIDE_PUNCTUATION = [
    (0x2010, 0x2027), (0x3001, 0x3003), (0x3008, 0x3011), (0x30FB, 0x30FB),
    (0xFF01, 0xFF03), (0xFF05, 0xFF0A), (0xFF0C, 0xFF0F), (0xFF1A, 0xFF1B), (0xFF1F, 0xFF20),
]  # fmt: skip

# Normalizers whose result for a word does not depend on the text beyond the spaces around it.
_WORD_BY_WORD = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Precompiled"}
_MERGES = re.compile(rb'"merges":\s*(?=\[)')
_NEXT_KEY = re.compile(rb':(?<=\w":)')  # No list of strings holds this.


class Definition:
    """`outline` is the file's content without its model. `merges` are left as JSON."""

    def __init__(self, content: dict[str, Any], merges: memoryview) -> None:
        self.outline = {key: value for key, value in content.items() if key != "model"}
        self.merges = merges
        self._padding = content.get("padding") or {}
        self.added_tokens: list[Step] = content.get("added_tokens") or []
        self.model = {key: value for key, value in content["model"].items() if key not in ("vocab", "merges")}
        self.is_bpe = self.model.get("type", "BPE" if "merges" in content["model"] else "") == "BPE"
        vocab = content["model"]["vocab"]
        self.vocab: dict[str, int] = vocab if isinstance(vocab, dict) else {}
        self.largest_id: int = max(vocab.values(), default=0) if isinstance(vocab, dict) else len(vocab) - 1
        self.normalizers = _steps(content.get("normalizer"))
        self.splitters = _steps(content.get("piece_normalizer")) + _steps(content.get("pre_tokenizer"))

    @classmethod
    def parse(cls, definition: bytes, name: str) -> Definition:
        import orjson

        text = definition.removeprefix(b"\xef\xbb\xbf")
        try:
            if not (key := _MERGES.search(text)):
                content = orjson.loads(text)
                return cls(content, memoryview(orjson.dumps(content["model"].get("merges", []))))
            # The merges are most of a large file, and would take five times as long to parse as the rest.
            following = _NEXT_KEY.search(text, start := key.end())
            end = text.rindex(b"]", start, following.start() if following else len(text)) + 1
            return cls(orjson.loads(text[:start] + b"[]" + text[end:]), memoryview(text)[start:end])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"{name} is not a tokenizer.json: {error!r}") from None

    def merge_pairs(self) -> Iterator[Sequence[str]]:
        import orjson

        return (each.split(" ") if isinstance(each, str) else each for each in orjson.loads(self.merges))

    @cached_property
    def added_ids(self) -> dict[str, int] | None:
        """None if the library may number the added tokens otherwise than the file does."""
        ids: dict[str, int] = {}
        unused = len(self.vocab)
        for token in self.added_tokens:
            content, number = token["content"], token["id"]
            if content in ids or number != self.vocab.get(content, unused):
                return None
            ids[content], unused = number, max(unused, number + 1)
        return ids

    def continuing_ids(self) -> list[int]:
        return [number for token, number in self.vocab.items() if token[:2] == "##"]

    def named_token(self, role: str) -> str | None:
        return {"pad": self._padding.get("pad_token"), "unk": self.model.get("unk_token")}.get(role)

    @cached_property
    def marks_first_word(self) -> bool:
        return any(prepending(step) == "first" for step in self.splitters)

    @property
    def _splits_like_bert(self) -> bool:
        kinds = _kinds(self.normalizers), _kinds(self.splitters)
        return kinds == (["BertNormalizer"], ["BertPreTokenizer"])

    @property
    def is_plain_bert(self) -> bool:
        return (
            self._splits_like_bert
            and self.model.get("continuing_subword_prefix") == "##"
            and "max_input_chars_per_word" in self.model
        )

    @property
    def keeps_spaces(self) -> bool:
        """Whether it is byte-level, where only a leading space marks a word."""
        return bool(self.model.get("byte_level")) or "ByteLevel" in _kinds(self.splitters)

    @property
    def lowers(self) -> bool:
        return any(step.get("lowercase") for step in self.normalizers)

    @property
    def strips_accents(self) -> bool:
        """BERT's normalizer does when it lowers, unless it is told otherwise."""
        return any(
            self.lowers if step.get("strip_accents") is None else step["strip_accents"]
            for step in self.normalizers
        )

    def cut_rule(self) -> CutRule | None:
        # Added tokens are found before anything else happens, and may swallow the spaces around them.
        raw, normalized = [], ""
        for token in self.added_tokens:
            if not (token.get("normalized") and self.normalizers):
                raw.append(token["content"].encode())
            elif any(map(token.get, ("lstrip", "rstrip", "single_word"))):
                return None
            else:  # It matches many spellings, so avoid all cuts at its characters.
                normalized += unicodedata.normalize("NFKD", token["content"])
        if not self.splitters or any(len(token) < 2 for token in raw) or any(map(str.isspace, normalized)):
            return None
        rule = self._bert_rule(normalized) or self._word_rule()
        return rule and rule.guard(raw)

    def _bert_rule(self, in_added_tokens: str) -> CutRule | None:
        if not self._splits_like_bert:
            return None
        (normalizer,) = self.normalizers
        rule = CutRule(fold=self.lowers).separators(_WHITESPACE)
        if set(in_added_tokens.encode()) - set(LETTERS + DIGITS):
            return rule
        rule.isolate(PUNCTUATION, _WHITESPACE).isolate_characters(*_WIDE_PUNCTUATION)
        return rule.isolate_characters(*_IDEOGRAPHS) if normalizer["handle_chinese_chars"] else rule

    def _word_rule(self) -> CutRule | None:
        first = self.splitters[0]
        normalizers = set(_kinds(self.normalizers))
        if self.marks_first_word:
            return None
        splits_at_marks = (
            first["type"] == "Metaspace" and prepending(first) == "always" and self._splits_marks()
        )
        at_white_space = first["type"] in ("WhitespaceSplit", "Whitespace", "BertPreTokenizer") or (
            splits_at_marks and first.get("whitespace_match") == "any_unicode"
        )
        if at_white_space and normalizers <= _WORD_BY_WORD:
            if "Precompiled" not in normalizers:
                return CutRule().separators(b" \n")
            return CutRule().between(b" ", _GRAPHEME_STARTS, drop=True).guard(_PREPENDING)
        if splits_at_marks and all(map(_only_tidies_spaces, self.normalizers)):
            # The space can be dropped, because Metaspace puts its mark before every piece anyway.
            return CutRule().between(b" ", GRAPHIC + LETTER_LEADS, drop=True, if_solid=True)
        return None

    def _splits_marks(self) -> bool:
        first, *rest = self.splitters
        if "whitespace_match" not in first:
            return bool(first.get("split", True))
        mark = {"String": first["replacement"]}
        return [(step.get("pattern"), step.get("behavior")) for step in rest] == [(mark, "MergedWithNext")]


def _steps(component: Step | None) -> list[Step]:
    if not component:
        return []
    if component["type"] != "Sequence":
        return [component]
    members = next(value for value in component.values() if isinstance(value, list))
    return [step for member in members for step in _steps(member)]


def _kinds(steps: list[Step]) -> list[str]:
    return [step["type"] for step in steps]


def prepending(step: Step) -> str:
    legacy = "always" if step.get("add_prefix_space", True) else "never"
    return str(step.get("prepend") or step.get("prepend_scheme") or legacy)


def regex_of(step: Step) -> str | None:
    regex = step["pattern"].get("Regex")
    return regex["pattern"] if isinstance(regex, dict) else regex  # type: ignore[no-any-return]


def _only_tidies_spaces(step: Step) -> bool:
    if step["type"] == "Replace":
        return regex_of(step) == " {2,}"
    return step["type"] in ("Precompiled", "Strip", "NFC", "NFKC", "Lowercase")

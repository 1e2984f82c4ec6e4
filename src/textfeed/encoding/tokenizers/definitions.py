"""Reads from a `tokenizer.json` where its texts can be cut without changing the ids.

Only arrangements known to be safe get a rule. Any other tokenizer sees whole texts, and is just slower.
Both layouts of the file are understood: "1.0", and the "2.0" that tokenizers 1.x writes.
"""

from __future__ import annotations

import unicodedata
from functools import cached_property
from typing import Any

from textfeed.encoding.strings.cutting import (
    ANY,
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
_UNICODE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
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

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT4_LIKE = {
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|" + digits + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    r"\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}", r"\p{N}{1,3}")
}
# Normalizers whose result for a word does not depend on the text beyond the spaces around it.
_WORD_BY_WORD = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Precompiled"}


class Definition:
    def __init__(self, content: dict[str, Any]) -> None:
        self._padding = content.get("padding") or {}
        self.added_tokens: list[Step] = content.get("added_tokens") or []
        self.model = {key: value for key, value in content["model"].items() if key not in ("vocab", "merges")}
        vocab = content["model"]["vocab"]
        self.largest_id: int = max(vocab.values(), default=0) if isinstance(vocab, dict) else len(vocab) - 1
        self._word_pieces = vocab if self.model.get("continuing_subword_prefix") == "##" else {}
        self._normalizers = _steps(content.get("normalizer"))
        self._splitters = _steps(content.get("piece_normalizer")) + _steps(content.get("pre_tokenizer"))

    @classmethod
    def parse(cls, definition: bytes, name: str) -> Definition:
        import orjson

        try:
            return cls(orjson.loads(definition.decode("utf-8-sig")))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"{name} is not a tokenizer.json: {error!r}") from None

    def continuing_ids(self) -> list[int]:
        return [number for token, number in self._word_pieces.items() if token[:2] == "##"]

    def named_token(self, role: str) -> str | None:
        return {"pad": self._padding.get("pad_token"), "unk": self.model.get("unk_token")}.get(role)

    @cached_property
    def marks_first_word(self) -> bool:
        return any(_prepending(step) == "first" for step in self._splitters)

    @cached_property
    def is_plain_gpt2(self) -> bool:
        extras = ("unk_token", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
        return (
            not self._normalizers
            and [(_pattern(step), step.get("add_prefix_space")) for step in self._splitters]
            == [(_GPT2, False)]
            and self.model.get("type", "BPE") == "BPE"
            and not any(map(self.model.get, extras))
        )

    @property
    def _splits_like_bert(self) -> bool:
        kinds = _kinds(self._normalizers), _kinds(self._splitters)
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
        return bool(self.model.get("byte_level")) or "ByteLevel" in _kinds(self._splitters)

    @property
    def lowers(self) -> bool:
        return any(step.get("lowercase") for step in self._normalizers)

    @property
    def strips_accents(self) -> bool:
        """BERT's normalizer does when it lowers, unless it is told otherwise."""
        return any(
            self.lowers if step.get("strip_accents") is None else step["strip_accents"]
            for step in self._normalizers
        )

    def cut_rule(self) -> CutRule | None:
        # Added tokens are found before anything else happens, and may swallow the spaces around them.
        raw, normalized = [], ""
        for token in self.added_tokens:
            if not (token.get("normalized") and self._normalizers):
                raw.append(token["content"].encode())
            elif any(map(token.get, ("lstrip", "rstrip", "single_word"))):
                return None
            else:  # It matches many spellings, so avoid all cuts at its characters.
                normalized += unicodedata.normalize("NFKD", token["content"])
        if not self._splitters or any(len(token) < 2 for token in raw) or any(map(str.isspace, normalized)):
            return None
        rule = self._bert_rule(normalized) or self._byte_level_rule(normalized) or self._word_rule()
        return rule and rule.guard(raw)

    def _bert_rule(self, in_added_tokens: str) -> CutRule | None:
        if not self._splits_like_bert:
            return None
        (normalizer,) = self._normalizers
        rule = CutRule(fold=self.lowers).separators(_WHITESPACE)
        if set(in_added_tokens.encode()) - set(LETTERS + DIGITS):
            return rule
        rule.isolate(PUNCTUATION, _WHITESPACE).isolate_characters(*_WIDE_PUNCTUATION)
        return rule.isolate_characters(*_IDEOGRAPHS) if normalizer["handle_chinese_chars"] else rule

    def _byte_level_rule(self, in_added_tokens: str) -> CutRule | None:
        steps = [step for step in self._splitters if step["type"] != "Digits"]
        patterns = {_pattern(step) for step in steps} - {""}
        if _kinds(self._normalizers) not in ([], ["NFC"]) or len(patterns) != 1:
            return None
        (pattern,) = patterns
        adds_space = any(step.get("add_prefix_space") or step["type"] == "PrefixSpace" for step in steps)
        if pattern != _GPT2 and pattern not in _GPT4_LIKE:
            return None
        # A space begins a word, unless it belongs to a run of white space.
        rule = CutRule().between(GRAPHIC + ANY[0x80:0xC0], b" ").guard(each + " " for each in _UNICODE_SPACES)
        if adds_space or in_added_tokens:
            return rule
        rule.between(LETTERS + DIGITS, PUNCTUATION + _WHITESPACE)
        if pattern == _GPT2:
            rule.between(GRAPHIC, _WHITESPACE).between(b"\n", GRAPHIC, if_solid=True)
            rule.between(DIGITS + PUNCTUATION.replace(b"'", b""), LETTERS)
            rule.between(LETTERS + PUNCTUATION, DIGITS)
        return rule

    def _word_rule(self) -> CutRule | None:
        first = self._splitters[0]
        normalizers = set(_kinds(self._normalizers))
        if self.marks_first_word:
            return None
        splits_at_marks = (
            first["type"] == "Metaspace" and _prepending(first) == "always" and self._splits_marks()
        )
        at_white_space = first["type"] in ("WhitespaceSplit", "Whitespace", "BertPreTokenizer") or (
            splits_at_marks and first.get("whitespace_match") == "any_unicode"
        )
        if at_white_space and normalizers <= _WORD_BY_WORD:
            if "Precompiled" not in normalizers:
                return CutRule().separators(b" \n")
            return CutRule().between(b" ", _GRAPHEME_STARTS, drop=True).guard(_PREPENDING)
        if splits_at_marks and all(map(_only_tidies_spaces, self._normalizers)):
            # The space can be dropped, because Metaspace puts its mark before every piece anyway.
            return CutRule().between(b" ", GRAPHIC + LETTER_LEADS, drop=True, if_solid=True)
        return None

    def _splits_marks(self) -> bool:
        first, *rest = self._splitters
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


def _prepending(step: Step) -> str:
    legacy = "always" if step.get("add_prefix_space", True) else "never"
    return str(step.get("prepend") or step.get("prepend_scheme") or legacy)


def _regex(step: Step) -> str | None:
    regex = step["pattern"].get("Regex")
    return regex["pattern"] if isinstance(regex, dict) else regex  # type: ignore[no-any-return]


def _pattern(step: Step) -> str | None:
    """The regular expression that a step splits by: "" if it does not split, None if it does another way."""
    if step["type"] == "ByteLevel":
        return _GPT2 if step.get("use_regex", True) else ""
    if step["type"] == "Split" and step.get("behavior", "Isolated") == "Isolated":
        return _regex(step)
    return "" if step["type"] == "PrefixSpace" else None


def _only_tidies_spaces(step: Step) -> bool:
    if step["type"] == "Replace":
        return _regex(step) == " {2,}"
    return step["type"] in ("Precompiled", "Strip", "NFC", "NFKC", "Lowercase")

"""The word tokenizer of TensorFlow Datasets, and its hashing of unknown words into buckets."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from textfeed._base.identity.digests import digest_json
from textfeed.encoding.strings.cutting import DIGITS, LETTERS, CutRule
from textfeed.encoding.tokenizers.words import WordTokenizer

WORD_BYTES = LETTERS + DIGITS + b"_"
MIXED = re.compile(r"\w\W|\W\w")  # A token with this in it would be split, unless it is reserved.


class Alphanumeric(WordTokenizer):
    """Runs of word characters, and with `keeps_signs` the runs between them too.

    `reserved` tokens are cut out first, wherever they stand; the first listed wins. `lowers` applies to the
    whole text before that.
    """

    name = "alphanumeric"

    def __init__(self, keeps_signs: bool, reserved: Sequence[str], lowers: bool) -> None:
        self.keeps_signs, self.reserved, self.lowers = keeps_signs, list(reserved), lowers
        self.joiner = "" if keeps_signs else " "
        self._runs = re.compile(r"\w+|\W+" if keeps_signs else r"\w+")
        self._reserved = re.compile(f"({'|'.join(map(re.escape, reserved))})") if reserved else None
        hides_in_words = any(not token.encode().translate(None, WORD_BYTES) for token in reserved)
        self.plain = b"" if hides_in_words else WORD_BYTES

    def split(self, text: str) -> list[str]:
        text = text.lower() if self.lowers else text
        if self._reserved is None:
            return self._runs.findall(text)
        words: list[str] = []
        for place, part in enumerate(self._reserved.split(text)):
            words += [part] if place % 2 else self._runs.findall(part)
        return words

    def rule(self, lower: bool) -> CutRule:
        signs = bytes(range(128)).translate(None, WORD_BYTES + "".join(self.reserved).encode())
        rule = CutRule(fold=self.lowers)
        if self.keeps_signs:
            rule.between(signs, WORD_BYTES).between(WORD_BYTES, signs)
        else:
            rule.separators(signs)
        return rule.guard(["Σ"]) if self.lowers else rule  # Sigma's lower case depends on its neighbours.

    def _settings(self) -> dict[str, Any]:
        return {"keeps_signs": self.keeps_signs, "reserved": self.reserved, "lowers": self.lowers}

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | self._settings() | {"reserved": digest_json(self.reserved)}

    def export(self) -> dict[str, Any]:
        return {"kind": self.name} | self._settings()


def bucketed(
    split: Callable[[str], Iterable[str]], known: frozenset[str], buckets: list[str], text: str
) -> list[str]:
    """The words of `text`, where an unknown one becomes one of `buckets`, chosen by its MD5."""

    def bucket(word: str) -> str:
        digest = hashlib.md5(word.encode(), usedforsecurity=False).digest()
        return buckets[int.from_bytes(digest) % len(buckets)]

    return [word if word in known else bucket(word) for word in split(text)]


class Bucketed(WordTokenizer):
    """A built-in tokenizer whose words are `bucketed`."""

    kind = "function"

    def __init__(self, inner: WordTokenizer, known: Iterable[str], buckets: Sequence[str]) -> None:
        self._inner, self._known, self._buckets = inner, frozenset(known), list(buckets)
        self.name = inner.name

    def split(self, text: str) -> list[str]:
        return bucketed(self._inner.split, self._known, self._buckets, text)

    def rule(self, lower: bool) -> CutRule | None:
        return self._inner.rule(lower)

    def recipe(self) -> dict[str, Any]:
        return self._inner.recipe() | {"known": digest_json(sorted(self._known)), "buckets": self._buckets}

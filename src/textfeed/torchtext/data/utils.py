"""Tokenizers by name, and small helpers for sorting and shuffling."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import Any

from textfeed._base.extras import require
from textfeed._base.kernels import I64
from textfeed.encoding.tokenizers.words import WordTokenizer, built_in
from textfeed.errors import UsageError, check_choice
from textfeed.planning.permutation import key_for, permutation


class BuiltInTokenizer:
    """One of the core's tokenizers as a function. A whole file goes to the core under its name."""

    def __init__(self, tokenizer: WordTokenizer) -> None:
        self._tokenizer = tokenizer
        self.name = tokenizer.name

    def __call__(self, text: str) -> list[str]:
        return list(self._tokenizer.split(text))


class SpacyPipeline:
    """The tokenizer of an installed pipeline."""

    def __init__(self, name: str) -> None:
        self.tokenizer = require("spacy", 'the tokenizer "spacy"').load(name).tokenizer

    def __call__(self, text: str) -> list[str]:
        return [token.text for token in self.tokenizer(text)]


def get_tokenizer(tokenizer: Any, language: str = "en") -> Any:
    if callable(tokenizer):
        return tokenizer
    name = check_choice("tokenize", tokenizer, (None, "basic_english", "spacy", "moses", "toktok"))
    if name == "moses":
        return require("sacremoses", 'the tokenizer "moses"').MosesTokenizer().tokenize
    if name == "toktok":
        return require("nltk.tokenize.toktok", 'the tokenizer "toktok"').ToktokTokenizer().tokenize
    if name == "basic_english" and language != "en":
        raise UsageError(f"basic_english is for the language 'en', not {language!r}")
    if name == "spacy" and not (language.isalpha() and len(language) <= 3):
        return SpacyPipeline(language)
    found = built_in(f"spacy:{language}" if name == "spacy" else name or "split")
    return found and BuiltInTokenizer(found)


def interleave_keys(a: int, b: int) -> int:
    """A key under which pairs are near if both their numbers are: the bits of `a` and `b` in turn."""
    return int(f"{a:b}", 4) << 1 | int(f"{b:b}", 4)


def ngrams_iterator(token_list: Sequence[str], ngrams: int) -> Iterator[str]:
    for size in range(1, max(ngrams, 1) + 1):
        for start in range(len(token_list) - size + 1):
            yield " ".join(token_list[start : start + size])


def generator_for(random_state: Any) -> Any:
    """From a seed or from `random.getstate()`. Without either, the global generator itself."""
    if random_state is None:
        return random
    if not isinstance(random_state, tuple):
        return random.Random(int(random_state))
    generator = random.Random()
    generator.setstate(random_state)
    return generator


class RandomShuffler:
    """Gives another order each time. Its seed comes from Python's generator, so `random.seed` fixes it."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state: Sequence[int] = (generator_for(random_state).getrandbits(63), 0)

    def order(self, count: int) -> I64:
        seed, used = self.random_state
        self.random_state = seed, used + 1
        return permutation(count, key_for(seed, used))

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return [data[place] for place in self.order(len(data)).tolist()]

"""Tokenizers by name, and small helpers for sorting and shuffling."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

from textfeed._base.extras import require
from textfeed._base.kernels import I64
from textfeed.encoding.tokenizers.words import WordTokenizer, built_in
from textfeed.errors import UsageError, check_choice
from textfeed.planning.permutation import key_for, permutation


class BuiltInTokenizer:
    """One of the core's tokenizers as a function. For whole files, the core is given its `name` instead."""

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
    """A function from a text to a list of tokens.

    Args:
        tokenizer: `"basic_english"`, `"spacy"`, `"moses"`, `"toktok"`, None to split at white space, or a
            function, which is returned as it is.
        language: For `"spacy"`, a language code, which needs no model, or the name of an installed pipeline.
    """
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
    """A sort key for pairs of lengths that keeps similar pairs close, by interleaving their bits."""
    return int(f"{a:b}", 4) << 1 | int(f"{b:b}", 4)


def ngrams_iterator(token_list: Sequence[str], ngrams: int) -> Iterator[str]:
    shifted = [token_list[start:] for start in range(ngrams)]
    longer = (map(" ".join, zip(*shifted[:size], strict=False)) for size in range(2, ngrams + 1))
    return itertools.chain(token_list, *longer)


def generator_for(random_state: Any) -> Any:
    """An RNG from a seed or from `random.getstate()`. For None, the global one."""
    if random_state is None:
        return random
    if not isinstance(random_state, tuple):
        return random.Random(int(random_state))
    generator = random.Random()
    generator.setstate(random_state)
    return generator


class RandomShuffler:
    """Gives a new order on each call. It is seeded from `random`, so `random.seed` fixes the orders."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state: Sequence[int] = (generator_for(random_state).getrandbits(63), 0)

    def order(self, count: int) -> I64:
        seed, used = self.random_state
        self.random_state = seed, used + 1
        return permutation(count, key_for(seed, used))

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return [data[place] for place in self.order(len(data)).tolist()]

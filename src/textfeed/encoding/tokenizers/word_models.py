"""WordPiece and BPE for callers that tokenize one text at a time, and want lists of strings.

A call into `tokenizers` costs more than a dictionary lookup, so `Memo` lets each distinct word cost one.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from textfeed.encoding.tokenizers.engine import Engine

_MOST_WORDS = 1 << 17
_LONGEST_KEPT = 100


class Memo(dict[str, Sequence[str]]):
    """Remembers the tokens of words, in bounded memory. It is pickled empty."""

    def __init__(self, tokens_of: Callable[[str], Sequence[str]]) -> None:
        self._tokens_of = tokens_of

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tokens_of,)

    def __missing__(self, word: str) -> Sequence[str]:
        tokens = self._tokens_of(word)
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = tokens
        return tokens

    def tokens(self, words: Iterable[str]) -> list[str]:
        return list(chain.from_iterable(map(self.__getitem__, words)))


class WordModel:
    """Splits a word into tokens. It numbers the tokens itself, so the caller's ids may be any.

    Args:
        name: What errors call it.
        tokens: The vocabulary.
        model: The other fields of a `tokenizer.json`'s model.
        pre_tokenizer: That field of a `tokenizer.json`.
    """

    def __init__(
        self, name: str, tokens: Iterable[str], model: dict[str, Any], pre_tokenizer: Any = None
    ) -> None:
        self._tokens = list(dict.fromkeys(tokens))
        self._arguments = name, self._tokens, model, pre_tokenizer
        vocab = {token: number for number, token in enumerate(self._tokens)}
        content = {"version": "1.0", "pre_tokenizer": pre_tokenizer, "model": model | {"vocab": vocab}}
        self._tokenizer = Engine(name, json.dumps(content).encode()).tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, word: str) -> list[str]:
        return [self._tokens[each] for each in self._tokenizer.encode(word, add_special_tokens=False).ids]


def wordpiece(name: str, tokens: Iterable[str], unknown: str, longest_word: int) -> WordModel:
    options = {"unk_token": unknown, "continuing_subword_prefix": "##"}
    model = {"type": "WordPiece", "max_input_chars_per_word": longest_word} | options
    return WordModel(name, [*tokens, unknown], model)


def bpe(
    name: str,
    alphabet: Iterable[str],
    merges: Sequence[tuple[str, str]],
    *,
    suffix: str | None = None,
    unknown: str | None = None,
    pre_tokenizer: Any = None,
) -> WordModel:
    """`suffix` marks the last token of a word. `unknown` stands for each character that no token has."""
    letters = [letter + ending for letter in alphabet for ending in ("", suffix or "")]
    merged = (token for left, right in merges for token in (left, right, left + right))
    model = {"type": "BPE", "merges": merges, "end_of_word_suffix": suffix, "unk_token": unknown}
    return WordModel(name, chain(letters, merged, filter(None, [unknown])), model, pre_tokenizer)

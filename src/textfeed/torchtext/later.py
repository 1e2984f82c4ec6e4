"""The vocabulary of torchtext 0.12 and later: `vocab`, `build_vocab_from_iterator` and a callable `Vocab`."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from textfeed.errors import UsageError, check_count, show
from textfeed.torchtext.classic import Vocab as ClassicVocab
from textfeed.torchtext.counts import Counts


class VocabError(UsageError, RuntimeError):
    """torchtext raises a RuntimeError for these, and programs catch it."""


class Vocab:
    """Tokens in id order. An unknown token is an error until `set_default_index` is called."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._itos = list(map(_text, tokens))
        self._stoi = dict(zip(self._itos, range(len(self)), strict=True))
        self._default: int | None = None
        if len(self._stoi) < len(self):
            raise self._repeated(Counter(self._itos).most_common(1)[0][0])

    def set_default_index(self, index: int | None) -> None:
        self._default = None if index is None else operator.index(index)

    def get_default_index(self) -> int | None:
        return self._default

    @property
    def vocab(self) -> Vocab:
        """torchtext wraps an object with the same methods, which programs reach for."""
        return self

    @property
    def itos_(self) -> list[str]:
        return self.get_itos()

    def get_stoi(self) -> dict[str, int]:
        return dict(self._stoi)

    def get_itos(self) -> list[str]:
        return list(self._itos)

    def append_token(self, token: str) -> None:
        self.insert_token(token, len(self))

    def insert_token(self, token: str, index: int) -> None:
        """The default index keeps its number, even if another token now has it."""
        index = self._checked(index, len(self) + 1)
        if _text(token) in self._stoi:
            raise self._repeated(token)
        self._itos.insert(index, token)
        for moved in range(index, len(self)):
            self._stoi[self._itos[moved]] = moved

    def lookup_token(self, index: int) -> str:
        return self._itos[self._checked(index, len(self))]

    def lookup_tokens(self, indices: Any) -> list[str]:
        indices = indices.tolist() if hasattr(indices, "tolist") else list(indices)
        if indices:
            self._checked(min(indices), len(self))
            self._checked(max(indices), len(self))
        return [self._itos[index] for index in indices]

    def lookup_indices(self, tokens: Iterable[str]) -> list[int]:
        if isinstance(tokens, str):
            raise TypeError(f"a list of tokens is wanted here, not the one string {show(tokens)}")
        known = self._stoi
        return [known[token] if token in known else self[token] for token in tokens]

    def forward(self, tokens: Iterable[str]) -> list[int]:
        return self.lookup_indices(tokens)

    def __call__(self, tokens: Iterable[str]) -> list[int]:
        return self.forward(tokens)

    def __getitem__(self, token: str) -> int:
        if (index := self._stoi.get(token)) is not None:
            return index
        if self._default is None or not isinstance(token, str):
            raise VocabError(f"Token {show(_text(token))} not found and default index is not set")
        return self._default

    def __contains__(self, token: object) -> bool:
        return token in self._stoi

    def __iter__(self) -> Iterator[str]:
        return iter(self._itos)

    def __len__(self) -> int:
        return len(self._itos)

    def __repr__(self) -> str:
        return f"Vocab({len(self):,} tokens)"

    def _repeated(self, token: str) -> VocabError:
        index = self._itos.index(token)
        return VocabError(f"Token {show(token)} already exists in the Vocab with index {index}")

    def _checked(self, index: int, stop: int) -> int:
        if not 0 <= (index := operator.index(index)) < stop:
            raise VocabError(f"Specified index {index} is out of bounds for vocab of size {len(self)}")
        return index


def _text(token: object) -> str:
    if not isinstance(token, str):
        raise TypeError(f"tokens are strings, not {show(token)}")
    return token


def vocab(
    ordered_dict: Mapping[str, int],
    min_freq: int = 1,
    specials: Iterable[str] | None = None,
    special_first: bool = True,
) -> Vocab:
    """A vocabulary in the style of torchtext 0.12 and later, with the tokens in the mapping's order.

    Args:
        ordered_dict: How often each token occurs.
        min_freq: Tokens with a lower count are left out.
        specials: Tokens that are always included.
        special_first: Whether the specials get the first ids, or the last.
    """
    specials = _listed(specials)
    tokens = [token for token, count in ordered_dict.items() if count >= min_freq and token not in specials]
    return Vocab(specials + tokens if special_first else tokens + specials)


def _listed(specials: Iterable[str] | None) -> list[str]:
    if isinstance(specials, str):
        raise UsageError(f"specials= is a list of tokens, not the one string {show(specials)}")
    return list(specials or ())


def build_vocab_from_iterator(
    iterator: Iterable[Iterable[str]],
    min_freq: Any = ...,
    specials: Any = ...,
    special_first: Any = ...,
    max_tokens: Any = ...,
) -> Any:
    """Count lists of tokens, and build a vocabulary from the most frequent down.

    With any option this is the function of torchtext 0.12 and later. Without one the call is ambiguous,
    since 0.6 adds `<unk>` and `<pad>`. The result then becomes the kind whose attribute is used first.

    Args:
        iterator: Gives a list of tokens for each text.
        min_freq: Tokens with a lower count are left out. The default is 1.
        specials: Tokens that are always included. By default there are none.
        special_first: Whether the specials get the first ids, as by default, or the last.
        max_tokens: The largest size, counting the specials. By default there is no limit.

    Example:
        ```python
        from textfeed.torchtext.vocab import build_vocab_from_iterator

        words = build_vocab_from_iterator([["a", "good", "film"], ["a", "bore"]], specials=["<unk>"])
        words.set_default_index(words["<unk>"])
        assert words(["a", "masterpiece"]) == [1, 0]
        ```
    """
    counts: Counter[str] = Counter()
    for tokens in iterator:
        counts.update(tokens)
    options = {
        "min_freq": min_freq,
        "specials": specials,
        "special_first": special_first,
        "max_tokens": max_tokens,
    }
    given = {name: value for name, value in options.items() if value is not ...}
    return _ranked(counts, **given) if given else UndecidedVocab(counts)


def _ranked(
    counts: Counter[str],
    min_freq: int = 1,
    specials: Iterable[str] | None = None,
    special_first: bool = True,
    max_tokens: int | None = None,
) -> Vocab:
    specials = _listed(specials)
    if max_tokens is not None:
        # As in torchtext, a special token that is also in the data uses up one of the remaining places.
        max_tokens = check_count("max_tokens", max_tokens, least=len(specials) + 1) - len(specials)
    ranked = Counts(counts).ranked([], 1, max_tokens)
    return vocab({token: counts[token] for token in ranked}, min_freq, specials, special_first)


class UndecidedVocab:
    """What `build_vocab_from_iterator(iterator)` returns, since torchtext gave that call two meanings.

    In 0.6 the ids begin with `<unk>` and `<pad>`, and from 0.12 on they do not. The first attribute that
    only one kind of vocabulary has decides the kind. Until then, using what both have is an error.
    """

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._chosen: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._chosen is None and name != "lookup_indices":  # 0.8 has that one too.
            candidate = _ranked(self._counts) if hasattr(Vocab, name) else ClassicVocab(self._counts)
            getattr(candidate, name)  # A name that neither has raises here, and decides nothing.
            self._chosen = candidate
        return getattr(self._settled(), name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            hasattr(self, name)  # Decides the kind, if `name` can.
            setattr(self._settled(), name, value)

    def _settled(self) -> Any:
        if self._chosen is None:
            raise UsageError(
                "build_vocab_from_iterator without options gives other ids in torchtext 0.6 than in 0.12 and "
                "later. For the later ids, add min_freq=1 to the call. For those of 0.6, which begin with "
                "<unk> and <pad>, read the vocabulary's .stoi or .itos first"
            )
        return self._chosen

    def __call__(self, tokens: Iterable[str]) -> Any:
        return self.forward(tokens)

    def __getitem__(self, token: str) -> Any:
        return self._settled()[token]

    def __contains__(self, token: object) -> bool:
        return token in self._settled()

    def __len__(self) -> int:
        return len(self._settled())

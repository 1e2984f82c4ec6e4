"""The `Vocab` of torchtext 0.6, and the lookup of many words in it at once. Users import it from `vocab`."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from textfeed import encoding
from textfeed._base.extras import require
from textfeed.errors import DataError, UsageError
from textfeed.torchtext.columns import Words
from textfeed.torchtext.counts import Counts
from textfeed.torchtext.vectors import vectors_for

_PUBLIC_MODULE = "textfeed.torchtext.vocab"  # Pickles name the classes by this path.
NO_ID = -(1 << 63)  # Marks a word that is missing from a vocabulary without an unknown token.


class UnknownTokenError(DataError, KeyError):
    def __str__(self) -> str:
        return f"{self.args[0]!r} is not in the vocabulary, which has no unknown token"


class _Stoi(defaultdict[Any, int]):
    """Looking up an unknown token does not add it."""

    __module__ = _PUBLIC_MODULE

    def __missing__(self, token: Any) -> int:
        if self.default_factory is None:
            raise UnknownTokenError(token)
        return self.default_factory()


class Vocab:
    """The tokens of a field and their ids, as in torchtext 0.6.

    `itos`, `stoi` and `freqs` are built on first use. Edits to them take effect from the next epoch.

    Args:
        counter: How often each token occurs.
        max_size: The most tokens to keep, not counting the specials.
        min_freq: Tokens with a lower count are left out.
        specials: Tokens that are always included.
        vectors: Word vectors to load, as for `load_vectors`.
        unk_init: As for `load_vectors`.
        vectors_cache: The `cache` of `load_vectors`.
        specials_first: Whether the specials get the first ids, or the last.

    Attributes:
        itos: The tokens in id order.
        stoi: The id of each token. An unknown token gets that of `<unk>`.
        freqs: The counts, also of the tokens that were left out.

    Example:
        ```python
        from textfeed.torchtext.vocab import Vocab

        words = Vocab({"good": 3, "dull": 1}, min_freq=2)
        assert words.itos == ["<unk>", "<pad>", "good"]
        ```
    """

    __module__ = _PUBLIC_MODULE
    UNK = "<unk>"

    def __init__(
        self,
        counter: Mapping[Any, float] | Counts,
        max_size: float | None = None,
        min_freq: int = 1,
        specials: Iterable[Any] = ("<unk>", "<pad>"),
        vectors: Any = None,
        unk_init: Callable[[Any], Any] | None = None,
        vectors_cache: Any = None,
        specials_first: bool = True,
    ) -> None:
        self._counts = counter if isinstance(counter, Counts) else Counts(counter)
        specials = list(dict.fromkeys(specials))
        if isinstance(max_size, float):  # Such as 5e4.
            if not (max_size.is_integer() or max_size == math.inf):
                raise UsageError(f"max_size is a whole number, not {max_size!r}")
            max_size = int(max_size) if max_size.is_integer() else None
        self._tokens = self._counts.ranked(specials, min_freq, max_size)
        if not specials_first:
            self._tokens = list(self._tokens)[len(specials) :] + specials
        first_special = 0 if specials_first else len(self._tokens) - len(specials)
        self._special_ids = {token: first_special + place for place, token in enumerate(specials)}
        self.unk_index = self._special_ids.get(self.UNK)
        self.vectors: Any = None
        if vectors is not None:
            self.load_vectors(vectors, unk_init=unk_init, cache=vectors_cache)

    def use_as_unknown(self, special: Any) -> None:
        """Give unknown tokens the id of `special`, if it is one of the specials."""
        self.unk_index = self._special_ids.get(special, self.unk_index)
        if "stoi" in vars(self) and self.unk_index is not None:
            self.stoi.default_factory = partial(int, self.unk_index)

    @cached_property
    def itos(self) -> list[Any]:
        return list(self._tokens)

    @cached_property
    def stoi(self) -> defaultdict[Any, int]:
        default = None if self.unk_index is None else partial(int, self.unk_index)
        return _Stoi(default, zip(self._tokens, range(len(self._tokens)), strict=True))

    @cached_property
    def freqs(self) -> Any:
        return self._counts.counter()

    def __len__(self) -> int:
        return len(vars(self).get("itos", self._tokens))

    def __getitem__(self, token: Any) -> int:
        return self.stoi[token]

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Any:
        return iter(self.itos)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocab):
            return NotImplemented
        if (self.itos, self.stoi, self.freqs) != (other.itos, other.stoi, other.freqs):
            return False
        if self.vectors is None or other.vectors is None:
            return self.vectors is other.vectors
        return bool(self.vectors.equal(other.vectors))

    def lookup_indices(self, tokens: Iterable[Any]) -> list[int]:
        return [self[token] for token in tokens]

    def extend(self, v: Any, sort: bool = False) -> None:
        """Append the tokens of another vocabulary that this one lacks.

        Args:
            v: The other vocabulary.
            sort: Whether to append them in sorted order instead of `v`'s.
        """
        for token in sorted(v.itos) if sort else v.itos:
            if token not in self.stoi:
                self.stoi[token] = len(self.itos)
                self.itos.append(token)

    def load_vectors(
        self,
        vectors: Any,
        unk_init: Callable[[Any], Any] | None = None,
        cache: Any = None,
        max_vectors: int | None = None,
    ) -> None:
        """Set `vectors` to a tensor with one row for each token.

        Args:
            vectors: A `Vectors`, an alias such as `"glove.6B.100d"`, or a list of them to concatenate.
            unk_init: For an alias, fills the tensor of a token that has no vector. The default is zeros.
            cache: For an alias, the folder that holds or receives its file.
            max_vectors: For an alias, read only this many vectors.
        """
        self.vectors = vectors_for(self.itos, vectors, unk_init, cache, max_vectors)

    def set_vectors(
        self, stoi: Mapping[Any, int], vectors: Any, dim: int, unk_init: Callable[[Any], Any] | None = None
    ) -> None:
        """Set `vectors` from vectors that are already in memory.

        Args:
            stoi: For each token, its index in `vectors`.
            vectors: Anything that gives a vector for such an index.
            dim: The length of a vector.
            unk_init: Fills the tensor of a token that `stoi` lacks. The default is zeros.
        """
        torch = require("torch", "Vocab.set_vectors")
        self.vectors = torch.zeros(len(self), dim)
        for place, token in enumerate(self.itos):
            if (row := stoi.get(token)) is not None:
                self.vectors[place] = torch.as_tensor(vectors[row])
            elif unk_init is not None:
                self.vectors[place] = unk_init(self.vectors[place])


def ids_of(words: Words, vocabulary: Any, dtype: DTypeLike) -> NDArray[Any]:
    """What `vocabulary.stoi` gives for each word, or `NO_ID`. An edited `stoi` may hold -100 or a float."""
    if words.strings is not None and (tokens := _unedited_tokens(vocabulary, len(words))) is not None:
        ids = tokens.find(words.strings).astype(dtype)
        ids[ids < 0] = _unknown_id(vocabulary)
        return ids
    stoi = vocabulary.stoi
    if type(stoi) in (dict, _Stoi):
        found = map(stoi.get, words.objects, itertools.repeat(_unknown_id(vocabulary)))
    else:
        found = map(partial(_id_in, stoi), words.objects)
    return np.fromiter(found, dtype, len(words))


def _unedited_tokens(vocabulary: Any, words: int) -> encoding.Vocab | None:
    """The core's vocabulary for a bulk lookup, or None if `stoi` may have been edited.

    Checking `stoi` costs about a tenth of a lookup for each token, so it is not worth it for a few `words`.
    """
    if type(vocabulary) is not Vocab or not isinstance(tokens := vocabulary._tokens, encoding.Vocab):
        return None
    if "stoi" not in vars(vocabulary):
        return tokens
    stoi = vocabulary.stoi
    if type(stoi) is not _Stoi or 10 * words < len(tokens):
        return None
    return tokens if list(stoi) == tokens.tokens and list(stoi.values()) == [*range(len(tokens))] else None


def _unknown_id(vocabulary: Any) -> Any:
    if type(vocabulary) is Vocab and "stoi" not in vars(vocabulary):
        return NO_ID if vocabulary.unk_index is None else vocabulary.unk_index
    factory = getattr(vocabulary.stoi, "default_factory", None)
    return factory() if factory else NO_ID


def _id_in(stoi: Any, word: Any) -> Any:
    try:
        return stoi[word]
    except KeyError:
        return NO_ID

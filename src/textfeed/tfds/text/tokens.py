"""`Tokenizer` and `TokenTextEncoder`, which split text into whole words."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

from textfeed._base.identity.digests import FilePath
from textfeed.encoding import Text, Vocab
from textfeed.encoding.tokenizers.alphanumeric import MIXED, Alphanumeric, Bucketed, bucketed
from textfeed.errors import DataError, UsageError, check_count, show
from textfeed.tfds.text.encoder import TextEncoder, as_text, distinct_tokens, without_padding
from textfeed.tfds.text.files import read_lines, write_lines


class Tokenizer:
    """Splits text into runs of word characters (letters, digits and `_`) and runs of other characters.

    Args:
        alphanum_only: Keep only the runs of word characters.
        reserved_tokens: Strings that are never split, such as `"<EOS>"`.
    """

    def __init__(self, alphanum_only: bool = True, reserved_tokens: Iterable[str] | None = None) -> None:
        reserved = distinct_tokens("reserved_tokens", reserved_tokens)
        self._core = Alphanumeric(not alphanum_only, reserved, lowers=False)

    @property
    def alphanum_only(self) -> bool:
        return not self._core.keeps_signs

    @property
    def reserved_tokens(self) -> set[str]:
        return set(self._core.reserved)

    def tokenize(self, s: str | bytes) -> list[str]:
        """Split a text into tokens.

        Args:
            s: The text: a string, UTF-8, or a tensor of one string.
        """
        return self._core.split(as_text(s))

    def join(self, tokens: Iterable[str]) -> str:
        return self._core.joiner.join(tokens)

    def save_to_file(self, filename_prefix: FilePath) -> None:
        settings = {"alphanum_only": self.alphanum_only, "reserved_tokens": self._core.reserved}
        write_lines(f"{os.fspath(filename_prefix)}.tokenizer", "Tokenizer", settings, [])

    @classmethod
    def load_from_file(cls, filename_prefix: FilePath) -> Self:
        path = f"{os.fspath(filename_prefix)}.tokenizer"
        return cls(**read_lines(path, "Tokenizer", {"alphanum_only", "reserved_tokens"})[0])


class TokenTextEncoder(TextEncoder):
    """Maps text to ids with a fixed vocabulary. 0 is padding, tokens count from 1, and unknown ids follow.

    Args:
        vocab_list: The tokens, in id order.
        oov_buckets: How many ids unknown tokens are hashed into. With 0, an unknown token is an error.
        oov_token: What `decode` writes for an unknown token.
        lowercase: Lower-case the vocabulary and the text.
        tokenizer: An object with `tokenize(text)`. By default, a `Tokenizer` that does not split those
            tokens of the vocabulary that mix word characters with others.
        strip_vocab: Remove white space around the vocabulary's tokens.
        decode_token_separator: What `decode` puts between tokens.

    Example:
        ```python
        encoder = textfeed.tfds.features.text.TokenTextEncoder(["hello", "world"])
        assert encoder.encode("hello, new world") == [1, 3, 2]
        ```
    """

    def __init__(
        self,
        vocab_list: Iterable[str | bytes],
        oov_buckets: int = 1,
        oov_token: str = "UNK",
        lowercase: bool = False,
        tokenizer: Any = None,
        strip_vocab: bool = True,
        decode_token_separator: str = " ",
    ) -> None:
        tokens = [as_text(token).strip() if strip_vocab else as_text(token) for token in vocab_list]
        self._tokens = [token.lower() for token in tokens] if lowercase else tokens
        self._oov_buckets = check_count("oov_buckets", oov_buckets, least=0)
        self.oov_token, self.lowercase = as_text(oov_token), lowercase
        self._separator, self._was_given_tokenizer = decode_token_separator, tokenizer is not None
        self.tokenizer = tokenizer or Tokenizer(
            reserved_tokens=dict.fromkeys(filter(MIXED.search, self._tokens))
        )

    @property
    def tokens(self) -> list[str]:
        return list(self._tokens)

    @property
    def vocab_size(self) -> int:
        return 1 + len(self._tokens) + self._oov_buckets

    def _feature(self) -> Text:
        is_own = type(self.tokenizer) is Tokenizer
        # A `Vocab` needs a distinct token for each id, so padding, buckets and duplicates get placeholders.
        # As in TFDS, a duplicated token is encoded as its last id.
        indices = {token: index for index, token in enumerate(self._tokens)}
        taken = {*indices, *(self.tokenizer.reserved_tokens if is_own else ())}

        def unused(name: str) -> str:
            while name in taken:
                name = f"<{name}>"
            taken.add(name)
            return name

        pad = unused("<pad>")
        names = [
            each if indices[each] == at else unused(f"<{each} {at}>") for at, each in enumerate(self._tokens)
        ]
        buckets = [unused(f"<unk{number or ''}>") for number in range(self._oov_buckets)]
        if is_own:
            core = self.tokenizer._core
            splitter: Any = Alphanumeric(core.keeps_signs, core.reserved, self.lowercase)
            splitter = Bucketed(splitter, indices, buckets) if len(buckets) > 1 else splitter
        else:
            splitter = _Lowering(self.tokenizer, self.lowercase)
            splitter = partial(bucketed, splitter, frozenset(indices), buckets) if buckets else splitter
        return Text(splitter, vocab=Vocab([pad, *names, *buckets], pad=pad, unk=next(iter(buckets), None)))

    def encode(self, s: str | bytes) -> list[int]:
        """The ids of a text.

        Args:
            s: The text: a string, UTF-8, or a tensor of one string.
        """
        try:
            return self.feature.encode(as_text(s))
        except KeyError as error:
            raise DataError(f"{error} is not in the vocabulary, and oov_buckets is 0") from None

    def decode(self, ids: Iterable[int]) -> str:
        """Turn ids back into text.

        Args:
            ids: The ids. Padding is allowed only at the end, and is dropped.
        """
        listed = without_padding(ids)
        known = len(self._tokens)
        return self._separator.join(
            self._tokens[each - 1] if each <= known else self.oov_token for each in listed
        )

    def save_to_file(self, filename_prefix: FilePath) -> None:
        """Write the vocabulary and settings in TFDS's format.

        Args:
            filename_prefix: The path, without the ending `.tokens`.
        """
        path = f"{os.fspath(filename_prefix)}.tokens"
        settings = {
            "lowercase": self.lowercase,
            "oov_buckets": self._oov_buckets,
            "oov_token": self.oov_token,
        }
        if unfit := [token for token in self._tokens if "\n" in token or token != token.strip()]:
            raise UsageError(f"{show(unfit[0])} would come back from a file without its spaces or line ends")
        if self._was_given_tokenizer:
            self.tokenizer.save_to_file(path)
            settings["has_tokenizer"] = True
        write_lines(path, "TokenTextEncoder", settings, self._tokens)

    @classmethod
    def load_from_file(cls, filename_prefix: FilePath) -> Self:
        """Read an encoder that `save_to_file` wrote, here or in TFDS.

        Args:
            filename_prefix: The path, without the ending `.tokens`.
        """
        path = f"{os.fspath(filename_prefix)}.tokens"
        settings, tokens = read_lines(
            path, "TokenTextEncoder", {"lowercase", "oov_buckets", "oov_token", "has_tokenizer"}
        )
        tokenizer = Tokenizer.load_from_file(path) if settings.pop("has_tokenizer", False) else None
        return cls(tokens, tokenizer=tokenizer, **settings)


class _Lowering:
    def __init__(self, tokenizer: Any, lowers: bool) -> None:
        self._tokenizer, self._lowers = tokenizer, lowers

    def __call__(self, text: str) -> Any:
        return self._tokenizer.tokenize(text.lower() if self._lowers else text)

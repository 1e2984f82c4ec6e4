"""`SubwordTextEncoder` and `ByteTextEncoder`, which encode any text and give it back."""

from __future__ import annotations

import contextlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Self

from textfeed._base.identity.digests import FilePath
from textfeed.encoding import Text, Vocab
from textfeed.encoding.tokenizers.alphanumeric import MIXED
from textfeed.encoding.tokenizers.subwords import ByteFallback, Bytes, Subwords
from textfeed.errors import DataError, UsageError, check_count, show
from textfeed.tfds.text.encoder import TextEncoder, as_string, as_text, distinct_tokens, without_padding
from textfeed.tfds.text.files import read_lines, write_lines

# A learned subword that has a line end holds no word character, except for the `_` that stands for a space.
_QUOTED = re.compile(r"'(.*|\W+_?)'")
_MOST_LINES_OF_SUBWORD = 32
_LINE_END = re.compile("[\r\n]")


class _Reversible(TextEncoder):
    _core: ByteFallback

    @property
    def vocab_size(self) -> int:
        return self._core.first_byte + 256

    def _feature(self) -> Text:
        names = self._core.names
        return Text(self._core, vocab=Vocab(names, pad=names[0], unk=None), unk=None)

    def encode(self, s: str | bytes) -> list[int]:
        """The ids of a text.

        Args:
            s: The text: a string, UTF-8, or a tensor of one string.
        """
        if isinstance(self._core, Bytes) and not self._core.entries:  # Then the bytes need not be text.
            string = as_string(s)
            return self._core.ids_of_bytes(string.encode() if isinstance(string, str) else string)
        return self._core.ids(as_text(s))

    def decode(self, ids: Iterable[int]) -> str:
        """Turn ids back into text. Bytes that are not UTF-8 become the replacement character.

        Args:
            ids: A list, array or tensor of ids. Padding is allowed only at the end, and is dropped.
        """
        if isinstance(ids, list):  # As `encode` gives it. Checking each id first would take most of the time.
            with contextlib.suppress(KeyError, TypeError):
                return self._core.text(ids)
        listed = without_padding(ids)
        if (largest := max(listed, default=0)) >= self.vocab_size:
            raise UsageError(f"{largest} is no id of this encoder, whose vocab_size is {self.vocab_size}")
        return self._core.text(listed)


class ByteTextEncoder(_Reversible):
    """Gives each byte an id. 0 is padding, the additional tokens count from 1, and the bytes follow.

    Args:
        additional_tokens: Strings that get one id each, such as `"<EOS>"`.

    Example:
        ```python
        encoder = textfeed.tfds.deprecated.text.ByteTextEncoder(["<EOS>"])
        assert encoder.encode("Hi<EOS>") == [74, 107, 1]
        ```
    """

    def __init__(self, additional_tokens: Iterable[str | bytes] | None = None) -> None:
        self._core = Bytes(distinct_tokens("additional_tokens", additional_tokens))

    @property
    def additional_tokens(self) -> list[str]:
        return list(self._core.entries)

    def save_to_file(self, filename_prefix: FilePath) -> None:
        """Write the additional tokens in TFDS's format.

        Args:
            filename_prefix: The path, without the ending `.bytes`.
        """
        if unfit := list(filter(_LINE_END.search, self._core.entries)):
            raise UsageError(f"{show(unfit[0])} would come back from a file without its line ends")
        write_lines(f"{os.fspath(filename_prefix)}.bytes", "ByteTextEncoder", {}, self._core.entries)

    @classmethod
    def load_from_file(cls, filename_prefix: FilePath) -> Self:
        """Read an encoder that `save_to_file` wrote, here or in TFDS.

        Args:
            filename_prefix: The path, without the ending `.bytes`.
        """
        return cls(read_lines(f"{os.fspath(filename_prefix)}.bytes", "ByteTextEncoder", set())[1])


class SubwordTextEncoder(_Reversible):
    """Splits words into the longest subwords of a vocabulary, and into bytes where none fits.

    0 is padding, the subwords count from 1, and the bytes follow.

    Args:
        vocab_list: The subwords, in id order. One that ends in `_` includes the space after it. One that
            mixes word characters with others, such as `"<EOS>"`, is never split.

    Example:
        ```python
        encoder = textfeed.tfds.deprecated.text.SubwordTextEncoder(["green_", "tea"])
        assert encoder.encode("green teas") == [1, 2, 3 + ord("s")]
        assert encoder.decode([1, 2]) == "green tea"
        ```
    """

    def __init__(self, vocab_list: Iterable[str | bytes]) -> None:
        self._core = Subwords(list(filter(None, map(as_text, vocab_list))))

    @property
    def subwords(self) -> list[str]:
        return list(self._core.entries)

    @classmethod
    def build_from_corpus(
        cls,
        corpus_generator: Iterable[str | bytes],
        target_vocab_size: int,
        max_subword_length: int = 20,
        max_corpus_chars: int | None = None,
        reserved_tokens: Iterable[str | bytes] | None = None,
    ) -> Self:
        """Learn the subwords that TFDS learns from the same texts.

        Args:
            corpus_generator: The texts: strings, UTF-8, or tensors of one string. They are read once.
            target_vocab_size: The number of ids to aim for, at least 258. The result is seldom exact, and
                is smaller for a small corpus.
            max_subword_length: The most characters in a subword.
            max_corpus_chars: Read only this many characters.
            reserved_tokens: Strings that get the first ids and are never split. Each must mix word characters
                with others, as `"<EOS>"` does, and must not end in `_`.

        Example:
            ```python
            texts = textfeed.read("examples/data/train.jsonl")["text"]
            encoder = textfeed.tfds.deprecated.text.SubwordTextEncoder.build_from_corpus(texts, 500)
            assert encoder.decode(encoder.encode("Any text, даже этот.")) == "Any text, даже этот."
            ```
        """
        from textfeed.tokenizer_training.subwords import OTHER_IDS, learn_subwords

        size = check_count("target_vocab_size", target_vocab_size, least=OTHER_IDS + 1)
        max_length = check_count("max_subword_length", max_subword_length, least=1)
        reserved = distinct_tokens("reserved_tokens", reserved_tokens)
        if unfit := [token for token in reserved if token.endswith("_") or not MIXED.search(token)]:
            raise UsageError(
                "a reserved token mixes word characters with others, as '<EOS>' does, and does not end in _, "
                f"unlike {show(unfit[0])}"
            )
        texts: Iterable[str] = map(as_text, corpus_generator)
        if max_corpus_chars:
            texts = _first_characters(texts, check_count("max_corpus_chars", max_corpus_chars, least=1))
        return cls(learn_subwords(texts, size, max_length, reserved))

    def save_to_file(self, filename_prefix: FilePath) -> None:
        """Write the subwords in TFDS's format.

        Args:
            filename_prefix: The path, without the ending `.subwords`.
        """
        subwords = self._core.entries
        lines = [f"'{subword}'" for subword in subwords]
        # The format escapes nothing, so quotes beside a line end can be ambiguous. TFDS ignores settings.
        settings = {} if _unquoted("\n".join(lines).split("\n")) == subwords else {"subwords": subwords}
        write_lines(f"{os.fspath(filename_prefix)}.subwords", "SubwordTextEncoder", settings, lines)

    @classmethod
    def load_from_file(cls, filename_prefix: FilePath) -> Self:
        """Read an encoder that `save_to_file` wrote, here or in TFDS.

        Args:
            filename_prefix: The path, without the ending `.subwords`.
        """
        path = f"{os.fspath(filename_prefix)}.subwords"
        settings, lines = read_lines(path, "SubwordTextEncoder", {"subwords"})
        subwords = settings.get("subwords") or _unquoted(lines)
        if not isinstance(subwords, list) or not all(isinstance(each, str) for each in subwords):
            number = next((at for at, line in enumerate(lines, 3) if line and not _QUOTED.fullmatch(line)), 2)
            raise DataError(f"{path}, line {number}: a subword stands in single quotes")
        if broken := list(filter(_LINE_END.search, subwords)):
            warnings.warn(
                f"{path} has subwords with line ends, such as {show(broken[0])}. This encoder gives the ids "
                "of the one that was saved, which TFDS's own load_from_file would not",
                stacklevel=2,
            )
        return cls(subwords)


def _first_characters(texts: Iterable[str], count: int) -> Iterator[str]:
    for text in texts:
        yield text[:count]
        if (count := count - len(text)) <= 0:
            return


def _unquoted(lines: list[str]) -> list[str] | None:
    """The subwords, each in as few lines as lets the rest be read. None if the quotes do not add up."""
    readable = {len(lines): ("", 0)}  # For a line from which the rest can be read: its subword and its end.
    for start in reversed(range(len(lines))):
        for end in range(start + 1, start + 1 + _MOST_LINES_OF_SUBWORD):
            if end in readable and (found := _QUOTED.fullmatch("\n".join(lines[start:end]) or "''")):
                readable[start] = found[1], end
                break
    if (start := 0) not in readable:
        return None
    subwords = []
    while start < len(lines):
        subword, start = readable[start]
        subwords.append(subword)
    return subwords

"""Tokens and their ids."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.files import Place, StorageOptions, place_of, write_whole
from textfeed._base.identity.digests import FilePath
from textfeed._base.kernels import I32, I64
from textfeed._base.overwriting import read_input
from textfeed._base.ragged import Ragged, to_arrow, to_numpy
from textfeed.encoding.strings.bulk import Tally, digest_of, most_frequent_first
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.errors import DataError, MissingFileError, UsageError

FORMAT = "textfeed vocabulary"
FORMAT_VERSION = 1
PAD, UNK = "<pad>", "<unk>"
# A learned vocabulary keeps the table of counts as its index, unless that has more other words than this.
_MOST_UNUSED_WORDS = 1 << 20


class Vocab:
    """Tokens and their ids: `vocab["the"]` is an id, and `vocab.tokens[id]` a token.

    An unknown token gets the id of `unk`, or raises `KeyError` if there is none.

    Args:
        tokens: The tokens in id order, or a mapping from token to id, with the ids counting from 0.
        pad: The token that pads a batch's rows. The vocabulary has none if it is not among `tokens`.
        unk: The token that stands for unknown ones. The vocabulary has none if it is not among `tokens`.

    Example:
        ```python
        vocab = textfeed.Vocab(["<pad>", "<unk>", "green", "tea"])
        assert (vocab["tea"], vocab["milk"], vocab.tokens[2], len(vocab)) == (3, 1, "green", 4)
        ```
    """

    def __init__(
        self, tokens: Iterable[str] | Mapping[str, int], *, pad: str | None = PAD, unk: str | None = UNK
    ) -> None:
        listed = _in_id_order(tokens)
        self._assign(Ragged.of_strings(listed), None, pad, unk)
        if len(self._ids) < len(listed):
            repeated = next(token for place, token in enumerate(listed) if self[token] != place)
            raise UsageError(f"the vocabulary has {repeated!r} twice")
        self.pad, self.unk = (token if token in self else None for token in (pad, unk))

    def _assign(self, strings: Ragged, counts: I64 | None, pad: str | None, unk: str | None) -> None:
        self._strings = strings
        self.counts = counts  # How often each token occurred, if the vocabulary was learned.
        self.pad = pad
        self.unk = unk

    @classmethod
    def of_strings(cls, strings: Ragged, counts: I64 | None, pad: str | None, unk: str | None) -> Vocab:
        vocab = cls.__new__(cls)
        vocab._assign(strings, counts, pad, unk)
        return vocab

    @classmethod
    def learn(
        cls,
        tally: Tally,
        specials: Sequence[str],
        pad: str | None,
        unk: str | None,
        min_freq: int,
        max_size: int | None,
    ) -> Vocab:
        """The specials, then the other tokens from the most frequent down, with ties in code point order."""
        tally.add(leading := Ragged.of_strings(specials), np.empty(0, np.int32))
        table, counts = tally.table, tally.counts
        first = table.find(leading)
        wanted = counts >= min_freq
        wanted[first] = False
        ranked = most_frequent_first(table.strings, counts, np.flatnonzero(wanted), max_size)
        numbers = np.concatenate([first, ranked])
        vocab = cls.of_strings(table.strings.take(numbers), counts[numbers], pad, unk)
        if len(table) - len(numbers) <= _MOST_UNUSED_WORDS:
            ids = np.full(len(table) + 1, -1, np.int32)
            ids[numbers] = np.arange(len(numbers))
            vocab._index = tally, ids
        return vocab

    def with_roles(self, pad: str | None, unk: str | None) -> Vocab:
        if (pad, unk) == (self.pad, self.unk):
            return self
        return Vocab.of_strings(self._strings, self.counts, pad, unk)

    @cached_property
    def _index(self) -> tuple[StringTable | Tally, I32]:
        """A hash table, and the id of each of its strings. A last entry of -1 maps "not found" to itself."""
        table = StringTable(expected=len(self))
        numbers = table.add(self._strings)
        ids = np.full(len(table) + 1, -1, np.int32)
        ids[numbers[::-1]] = np.arange(len(numbers))[::-1]
        return table, ids

    @cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(reversed(self.tokens), range(len(self) - 1, -1, -1), strict=True))

    @cached_property
    def tokens(self) -> list[str]:
        """The tokens in id order."""
        return self._strings.decode()

    @property
    def strings(self) -> Ragged:
        """The tokens, without a Python object for each."""
        return self._strings

    @cached_property
    def digest(self) -> str:
        return digest_of(self._strings)

    def find(self, tokens: Ragged) -> I32:
        """The id of each token, or -1."""
        table, ids = self._index
        return ids.take(table.find(tokens))

    def id_of(self, token: str | None) -> int | None:
        """The id of a special token, or None. It tries the first tokens before it builds the index."""
        if token is None:
            return None
        first = self._strings.slice(0, min(len(self), 16)).decode()
        found = first.index(token) if token in first else int(self.find(Ragged.of_strings([token]))[0])
        return found if found >= 0 else None

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """The id of each token.

        Args:
            tokens: The tokens. To split a text into tokens too, use `Text.encode`.

        Example:
            ```python
            assert textfeed.Vocab(["<unk>", "tea"]).encode(["tea", "milk"]) == [1, 0]
            ```
        """
        return [self[token] for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The token of each id.

        Args:
            ids: A list, or an array or tensor of one dimension.

        Raises:
            UsageError: If an id is outside the vocabulary.

        Example:
            ```python
            assert textfeed.Vocab(["<unk>", "tea"]).decode([1, 0]) == ["tea", "<unk>"]
            ```
        """
        return [self.tokens[each] for each in checked_ids(ids, len(self))]

    def __getitem__(self, token: str) -> int:
        if not isinstance(token, str):
            raise TypeError(
                f"a vocabulary is indexed by token; for the token of an id, use .tokens[{token!r}]"
            )
        return self._ids[token if self.unk is None or token in self._ids else self.unk]

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __len__(self) -> int:
        return len(self._strings)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocab):
            return NotImplemented
        return (self.digest, self.pad, self.unk) == (other.digest, other.pad, other.unk)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Vocab({len(self):,} tokens)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocab.of_strings, (self._strings, self.counts, self.pad, self.unk)

    def save(self, path: FilePath, *, storage_options: StorageOptions = None) -> None:
        """Write a JSON file that `Vocab.load` and `Text(vocab=)` read.

        Args:
            path: A path or URL. A file that is there is replaced.
            storage_options: Options for the URL's file system, such as credentials.

        Example:
            ```python
            train = textfeed.read("examples/data/train.jsonl").encode(text=textfeed.Text())
            train.features["text"].vocab.save("vocab.json")
            ```
        """
        counts = None if self.counts is None else self.counts.tolist()
        content = {"format": FORMAT, "version": FORMAT_VERSION, "pad": self.pad, "unk": self.unk}
        content |= {"tokens": self.tokens, "counts": counts}
        write_whole(place_of(path, storage_options), json.dumps(content, ensure_ascii=False).encode())

    @classmethod
    def load(cls, path: FilePath, *, storage_options: StorageOptions = None) -> Vocab:
        """Read a vocabulary from a file.

        Args:
            path: The path or URL of a file that `save` wrote, of a `.json` file with a list of tokens or a
                mapping from token to id, or of a text file with one token on each line.
            storage_options: Options for the URL's file system, such as credentials.

        Example:
            ```python
            textfeed.Vocab(["<pad>", "<unk>", "tea"]).save("vocab.json")
            assert textfeed.Vocab.load("vocab.json")["tea"] == 2
            ```
        """
        text = read_text(place := place_of(path, storage_options))
        try:
            if not (text.startswith('{"format"') or place.suffix == ".json"):
                return cls(lines_of(text))
            content = json.loads(text)
            if not isinstance(content, dict) or content.get("format") != FORMAT:
                return cls(content)
            if content["version"] > FORMAT_VERSION:
                raise ValueError("a later textfeed wrote it; upgrade textfeed")
            vocab = cls(content["tokens"], pad=content["pad"], unk=content["unk"])
            vocab.counts = None if content["counts"] is None else np.array(content["counts"], np.int64)
            if vocab.counts is not None and vocab.counts.shape != (len(vocab),):
                raise ValueError("it needs one count for each token")
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise DataError(f"{place} cannot be read as a vocabulary: {error}") from None
        return vocab

    def to_table(self) -> pa.Table:
        columns = {"token": self._strings.as_strings()}
        if self.counts is not None:
            columns["count"] = to_arrow(self.counts)
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    @classmethod
    def from_table(cls, table: pa.Table, pad: str | None, unk: str | None) -> Vocab:
        counts = to_numpy(table["count"].chunk(0)) if "count" in table.column_names else None
        return cls.of_strings(Ragged.of_strings(table["token"].chunk(0)), counts, pad, unk)


def checked_ids(ids: Any, size: int) -> list[int]:
    listed = list(map(operator.index, ids.tolist() if hasattr(ids, "tolist") else ids))
    for each in listed:
        if not 0 <= each < size:
            raise UsageError(f"{each} is no id of this vocabulary of {size:,} tokens")
    return listed


def read_text(path: Place) -> str:
    try:
        return read_input(path).decode("utf-8-sig")
    except FileNotFoundError:
        raise MissingFileError(f"no such file: {path}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8") from None


def lines_of(text: str) -> list[str]:
    """Unlike `splitlines`, this keeps tokens such as U+2028, which BERT's vocabularies have."""
    return [line.removesuffix("\r") for line in text.rstrip("\r\n").split("\n")]


def _in_id_order(tokens: Iterable[str] | Mapping[str, int]) -> list[str]:
    if isinstance(tokens, str | set | frozenset):
        raise UsageError("a vocabulary is a list of tokens in id order, or a mapping from token to id")
    if isinstance(tokens, Mapping):
        if set(tokens.values()) != set(range(len(tokens))):
            raise UsageError(
                f"the ids of a vocabulary of {len(tokens)} tokens must be 0 to {len(tokens) - 1}"
            )
        tokens = sorted(tokens, key=tokens.__getitem__)
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise UsageError(f"tokens are strings, not {token!r}")
    return listed

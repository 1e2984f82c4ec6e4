"""Vectors by token, and embedding matrices."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from textfeed._base.kernels import I32, I64
from textfeed._base.ragged import Ragged
from textfeed.batching.gather import gather_bytes
from textfeed.encoding import Vocab
from textfeed.encoding.strings.hash_table import StringTable
from textfeed.errors import DataError, UsageError, check_count, count_of, show
from textfeed.storage.build.prepare import prepare
from textfeed.storage.options import Build
from textfeed.vectors.aliases import locate
from textfeed.vectors.header import TOKEN, VECTOR, is_utf8
from textfeed.vectors.source import open_vectors

Floats = NDArray[np.float32]
# Opening reads the tokens of every shard, so fewer shards open sooner.
_BUILD = Build(chunk_bytes=16 << 20)


@dataclass(frozen=True)
class Coverage:
    """How much of a vocabulary has vectors, as `Vectors.coverage` reports it.

    Attributes:
        tokens: The fraction of the distinct tokens that have a vector.
        occurrences: The same fraction weighted by the tokens' counts, or None if there are no counts.
        missing: The tokens without a vector, the most frequent first.
    """

    tokens: float
    occurrences: float | None
    missing: list[str] = field(repr=False)


class Vectors:
    r"""Pretrained word vectors from a GloVe, fastText or word2vec file.

    The file is parsed once into the cache, and memory-mapped from then on. `vectors["cat"]` is a token's
    vector, and `in`, `len` and iteration work on the tokens.

    Args:
        name_or_path: A path or URL of a text or binary vector file, or an alias such as `"glove.6B.100d"`,
            which is downloaded.
        build: Options for parsing the file, such as the number of workers and the cache folder.
        unk_init: Makes the vector of a token that the file lacks. It gets an array of zeros, and fills it
            or returns another.
        max_vectors: Read only this many vectors from the start of the file.
        encoding: The encoding of a text file, or of a binary file's tokens.

    Attributes:
        dim: The number of values in a vector.
        name: The file's name.
        report: Whether the vectors came from the cache, as for a `Dataset`.

    Example:
        ```python
        import pathlib

        pathlib.Path("small.txt").write_text("the 0.1 0.2\ncat 0.3 0.4\n")
        vectors = textfeed.Vectors("small.txt")
        print(len(vectors), vectors.dim, vectors["cat"])
        ```
    """

    _was_searched = False

    def __init__(
        self,
        name_or_path: str | os.PathLike[str],
        build: Build = _BUILD,
        *,
        unk_init: Callable[[Floats], ArrayLike | None] | None = None,
        max_vectors: int | None = None,
        encoding: str = "utf-8",
    ) -> None:
        if not isinstance(name_or_path, str | os.PathLike):
            raise UsageError(f"Vectors takes a path or an alias, not {show(name_or_path)}")
        if not isinstance(build, Build):
            raise UsageError(f"the second argument of Vectors is a textfeed.Build, not {show(build)}")
        if unk_init is not None and not callable(unk_init):
            raise UsageError(f"unk_init= is a function of a vector, not {show(unk_init)}")
        if max_vectors is not None:
            max_vectors = check_count("max_vectors", max_vectors, least=1)
        self.unk_init = unk_init
        source, job = open_vectors(locate(name_or_path, build), max_vectors, encoding)
        self.name = source.name
        self._store, self.report = prepare(source, job, build)
        self.dim = self._store.manifest.numbers[VECTOR].values // max(len(self._store), 1)
        self._strings, self._rows = self._read_tokens()

    def _read_tokens(self) -> tuple[Ragged, I64]:
        """The tokens that are valid UTF-8, and their rows in the store."""
        shards = self._store.shards([TOKEN])
        strings = Ragged.concat([Ragged.of_strings(shard[TOKEN].chunk(0)) for shard in shards])
        rows = np.arange(len(strings))
        try:
            strings.as_strings().validate(full=True)
        except pa.ArrowInvalid:
            tokens = strings.as_strings().view(pa.large_binary()).to_pylist()
            is_text = np.fromiter(map(is_utf8, tokens), bool, len(tokens))
            rows, first = rows[is_text], int(is_text.argmin())
            warnings.warn(
                f"{self.name}: left out {count_of(len(tokens) - len(rows), 'token')} that UTF-8 cannot "
                f"decode, first {show(tokens[first])} of vector {first + 1:,}; if the file has another "
                "encoding, pass encoding=",
                stacklevel=3,
            )
            strings = strings.take(rows)
        if not len(rows):
            raise DataError(f"{self.name} holds no vectors")
        return strings, rows

    @cached_property
    def tokens(self) -> list[str]:
        """The tokens in the file's order. One that the file repeats is listed each time."""
        return self._strings.decode()

    @cached_property
    def _index(self) -> tuple[StringTable, I64]:
        """A hash table of the tokens, and each one's last position, then -1 for missing tokens."""
        table = StringTable(expected=len(self))
        return table, _last_positions(table.add(self._strings), len(table))

    def find(self, tokens: Iterable[str]) -> I64:
        """The position of each token in `self.tokens`, or -1 if it has no vector.

        Args:
            tokens: The tokens to look up.
        """
        wanted = Ragged.of_bytes([token.encode(errors="surrogatepass") for token in _listed(tokens)])
        if self._was_searched:
            table, positions = self._index
            return positions[table.find(wanted)]
        # Most programs search once, and an index of their own tokens is much smaller than one of the file's.
        self._was_searched, table = True, StringTable(expected=len(wanted))
        numbers = table.add(wanted)
        return _last_positions(table.find(self._strings), len(table))[numbers]

    def take(self, positions: ArrayLike) -> Floats:
        """A new float32 array with a vector in each row.

        Args:
            positions: Positions in `self.tokens`, as `find` returns them. -1 gives zeros.
        """
        wanted = np.asarray(positions).astype(np.int64, copy=False).reshape(-1)
        if len(wanted) and not -1 <= wanted.min() <= wanted.max() < len(self):
            raise IndexError(f"the positions of {len(self):,} vectors are 0 to {len(self) - 1:,}, or -1")
        places = np.flatnonzero(wanted >= 0)
        located = self._store.locate(VECTOR, self._rows[wanted[places]])
        matrix = np.zeros((len(wanted), self.dim), np.float32)
        gather_bytes(
            located.addresses, matrix.itemsize, np.zeros_like(places), np.minimum(located.lengths, self.dim),
            places * self.dim, len(places), matrix.view(np.uint8),
        )  # fmt: skip
        return matrix

    def matrix(self, tokens: Vocab | Iterable[str]) -> Floats:
        r"""Build an embedding matrix.

        Args:
            tokens: A `Vocab`, or the tokens in the order of their ids.

        Returns:
            A float32 array of the shape [tokens, dim]. A token without a vector gets zeros, or the result
                of `unk_init`; a `Vocab`'s padding token is never passed to `unk_init`.

        Example:
            ```python
            import pathlib

            pathlib.Path("small.txt").write_text("the 0.1 0.2\ncat 0.3 0.4\n")
            print(textfeed.Vectors("small.txt").matrix(["cat", "unknown"]))
            ```
        """
        listed = _listed(tokens)
        positions = self.find(listed)
        matrix = self.take(positions)
        pad = tokens.pad if isinstance(tokens, Vocab) else None
        for row in np.flatnonzero(positions < 0).tolist() if self.unk_init else ():
            if listed[row] != pad:
                matrix[row] = self._unknown()
        return matrix

    def coverage(self, tokens: Vocab | Mapping[str, int] | Iterable[str]) -> Coverage:
        r"""Measure how many of some tokens have a vector.

        Args:
            tokens: A `Vocab`, a mapping from tokens to counts, or a list of tokens. Counts, which a learned
                `Vocab` has too, also give the coverage of occurrences. A `Vocab`'s `pad` and `unk` are left
                out.

        Example:
            ```python
            import pathlib

            pathlib.Path("small.txt").write_text("the 0.1 0.2\ncat 0.3 0.4\n")
            coverage = textfeed.Vectors("small.txt").coverage({"the": 9, "dog": 1})
            print(coverage.tokens, coverage.occurrences, coverage.missing)
            ```
        """
        listed = _listed(tokens)
        counted = np.ones(len(listed), bool)
        counts = None
        if isinstance(tokens, Vocab):
            counted[[tokens[token] for token in (tokens.pad, tokens.unk) if token is not None]] = False
            counts = tokens.counts
        elif isinstance(tokens, Mapping):
            counts = np.array(list(tokens.values()))
        missing = np.flatnonzero((self.find(listed) < 0) & counted)
        occurrences = None
        if counts is not None:
            missing = missing[np.argsort(-counts[missing], kind="stable")]
            occurrences = _share_without(counts[missing].sum(), counts[counted].sum())
        names = [listed[row] for row in missing.tolist()]
        return Coverage(_share_without(len(missing), counted.sum()), occurrences, names)

    def _unknown(self) -> Floats:
        vector = np.zeros(self.dim, np.float32)
        if self.unk_init and (made := self.unk_init(vector)) is not None:
            if np.shape(made) != vector.shape:
                raise UsageError(f"unk_init= must give {self.dim:,} values, not the shape {np.shape(made)}")
            vector[:] = made
        return vector

    def __getitem__(self, token: str) -> Floats:
        if token not in self and self.unk_init is None:
            raise KeyError(token)
        vector: Floats = self.matrix([token])[0]
        return vector

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and bool(self.find([token])[0] >= 0)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Vectors({self.name!r}, {len(self):,} x {self.dim:,})"

    def __getstate__(self) -> dict[str, Any]:
        # A hash table is valid only in the process that made it.
        return {name: value for name, value in vars(self).items() if name not in ("_index", "tokens")}


def _last_positions(numbers: I32, count: int) -> I64:
    """Where each number below `count` last occurs, or -1; then one more -1."""
    positions, found = np.full(count + 1, -1), np.flatnonzero(numbers >= 0)
    np.maximum.at(positions, numbers[found], found)
    return positions


def _listed(tokens: Iterable[str]) -> list[str]:
    if isinstance(tokens, str):
        raise UsageError(f"a list of tokens is wanted here, not the one string {show(tokens)}")
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise UsageError(f"tokens are strings, not {show(token)}")
    return listed


def _share_without(part: float, whole: float) -> float:
    return float((whole - part) / whole) if whole else 1.0

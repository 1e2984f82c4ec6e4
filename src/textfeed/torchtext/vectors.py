"""torchtext's `Vectors`, `GloVe`, `FastText` and `CharNGram`, over `textfeed.Vectors`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from textfeed import vectors as core
from textfeed._base.extras import require
from textfeed._base.files import home
from textfeed._base.identity.digests import FilePath
from textfeed._base.kernels import I64
from textfeed.errors import MissingFileError, UsageError, show, show_all
from textfeed.vectors import aliases

if TYPE_CHECKING:
    import torch

UnkInit = Callable[["torch.Tensor"], "torch.Tensor"]
_DEFAULT_FOLDER = ".vector_cache"


def _torch() -> Any:
    return require("torch", "textfeed.torchtext")


class _NoVectorsError(MissingFileError, RuntimeError):
    """torchtext raises a RuntimeError here."""


def _locate(name: str, folder: Path, url: str | None) -> str | Path:
    for path in (Path(name), folder / name):
        if path.is_file():
            return path
    if url is None:
        raise _NoVectorsError(f"no vectors found at {folder / name}")
    # All programs share one download, unless this one has chosen a folder for it.
    target = home() if folder == Path(_DEFAULT_FOLDER) else folder
    return aliases.kept_in(folder, name, url) or aliases.fetch(name, url, target)


class Vectors:
    """Word vectors from a file. `vectors["word"]` is a tensor.

    `itos`, `stoi` and `vectors` are built on first use. From then on, edits to them take effect.

    Args:
        name: The file's path, or its name in `cache`.
        url: Where to download the file if it is not found.
        cache: A folder to look for the file in, and to download it to. By default `.vector_cache` is
            searched, and downloads go to textfeed's cache.
        unk_init: Fills the tensor of a token that has no vector. The default is zeros.
        max_vectors: Read only the first so many vectors.
    """

    def __init__(
        self,
        name: FilePath,
        cache: FilePath | None = None,
        url: str | None = None,
        unk_init: UnkInit | None = None,
        max_vectors: int | None = None,
    ) -> None:
        self.unk_init = _torch().Tensor.zero_ if unk_init is None else unk_init
        self.cache(name, _DEFAULT_FOLDER if cache is None else cache, url, max_vectors)

    def cache(
        self, name: FilePath, cache: FilePath, url: str | None = None, max_vectors: int | None = None
    ) -> None:
        """Read `name`, or else the file of that name in the folder `cache`, or else what `url` holds."""
        path = _locate(os.fspath(name), Path(cache), url)
        self._core = core.Vectors(path, max_vectors=max_vectors or None)
        self.dim = self._core.dim
        for made in ("itos", "stoi", "vectors"):
            vars(self).pop(made, None)

    @cached_property
    def itos(self) -> list[str]:
        return list(self._core.tokens)

    @cached_property
    def stoi(self) -> dict[str, int]:
        return dict(zip(self._core.tokens, range(len(self._core)), strict=True))

    @cached_property
    def vectors(self) -> torch.Tensor:
        return _torch().from_numpy(self._core.take(np.arange(len(self._core))))

    def _find(self, tokens: Sequence[str]) -> I64:
        if "stoi" in vars(self):
            return np.array([self.stoi.get(token, -1) for token in tokens], np.int64)
        return self._core.find(tokens)

    def _take(self, positions: ArrayLike) -> torch.Tensor:
        """A new tensor, with zeros for -1."""
        torch = _torch()
        if "vectors" not in vars(self):
            return torch.from_numpy(self._core.take(positions))
        wanted = torch.as_tensor(positions)
        matrix = self.vectors.new_zeros(len(wanted), self.dim)
        matrix[wanted >= 0] = self.vectors[wanted[wanted >= 0]]
        return matrix

    def _unknown(self) -> torch.Tensor:
        return self.unk_init(_torch().zeros(self.dim))

    def __getitem__(self, token: str) -> torch.Tensor:
        # For single lookups, building the dict pays off.
        if (position := self.stoi.get(token)) is None:
            return self._unknown()
        return self.vectors[position] if "vectors" in vars(self) else self._take([position])[0]

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Iterator[str]:
        return iter(self.itos)

    def __len__(self) -> int:
        return len(self.vectors if "vectors" in vars(self) else self._core)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the vectors themselves, so it outlives the cache."""
        state = vars(self) | {"itos": self.itos, "stoi": self.stoi, "vectors": self.vectors}
        state.pop("_core", None)
        return state

    def get_vecs_by_tokens(
        self, tokens: str | Sequence[str], lower_case_backup: bool = False
    ) -> torch.Tensor:
        """The vector of one token, or a matrix with a row for each of several.

        Args:
            tokens: A token or a list of tokens.
            lower_case_backup: Whether to try a token in lower case if it has no vector.
        """
        listed = [tokens] if isinstance(tokens, str) else list(tokens)
        if lower_case_backup:
            positions = self._find(listed)
            listed = [
                token if at >= 0 else token.lower() for token, at in zip(listed, positions, strict=True)
            ]
        found = (
            _look_up(listed, [self])
            if _has_stock_lookup(self)
            else _torch().stack([self[one] for one in listed])
        )
        return found[0] if isinstance(tokens, str) else found


class GloVe(Vectors):
    """Stanford's GloVe vectors, downloaded on first use.

    Args:
        name: `"6B"`, `"42B"`, `"840B"` or `"twitter.27B"`.
        dim: The length of a vector, among those published for `name`.
        cache: A folder to look for the file in, and to download it to. By default `.vector_cache` is
            searched, and downloads go to textfeed's cache.
        unk_init: Fills the tensor of a token that has no vector. The default is zeros.
        max_vectors: Read only the first so many vectors.
    """

    url = aliases.GLOVE_URLS

    def __init__(
        self,
        name: str = "840B",
        dim: int | str = 300,
        *,
        cache: FilePath | None = None,
        unk_init: UnkInit | None = None,
        max_vectors: int | None = None,
    ) -> None:
        if name not in self.url:
            raise UsageError(f"GloVe has no set {show(name)}; the sets are {show_all(self.url)}")
        super().__init__(f"glove.{name}.{dim}d.txt", cache, self.url[name], unk_init, max_vectors)


class FastText(Vectors):
    """fastText's Wikipedia vectors, downloaded on first use.

    Args:
        language: A Wikipedia language code.
        cache: A folder to look for the file in, and to download it to. By default `.vector_cache` is
            searched, and downloads go to textfeed's cache.
        unk_init: Fills the tensor of a token that has no vector. The default is zeros.
        max_vectors: Read only the first so many vectors.
    """

    url_base = aliases.FASTTEXT_URL

    def __init__(
        self,
        language: str = "en",
        *,
        cache: FilePath | None = None,
        unk_init: UnkInit | None = None,
        max_vectors: int | None = None,
    ) -> None:
        url = self.url_base.format(language)
        super().__init__(url.rpartition("/")[2], cache, url, unk_init, max_vectors)


class CharNGram(Vectors):
    """Character n-gram vectors, downloaded on first use.

    A token's vector is the mean of those of its 2-, 3- and 4-grams, and has the shape `[1, dim]`.

    Args:
        cache: A folder to look for the file in, and to download it to. By default `.vector_cache` is
            searched, and downloads go to textfeed's cache.
        unk_init: Fills the tensor of a token that has no vector. The default is zeros.
        max_vectors: Read only the first so many vectors.
    """

    name, url = aliases.ALIASES["charngram.100d"]

    def __init__(
        self,
        *,
        cache: FilePath | None = None,
        unk_init: UnkInit | None = None,
        max_vectors: int | None = None,
    ) -> None:
        super().__init__(self.name, cache, self.url, unk_init, max_vectors)

    def __getitem__(self, token: str) -> torch.Tensor:
        characters = ["#BEGIN#", *token, "#END#"]
        grams = (
            f"{size}gram-{''.join(characters[start : start + size])}"
            for size in (2, 3, 4)
            for start in range(len(characters) - size + 1)
        )
        positions = [self.stoi[gram] for gram in grams if gram in self.stoi]
        total = _torch().zeros(1, self.dim)
        if token == "<unk>" or not positions:
            return self.unk_init(total)
        # One by one, since another order of adding would round differently.
        return sum(self._take(positions), total) / len(positions)


def _factory(alias: str) -> Callable[..., Vectors]:
    family, _, rest = alias.partition(".")
    name, _, dim = rest.removesuffix("d").rpartition(".")
    if family == "glove":
        return functools.partial(GloVe, name=name, dim=dim)
    return (
        functools.partial(FastText, language=name) if family == "fasttext" else functools.partial(CharNGram)
    )


pretrained_aliases: dict[str, Callable[..., Vectors]] = {alias: _factory(alias) for alias in aliases.ALIASES}


def vectors_for(
    tokens: Iterable[str],
    vectors: str | Vectors | Sequence[str | Vectors],
    unk_init: UnkInit | None = None,
    cache: FilePath | None = None,
    max_vectors: int | None = None,
) -> torch.Tensor:
    """The matrix of `Vocab.load_vectors`. Tokens are stripped of white space first, as in torchtext."""
    given = {"unk_init": unk_init, "cache": cache, "max_vectors": max_vectors}
    options = {name: value for name, value in given.items() if value is not None}
    sources = [_opened(one, options) for one in (vectors if isinstance(vectors, list | tuple) else [vectors])]
    return _look_up([token.strip() for token in tokens], sources)


def _opened(vectors: object, options: dict[str, Any]) -> Vectors:
    if isinstance(vectors, Vectors):
        return vectors
    if isinstance(vectors, core.Vectors):
        raise UsageError("this vocabulary takes textfeed.torchtext.vocab.Vectors, not textfeed.Vectors")
    if not isinstance(vectors, str) or vectors not in pretrained_aliases:
        raise UsageError(
            f"{show(vectors)} is no Vectors, and none of the aliases {show_all(pretrained_aliases)}"
        )
    return pretrained_aliases[vectors](**options)


def _has_stock_lookup(source: Vectors) -> bool:
    return type(source).__getitem__ is Vectors.__getitem__


def _look_up(tokens: list[str], sources: list[Vectors]) -> torch.Tensor:
    torch = _torch()
    needs_call, parts = np.ones((len(tokens), len(sources)), bool), []
    for column, source in enumerate(sources):
        if _has_stock_lookup(source):
            positions = source._find(tokens)
            parts.append(source._take(positions).to(torch.get_default_device(), torch.get_default_dtype()))
            needs_call[:, column] = (positions < 0) & (source.unk_init is not torch.Tensor.zero_)
        else:
            parts.append(torch.zeros(len(tokens), source.dim))
    # In torchtext's order, so that a seeded `unk_init` gives the same numbers.
    for row, column in np.argwhere(needs_call).tolist():
        source = sources[column]
        parts[column][row] = source._unknown() if _has_stock_lookup(source) else source[tokens[row]]
    return parts[0] if len(parts) == 1 else torch.cat([torch.zeros(len(tokens), 0), *parts], dim=1)

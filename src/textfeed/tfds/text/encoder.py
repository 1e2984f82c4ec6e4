"""What the encoders have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.errors import UsageError, show
from textfeed.storage.options import Build
from textfeed.tfds.chains import Chain


def as_string(value: Any) -> str | bytes:
    """Also takes a tensor or an array that is one string."""
    if isinstance(value, str | bytes):
        return value
    held = np.asarray(value).item() if getattr(value, "shape", None) == () else None
    if not isinstance(held, str | bytes):
        raise UsageError(f"a string is needed, not {show(value)}")
    return held


def as_text(value: Any) -> str:
    string = as_string(value)
    return string.decode() if isinstance(string, bytes) else string


def distinct_tokens(option: str, given: Iterable[str | bytes] | None) -> list[str]:
    tokens = list(map(as_text, () if given is None else given))
    if isinstance(given, str) or len(set(tokens)) < len(tokens) or "" in tokens:
        raise UsageError(f"{option}= must be different strings, none empty, unlike {show(given)}")
    return tokens


def without_padding(ids: Iterable[int]) -> list[int]:
    listed = list(map(int, np.asarray(ids).tolist() if hasattr(ids, "__array__") else ids))
    while listed and not listed[-1]:
        listed.pop()
    if listed and min(listed) < 1:
        raise UsageError(f"0 pads only the end, and no id is negative, unlike in {show(listed)}")
    return listed


class TextEncoder(ABC):
    """The base of the encoders. They map text to ids that count from 1, since 0 is padding."""

    @property
    @abstractmethod
    def vocab_size(self) -> int:
        """The number of ids, including padding."""

    @abstractmethod
    def encode(self, s: str | bytes) -> list[int]: ...

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str: ...

    def _feature(self) -> Text:
        raise UsageError(f"{type(self).__name__} cannot encode a whole dataset at once; use `map`")

    @cached_property
    def feature(self) -> Text:
        """A `textfeed.Text` that gives the same ids, for `Dataset.encode`."""
        return self._feature()

    def encode_dataset(
        self, dataset: Dataset, columns: str | Sequence[str] = (), build: Build | None = None
    ) -> Chain:
        """Replace strings with their ids in a whole dataset. The result is cached.

        Use this instead of `map` with `encode`, which is called for each element in each pass.

        Args:
            dataset: A chain or a `Dataset`.
            columns: The columns to encode. By default, all that hold a string in each row.
            build: How the result is built: workers, progress bar and cache.
        """
        chain = dataset if isinstance(dataset, Chain) else Chain.of(dataset)
        names = [columns] if isinstance(columns, str) else list(columns) or chain.text_columns
        if not names:
            raise UsageError("the dataset has no strings to encode")
        return chain.encode(dict.fromkeys(names, self.feature), build or Build())

    def __getstate__(self) -> dict[str, Any]:
        """Without the feature, whose first use would change the cache key of a user's function."""
        return {name: value for name, value in vars(self).items() if name != "feature"}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} vocab_size={self.vocab_size}>"

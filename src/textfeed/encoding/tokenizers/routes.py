"""The ways in which a build can run a pretrained tokenizer. All give the tokenizer's own ids."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from textfeed._base.ragged import Ragged
from textfeed.encoding.strings.cutting import CutRule, Cuts

Encode = Callable[[Ragged], Ragged]


class LookUp(Protocol):
    """Gives the ids of each row's pieces, as `dtype`, and remembers what `encode_pieces` made of them."""

    dtype: np.dtype[Any]

    def __call__(self, cuts: Iterable[Cuts]) -> Ragged: ...


class Route(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """Tells users which path has run."""

    @abstractmethod
    def ids(self, texts: Ragged, look_up: LookUp) -> Ragged: ...

    @abstractmethod
    def encode_pieces(self, pieces: Ragged) -> Ragged: ...


class ByRule(Route):
    """The whole tokenizer sees each distinct piece that `rule` cuts."""

    name = "word cache"

    def __init__(self, rule: CutRule, encode: Encode) -> None:
        self._rule, self._encode = rule, encode

    def ids(self, texts: Ragged, look_up: LookUp) -> Ragged:
        return look_up(self._rule.cuts(texts))

    def encode_pieces(self, pieces: Ragged) -> Ragged:
        return self._encode(pieces)


class WholeTexts(Route):
    """The tokenizer sees each distinct text, because of `reason`."""

    def __init__(self, encode: Encode, reason: str) -> None:
        self._encode, self._reason = encode, reason

    @property
    def name(self) -> str:
        return f"whole texts, which is slower, because {self._reason}"

    def ids(self, texts: Ragged, look_up: LookUp) -> Ragged:
        return look_up([Cuts(texts.values, 2 * texts.offsets, np.arange(len(texts)))])

    def encode_pieces(self, pieces: Ragged) -> Ragged:
        return self._encode(pieces)

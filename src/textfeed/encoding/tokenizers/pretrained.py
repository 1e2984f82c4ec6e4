"""The base class of tokenizers that bring their own vocabulary."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textfeed._base.identity.digests import digest_bytes
from textfeed._base.ragged import Ragged
from textfeed.encoding.tokenizers.pairs import PairTemplate
from textfeed.encoding.tokenizers.routes import Route
from textfeed.encoding.vocab import Vocab

# Where only a space marks a word, punctuation and ideographs count as words of their own, as for BERT.
_AFTER_SPACE_MARK = r"▁|[^\w\u0300-\u036f\u0900-\u0eff]|[\u3400-\u9fff]"
# Byte-level vocabularies write white space from U+0100 on, and an ideograph's first byte as ä to é.
_BYTE_LEVEL = r"[\u0100-\u0120!-/:-@\[-`{-~ä-é]"


class Facts(NamedTuple):
    """What a loader needs to know. It is stored with the ids, so that a cache hit loads no tokenizer."""

    size: int
    # The ids of each role; a list may be empty.
    # - "start" and "end" are the template around a text; "pad", "unk" and "eos" are those tokens.
    # - "ending" ends a document. Older datasets lack it, and use "eos".
    # - "target start" and "target end" are present only if a translation's target has a template of its own.
    #   Both are empty if it has one that is unknown.
    roles: dict[str, list[int]]


class Pretrained(ABC):
    """`definition` is the content of the tokenizer's file; `config` has settings such as its pad token."""

    kind: ClassVar[str]

    def __init__(self, name: str, definition: bytes, config: dict[str, Any]) -> None:
        self.name = name
        self.definition = definition
        self.config = config

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, self.export()

    @abstractmethod
    def encode(self, texts: Ragged) -> Ragged:
        """The ids of each text, without special tokens. Many threads call this at once."""

    @abstractmethod
    def decode(self, ids: list[int]) -> str: ...

    @abstractmethod
    def _tokens(self) -> list[str]: ...

    @cached_property
    @abstractmethod
    def facts(self) -> Facts: ...

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """Whatever decides the ids besides the definition, for the cache key."""

    @property
    @abstractmethod
    def special_ids(self) -> set[int]: ...

    @property
    def pair_template(self) -> PairTemplate | None:
        return None

    @property
    def marking(self) -> tuple[str, bool]:
        """The prefix of a piece that continues a word, if there is one, and whether tokens are bytes."""
        return "", False

    @cached_property
    def word_starts(self) -> NDArray[np.bool_]:
        """For each id, whether it begins a word, judged by how the vocabulary marks its pieces."""
        prefix, is_byte_level = self.marking
        if prefix:
            starts = np.array([not token.startswith(prefix) for token in self.vocab], bool)
        else:
            begins = re.compile(_BYTE_LEVEL if is_byte_level else _AFTER_SPACE_MARK).match
            starts = np.array([bool(begins(token)) for token in self.vocab], bool)
        starts[list(self.special_ids)] = True
        return starts

    @cached_property
    @abstractmethod
    def route(self) -> Route:
        """How a build tokenizes with it."""

    def as_words(self, tokens: Ragged) -> Ragged:
        """The words, changed so that each is encoded as it would be after a space."""
        return tokens

    @property
    def fixed_lower(self) -> bool:
        """Whether it puts texts in lower case."""
        upper, lower = (self.encode(Ragged.of_strings([word])).values.tolist() for word in ("The", "the"))
        return bool(upper == lower)

    @cached_property
    def vocab(self) -> Vocab:
        tokens, roles = self._tokens(), self.facts.roles
        pad, unk = (tokens[roles[role][0]] if roles[role] else None for role in ("pad", "unk"))
        return Vocab.of_strings(Ragged.of_strings(tokens), None, pad, unk)

    def recipe(self) -> dict[str, Any]:
        return {"definition": digest_bytes(self.definition), **self._options()}

    def export(self) -> tuple[dict[str, Any], bytes]:
        settings = {"kind": self.kind, "name": self.name, "config": self.config}
        return settings | {"facts": self.facts._asdict()}, self.definition

    @classmethod
    def restore(cls, settings: dict[str, Any], definition: bytes) -> Self:
        tokenizer = cls(settings["name"], definition, settings["config"])
        tokenizer.facts = Facts(**settings["facts"])
        return tokenizer

    def adopt(self, stored: Pretrained) -> None:
        if stored.config == self.config:
            self.facts = stored.facts

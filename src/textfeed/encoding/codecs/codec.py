"""What a `Text` asks of its tokenizer and vocabulary."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.feature import Feature
from textfeed.encoding.vocab import Vocab
from textfeed.errors import UsageError

if TYPE_CHECKING:
    from textfeed.encoding.tokenizers.pairs import PairTemplate

ROLES = ("pad", "unk", "start", "end")
# The special tokens that the user named, by role. None means no token; a missing role has its default.
Tokens = Mapping[str, str | None]


class Codec(Feature):
    """The feature that a `Text` delegates to. Copies of a `Text` share it, so it is never changed in place.

    Members without a docstring do what those of the same name do in `Text`.
    """

    tokenizer: Any
    tokens: Tokens
    align: Align | None = None

    splits_words = False
    holds_conversations = False

    @property
    def name(self) -> str:
        """The tokenizer's name, for messages."""
        return str(self.tokenizer.name)

    def for_texts(self) -> Codec:
        """The codec for a column that holds no conversations."""
        return self

    # Text and ids

    @property
    @abstractmethod
    def vocab(self) -> Vocab: ...

    @property
    def vocab_size(self) -> int:
        return len(self.vocab)

    def rendered(self, text: str | list[Any], tools: list[Any] | None) -> str | list[Any]:
        """What `encode` takes: a conversation as its chat template shows it, and anything else as it is."""
        if tools is not None:
            raise UsageError("tools= is for the feature of a column of conversations")
        return text

    @abstractmethod
    def encode(self, text: str | list[Any]) -> list[int]: ...

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str: ...

    # Special tokens

    @abstractmethod
    def ids_of(self, role: str) -> tuple[int, ...]:
        """The ids for one of the `ROLES`. There may be none, or several."""

    def _ids_of_token(self, token: str | None) -> tuple[int, ...]:
        found = None if token is None else self.vocab.id_of(token)
        return () if found is None else (found,)

    def check_tokens(self) -> None:
        """Refuse a named token that the vocabulary lacks."""
        for option, token in self.tokens.items():
            if token is not None and not self._ids_of_token(token):
                raise UsageError(f"{option}={token!r} is not in the vocabulary")

    def own_ids(self, role: str, option: str) -> tuple[int, ...] | None:
        """A pretrained tokenizer's ids for a role in `Facts`. None if it lacks it or `option` was given."""
        return None

    @property
    def pad_value(self) -> int:
        return next(iter(self.ids_of("pad")), 0)

    @property
    def special_ids(self) -> set[int]:
        """The ids that stand for no text."""
        return set().union(*map(self.ids_of, ROLES))

    @property
    def pair_template(self) -> PairTemplate:
        """The ids that a batch puts around two texts."""
        from textfeed.encoding.tokenizers.pairs import PairTemplate

        return PairTemplate.like_bert(self.ids_of("start"), self.ids_of("end"))

    @property
    def takes_token_types(self) -> bool:
        """Whether the model reads `token_type_ids`."""
        return True

    def word_starts(self) -> NDArray[np.bool_]:
        """For each id, whether it begins a word."""
        return np.ones(len(self.vocab), bool)

    # Building and storing

    def finish(self, draft: pa.Array) -> pa.Array:
        return draft

    def gives_same_ids(self, other: Codec) -> bool:
        return self.vocab.digest == other.vocab.digest

    def adopt(self, stored: Any) -> Self:
        return self

"""A pretrained tokenizer, which brings its own vocabulary and special tokens."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textfeed._base.ragged import Ragged
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.alignment.columns import Align, aligned_columns
from textfeed.encoding.codecs.codec import Codec, Tokens
from textfeed.encoding.feature import Attachments, Drafter, Feature
from textfeed.encoding.tokenizers.locate import restore_pretrained
from textfeed.encoding.tokenizers.pairs import PairTemplate
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.vocab import Vocab, checked_ids
from textfeed.encoding.word_cache.pipelines import IdPipeline


@dataclass(eq=False, repr=False)
class PretrainedCodec(Codec):
    """The fields are `Text`'s arguments."""

    tokens: Tokens
    tokenizer: Pretrained
    align: Align | None = None

    splits_words = True

    @property
    def vocab(self) -> Vocab:
        return self.tokenizer.vocab

    @property
    def vocab_size(self) -> int:
        return self.tokenizer.facts.size  # Unlike `vocab`, this is known without loading the tokenizer.

    def encode(self, text: str | list[Any]) -> list[int]:
        if isinstance(text, str):
            texts = Ragged.of_strings([text])
        else:
            texts = self.tokenizer.as_words(Ragged.of_strings(text))
        return list(self.tokenizer.encode(texts).values.tolist())

    def decode(self, ids: Iterable[int]) -> str:
        return self.tokenizer.decode(checked_ids(ids, self.vocab_size))

    def ids_of(self, role: str) -> tuple[int, ...]:
        if role in self.tokens:
            return self._ids_of_token(self.tokens[role])
        return tuple(self.tokenizer.facts.roles[role])

    def own_ids(self, role: str, option: str) -> tuple[int, ...] | None:
        ids = None if option in self.tokens else self.tokenizer.facts.roles.get(role)
        return None if ids is None else tuple(ids)

    @property
    def special_ids(self) -> set[int]:
        return super().special_ids | self.tokenizer.special_ids

    @property
    def pair_template(self) -> PairTemplate:
        is_own = self.tokens.keys().isdisjoint({"start", "end"})
        return (self.tokenizer.pair_template if is_own else None) or super().pair_template

    @property
    def takes_token_types(self) -> bool:
        if isinstance(inputs := self.tokenizer.config.get("model_input_names"), list):
            return "token_type_ids" in inputs
        # `tokenizers` gives types to any pair, but GPT-2 would add them to its input as if they were tokens.
        template = self.pair_template
        return bool(template.start and template.middle and template.end)

    def word_starts(self) -> NDArray[np.bool_]:
        return self.tokenizer.word_starts

    @property
    def tokenizer_path(self) -> str:
        return self.tokenizer.route.name

    def companions(self, column: str) -> dict[str, Feature | None]:
        return aligned_columns(column, self.align) if self.align else {}

    def recipe(self) -> dict[str, Any]:
        recipe: dict[str, Any] = {"tokenizer": self.tokenizer.recipe()}
        return recipe | ({"align": self.align} if self.align else {})

    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> contextlib.AbstractContextManager[Drafter]:
        if not self.align:
            return contextlib.nullcontext(IdPipeline(self.tokenizer, threads))
        from textfeed.encoding.alignment.pipeline import aligning

        return contextlib.nullcontext(aligning(self.tokenizer, self.align))

    def export(self) -> tuple[dict[str, Any], Attachments]:
        tokenizer, definition = self.tokenizer.export()
        settings = {"tokenizer": tokenizer, "lower": False, "tokens": dict(self.tokens)}
        return settings | ({"align": self.align} if self.align else {}), {"tokenizer": definition}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        tokenizer = restore_pretrained(settings["tokenizer"], attachments["tokenizer"])
        return cls(settings["tokens"], tokenizer, settings.get("align"))

    def gives_same_ids(self, other: Codec) -> bool:
        if isinstance(other, PretrainedCodec) and self.tokenizer.definition == other.tokenizer.definition:
            return True
        return super().gives_same_ids(other)

    def adopt(self, stored: PretrainedCodec) -> Self:
        self.tokenizer.adopt(stored.tokenizer)
        return self

"""A word tokenizer, with a vocabulary that is given or learned from the data."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from textfeed._base.identity.user_code import UserCode
from textfeed._base.ragged import Ragged, to_arrow, to_numpy
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.codecs.codec import ROLES, Codec, Tokens
from textfeed.encoding.feature import Attachments, Drafter, each_cell, refuse_entries
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.indices import looked_up
from textfeed.encoding.tokenizers import restore_words
from textfeed.encoding.tokenizers.words import WordTokenizer
from textfeed.encoding.vocab import PAD, UNK, Vocab
from textfeed.encoding.word_cache.pipelines import WordPipeline, id_type, words_of
from textfeed.errors import UsageError, show


@dataclass(eq=False, repr=False)
class WordCodec(Codec):
    """`known_vocab` is None until the vocabulary is learned. The other fields are `Text`'s arguments."""

    tokens: Tokens
    tokenizer: WordTokenizer
    lower: bool
    known_vocab: Vocab | None
    specials: list[str]
    min_freq: int = 1
    max_size: int | None = None

    def checked(self) -> Self:
        """Refuse options that do not go together, and tell a given vocabulary its pad and unk tokens."""
        if self.known_vocab is not None:
            self.check_tokens()
            return replace(self, known_vocab=self.vocab.with_roles(self._token("pad"), self._token("unk")))
        if self._token("unk") is None and (self.min_freq != 1 or self.max_size is not None):
            raise UsageError("min_freq= and max_size= leave words out, so they need an unk= token")
        return self

    @property
    def vocab(self) -> Vocab:
        if self.known_vocab is None:
            raise UsageError("this Text has no vocabulary yet: it learns one in `encode`")
        return self.known_vocab

    def encode(self, text: str | list[Any]) -> list[int]:
        words = words_of(self.tokenizer.split, text) if isinstance(text, str) else text
        vocab, unk = self.vocab, self._token("unk")
        words = [word.lower() for word in words] if self.lower else words
        return vocab.encode(word if word in vocab or unk is None else unk for word in words)

    def decode(self, ids: Iterable[int]) -> str:
        return self.tokenizer.joiner.join(self.vocab.decode(ids))

    def _token(self, role: str) -> str | None:
        pad, unk = (PAD, UNK) if self.known_vocab is None else (self.vocab.pad, self.vocab.unk)
        return {"pad": pad, "unk": unk, **self.tokens}.get(role)

    def ids_of(self, role: str) -> tuple[int, ...]:
        return self._ids_of_token(self._token(role))

    @property
    def pad_value(self) -> int:
        if "pad" not in self.tokens and self._token("pad") is None:
            raise UsageError("the vocabulary has no <pad>; say which of its tokens pads, with Text(pad=)")
        return super().pad_value

    @property
    def special_ids(self) -> set[int]:
        return super().special_ids.union(*map(self._ids_of_token, self.specials))

    @property
    def learns(self) -> bool:
        return self.known_vocab is None

    @property
    def user_code(self) -> UserCode | None:
        return self.tokenizer.user_code()

    def _leading_tokens(self) -> list[str]:
        """The tokens that a learned vocabulary begins with."""
        pad, unk, start, end = map(self._token, ROLES)
        unlisted = [token for token in (pad, unk) if token not in self.specials]
        ordered = dict.fromkeys([*unlisted, *self.specials, start, end])
        return [token for token in ordered if token is not None]

    def recipe(self) -> dict[str, Any]:
        recipe = {"tokenizer": self.tokenizer.recipe(), "lower": self.lower, "unk": self._token("unk")}
        if not self.learns:
            return recipe | {"vocab": self.vocab.digest}
        learning = {"min_freq": self.min_freq, "max_size": self.max_size, "pad": self._token("pad")}
        return recipe | learning | {"specials": self._leading_tokens()}

    @contextlib.contextmanager
    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> Iterator[Drafter]:
        if watched:
            yield WordPipeline(self.tokenizer, watched, self.lower)
            return
        with SpreadFunction(self.tokenizer.split, self.tokenizer.pack, workers) as split:
            yield WordPipeline(self.tokenizer, split, self.lower)

    def learn(self, tally: Tally) -> Self:
        pad, unk = self._token("pad"), self._token("unk")
        vocab = Vocab.learn(tally, self._leading_tokens(), pad, unk, self.min_freq, self.max_size)
        return replace(self, known_vocab=vocab)

    def finish(self, draft: pa.Array) -> pa.Array:
        return each_cell(draft, self._look_up)

    def _look_up(self, words: pa.Array) -> pa.Array:
        ids = self.vocab.find(Ragged.of_strings(words.dictionary))
        if unk := self.ids_of("unk"):
            ids[ids < 0] = unk[0]
        else:
            refuse_entries(
                words, ids < 0, lambda word: f"{show(word)} is not in the vocabulary, which has no unk="
            )
        return to_arrow(looked_up(ids, to_numpy(words.indices), id_type(len(self.vocab))))

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings = {"tokenizer": self.tokenizer.export(), "lower": self.lower, "tokens": dict(self.tokens)}
        settings |= {"specials": self.specials} if self.specials else {}
        settings["vocab"] = {"pad": self.vocab.pad, "unk": self.vocab.unk}
        return settings, {"vocab": self.vocab.to_table()}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        tokenizer = restore_words(settings["tokenizer"])
        vocab = Vocab.from_table(attachments["vocab"], **settings["vocab"])
        return cls(settings["tokens"], tokenizer, settings["lower"], vocab, settings.get("specials", []))

    def adopt(self, stored: WordCodec) -> Self:
        return replace(self, known_vocab=stored.known_vocab)

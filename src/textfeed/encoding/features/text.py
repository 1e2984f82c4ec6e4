"""The feature for text."""

from __future__ import annotations

import contextlib
import copy
import enum
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textfeed._base.identity.digests import FilePath
from textfeed._base.identity.user_code import Dependencies, UserCode
from textfeed._base.overwriting import collecting_inputs
from textfeed._base.ragged import Ragged, to_arrow, to_numpy
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.alignment.columns import Align, aligned_columns, aligning
from textfeed.encoding.feature import Attachments, Drafter, Feature, each_cell, refuse_entries
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.indices import looked_up
from textfeed.encoding.strings.list_cells import Lists, check_lists
from textfeed.encoding.tokenizers import Tokenizer, resolve, restore
from textfeed.encoding.tokenizers.pairs import PairTemplate
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.encoding.tokenizers.words import WordTokenizer
from textfeed.encoding.vocab import PAD, UNK, Vocab, checked_ids
from textfeed.encoding.word_cache.pipelines import IdPipeline, WordPipeline, id_type, words_of
from textfeed.errors import UsageError, check_choice, check_count, show


class _Default(enum.Enum):
    OWN = "the tokenizer's own"


_OWN = _Default.OWN
_Token = str | None | _Default


@dataclass(frozen=True)
class Template:
    """The ids that a batch puts around a text."""

    start: tuple[int, ...] = ()
    end: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.start) + len(self.end)


class Text(Feature):
    """Text, stored as token ids. One `Text` on several columns gives them one vocabulary.

    `tokenizer` is `"split"`, `"basic_english"`, `"chars"`, `"spacy"`, `"nltk"`, a regular expression, a
    function, a Hub id, a tokenizer file or a tokenizer object. `start`, `end` and `max_length` shape
    batches; the stored ids are always those of the whole text alone. A text that has its start or end token
    already does not get a second.

    A pretrained tokenizer renders a column of conversations with its chat template, or with `chat_template`.
    With `align`, it also stores where its tokens came from: `"words"` for `Tag`, `"characters"` for `QA`.
    `lists` reads lists of tokens or messages that are written as text: it is their separator, or True for
    those in brackets. False keeps texts whole that only look like lists.
    """

    def __init__(
        self,
        tokenizer: Any = "split",
        *,
        lower: bool | None = None,
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Iterable[str] = (),
        vocab: Vocab | Iterable[str] | Mapping[str, int] | FilePath | None = None,
        pad: _Token = _OWN,
        unk: _Token = _OWN,
        start: _Token = _OWN,
        end: _Token = _OWN,
        max_length: int | None = None,
        truncate_side: Literal["left", "right"] | None = None,
        chat_template: str | None = None,
        align: Align | None = None,
        lists: Lists = None,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> None:
        with collecting_inputs() as self.input_files:  # So that no export is written over them.
            self._tokenizer: Tokenizer = resolve(tokenizer, lower, version, depends_on)
            self._vocab = None if vocab is None else _as_vocab(vocab)
        self._lower = bool(lower)
        self._min_freq = check_count("min_freq", min_freq, least=1)
        self._max_size = None if max_size is None else check_count("max_size", max_size, least=0)
        self._specials = [specials] if isinstance(specials, str) else list(specials)
        self._tokens = {"pad": pad, "unk": unk, "start": start, "end": end}
        self.max_length = None if max_length is None else check_count("max_length", max_length, least=1)
        own_side = (
            self._tokenizer.config.get("truncation_side") if isinstance(self._tokenizer, Pretrained) else None
        )
        self.truncate_side = check_choice(
            "truncate_side", truncate_side or own_side or "right", ("left", "right")
        )
        self._chat_template = chat_template
        self.align = check_choice("align", align, ("words", "characters", None))
        self.lists = check_lists(lists)
        self._check_options()
        if self._vocab is not None:
            self._vocab = self._vocab.with_roles(self._token("pad"), self._token("unk"))

    def _check_options(self) -> None:
        for option, token in [*self._tokens.items(), *(("specials", each) for each in self._specials)]:
            if not isinstance(token, str | None | _Default) or re.search("[\ud800-\udfff]", str(token)):
                raise UsageError(f"{option}= takes a token as a string, not {token!r}")
        if self._chat_template is not None:
            if not isinstance(self._chat_template, str) or "{" not in self._chat_template:
                raise UsageError(
                    f"chat_template= is a Jinja template's text, not {show(self._chat_template)}"
                )
            if not isinstance(self._tokenizer, Pretrained):
                raise UsageError("chat_template= needs a pretrained tokenizer")
        if self.align and not self.splits_words:
            raise UsageError("align= needs a pretrained tokenizer; with another, each word is one token")
        given = {"min_freq": self._min_freq != 1, "max_size": self._max_size is not None}
        if self.learns:
            if self._token("unk") is None and any(given.values()):
                raise UsageError("min_freq= and max_size= leave words out, so they need an unk= token")
            return
        given["specials"] = bool(self._specials)
        if isinstance(self._tokenizer, Pretrained):
            given |= {"vocab": self._vocab is not None, "unk": self._tokens["unk"] is not _OWN}
        if options := [f"{option}=" for option, is_given in given.items() if is_given]:
            raise UsageError(
                f"{' and '.join(options)} cannot change a vocabulary that is given or pretrained"
            )
        for option, token in self._tokens.items():
            if isinstance(token, str) and self.vocab.id_of(token) is None:
                raise UsageError(f"{option}={token!r} is not in the vocabulary")

    def __repr__(self) -> str:
        size = "" if self._vocab is None else f", {len(self._vocab):,} tokens"
        return f"Text({self._tokenizer.name!r}{size})"

    # What users ask of it

    @property
    def vocab(self) -> Vocab:
        if isinstance(self._tokenizer, Pretrained):
            return self._tokenizer.vocab
        if self._vocab is None and not self.learned:
            raise UsageError("this Text has no vocabulary yet: it learns one in `encode`")
        return self.learned[1].vocab if self.learned else self._vocab  # type: ignore[return-value]

    @property
    def vocab_size(self) -> int:
        return self._tokenizer.facts.size if isinstance(self._tokenizer, Pretrained) else len(self.vocab)

    def encode(self, text: str | list[str]) -> list[int]:
        """The ids of one text, as `Dataset.encode` would store them."""
        if isinstance(self._tokenizer, Pretrained):
            texts = Ragged.of_strings([text] if isinstance(text, str) else text)
            texts = texts if isinstance(text, str) else self._tokenizer.as_words(texts)
            return list(self._tokenizer.encode(texts).values.tolist())
        words = words_of(self._tokenizer.split, text) if isinstance(text, str) else text
        vocab, unk = self.vocab, self._token("unk")
        words = [word.lower() for word in words] if self._lower else words
        return vocab.encode(word if word in vocab or unk is None else unk for word in words)

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, special tokens included."""
        if isinstance(self._tokenizer, Pretrained):
            return self._tokenizer.decode(checked_ids(ids, self.vocab_size))
        return self._tokenizer.joiner.join(self.vocab.decode(ids))

    # What a loader asks of it

    def _token(self, role: str) -> str | None:
        """The special token that a word vocabulary has for a role."""
        token = self._tokens[role]
        if token is not _OWN:
            return token
        pad, unk = (PAD, UNK) if self._vocab is None else (self._vocab.pad, self._vocab.unk)
        return {"pad": pad, "unk": unk}.get(role)

    def _ids(self, role: str) -> tuple[int, ...]:
        if isinstance(self._tokenizer, Pretrained) and self._tokens[role] is _OWN:
            return tuple(self._tokenizer.facts.roles[role])
        token = self._token(role)
        found = None if token is None else self.vocab.id_of(token)
        return () if found is None else (found,)

    @property
    def valid_ids(self) -> range:
        return range(self.vocab_size)

    @property
    def pad_value(self) -> int:
        if self._tokens["pad"] is _OWN and self._vocab is not None and self._vocab.pad is None:
            raise UsageError("the vocabulary has no <pad>; say which of its tokens pads, with Text(pad=)")
        return next(iter(self._ids("pad")), 0)

    @property
    def unk_id(self) -> int | None:
        return next(iter(self._ids("unk")), None)

    @property
    def template(self) -> Template:
        return Template(self._ids("start"), self._ids("end"))

    def own_ids(self, role: str, option: str) -> tuple[int, ...] | None:
        """A pretrained tokenizer's ids for a role. None if it does not say, or if `option` was given."""
        if not isinstance(self._tokenizer, Pretrained) or self._tokens[option] is not _OWN:
            return None
        ids = self._tokenizer.facts.roles.get(role)
        return None if ids is None else tuple(ids)

    @property
    def document_template(self) -> Template:
        """For language models, which must learn where a text ends: GPT-2's own template has no end."""
        ending = self.own_ids("ending", "end") or self.own_ids("eos", "end") or ()
        return Template(self.template.start, self.template.end or ending)

    @property
    def target_template(self) -> Template:
        """For a translation, to which NLLB and its kin add the target language in place of the source's."""
        start, end = self.own_ids("target start", "start"), self.own_ids("target end", "end")
        usual = self.document_template
        return Template(usual.start if start is None else start, end or usual.end)

    @property
    def pair_template(self) -> PairTemplate:
        is_own = self._tokens["start"] is self._tokens["end"] is _OWN
        own = self._tokenizer.pair_template if isinstance(self._tokenizer, Pretrained) and is_own else None
        return own or PairTemplate.like_bert(self._ids("start"), self._ids("end"))

    @property
    def takes_token_types(self) -> bool:
        """`tokenizers` gives any pair types. GPT-2 would add them to its input as if they were tokens."""
        if not isinstance(self._tokenizer, Pretrained):
            return True
        said, template = self._tokenizer.takes_token_types, self.pair_template
        return bool(template.start and template.middle and template.end) if said is None else said

    @property
    def special_ids(self) -> set[int]:
        """The ids that stand for no text."""
        own = self._tokenizer.special_ids if isinstance(self._tokenizer, Pretrained) else set()
        named = (found for token in self._specials if (found := self.vocab.id_of(token)) is not None)
        return own.union(named, *map(self._ids, self._tokens))

    @property
    def splits_words(self) -> bool:
        return isinstance(self._tokenizer, Pretrained)

    def word_starts(self) -> NDArray[np.bool_]:
        """For each id, whether it begins a word."""
        if isinstance(self._tokenizer, Pretrained):
            return self._tokenizer.word_starts
        return np.ones(self.vocab_size, bool)

    # What the store asks of it

    def companions(self, column: str) -> dict[str, Feature | None]:
        return aligned_columns(column, self.align) if self.align else {}

    @property
    def learns(self) -> bool:
        return self._vocab is None and not isinstance(self._tokenizer, Pretrained)

    def _leading_tokens(self) -> list[str]:
        pad, unk, start, end = map(self._token, ("pad", "unk", "start", "end"))
        ordered = [token for token in (pad, unk) if token not in self._specials] + [
            *self._specials,
            start,
            end,
        ]
        return [token for token in dict.fromkeys(ordered) if token is not None]

    def recipe(self) -> dict[str, Any]:
        recipe: dict[str, Any] = {"tokenizer": self._tokenizer.recipe()}
        if isinstance(self._tokenizer, Pretrained):
            recipe |= {"align": self.align} if self.align else {}
            # Else a cache hit would hide that the option has no conversations to apply to.
            return recipe if self._chat_template is None else recipe | {"has chat_template": True}
        recipe |= {"lower": self._lower, "unk": self._token("unk")}
        if self._vocab is not None:
            return recipe | {"vocab": self._vocab.digest}
        learning = {"min_freq": self._min_freq, "max_size": self._max_size, "pad": self._token("pad")}
        return recipe | learning | {"specials": self._leading_tokens()}

    @contextlib.contextmanager
    def drafting(self, workers: int) -> Iterator[Drafter]:
        if isinstance(self._tokenizer, Pretrained):
            yield aligning(self._tokenizer, self.align) if self.align else IdPipeline(self._tokenizer)
        else:
            with SpreadFunction(self._tokenizer.split, self._tokenizer.pack, workers) as split:
                yield self.pipeline(split)

    @property
    def user_code(self) -> UserCode | None:
        return None if isinstance(self._tokenizer, Pretrained) else self._tokenizer.user_code()

    def pipeline(self, split: SpreadFunction) -> Drafter:
        return WordPipeline(cast(WordTokenizer, self._tokenizer), split, self._lower)

    def learn(self, tally: Tally) -> Self:
        pad, unk = self._token("pad"), self._token("unk")
        return self._with(
            Vocab.learn(tally, self._leading_tokens(), pad, unk, self._min_freq, self._max_size)
        )

    def _with(self, vocab: Vocab | None) -> Self:
        fitted = copy.copy(self)
        fitted._vocab, fitted.learned = vocab, None
        return fitted

    def finish(self, draft: pa.Array) -> pa.Array:
        return draft if isinstance(self._tokenizer, Pretrained) else each_cell(draft, self._look_up)

    def _look_up(self, words: pa.Array) -> pa.Array:
        ids = self.vocab.find(Ragged.of_strings(words.dictionary))
        if (unk_id := self.unk_id) is None:
            refuse_entries(
                words, ids < 0, lambda word: f"{show(word)} is not in the vocabulary, which has no unk="
            )
        ids[ids < 0] = unk_id or 0
        return to_arrow(looked_up(ids, to_numpy(words.indices), id_type(len(self.vocab))))

    def export(self) -> tuple[dict[str, Any], Attachments]:
        tokenizer, definition = self._tokenizer.export()
        settings = {"tokenizer": tokenizer, "lower": self._lower, "max_length": self.max_length}
        settings["truncate_side"] = self.truncate_side
        settings["tokens"] = {role: token for role, token in self._tokens.items() if token is not _OWN}
        settings |= {"align": self.align} if self.align else {}
        settings |= {} if self.lists is None else {"lists": self.lists}
        settings |= {"specials": self._specials} if self._specials else {}
        if self._vocab is None:
            return settings, {"tokenizer": definition}
        settings["vocab"] = {"pad": self._vocab.pad, "unk": self._vocab.unk}
        return settings, {"vocab": self._vocab.to_table()}

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        text = cls(
            lower=settings["lower"],
            max_length=settings["max_length"],
            truncate_side=settings["truncate_side"],
            lists=settings.get("lists"),
        )
        text._tokenizer = restore(settings["tokenizer"], attachments.get("tokenizer", b""))
        text._tokens |= settings["tokens"]
        text.align, text._specials = settings.get("align"), settings.get("specials", [])
        if "vocab" in settings:
            text._vocab = Vocab.from_table(attachments["vocab"], **settings["vocab"])
        return text

    def gives_same_ids(self, other: Self) -> bool:
        mine, theirs = self._tokenizer, other._tokenizer
        if (
            isinstance(mine, Pretrained)
            and isinstance(theirs, Pretrained)
            and mine.definition == theirs.definition
        ):
            return True
        return self.vocab.digest == other.vocab.digest

    def adopt(self, stored: Self) -> Self:
        if isinstance(self._tokenizer, Pretrained) and isinstance(stored._tokenizer, Pretrained):
            self._tokenizer.adopt(stored._tokenizer)
        return self._with(stored._vocab) if self.learns else self


def _as_vocab(vocab: Vocab | Iterable[str] | Mapping[str, int] | FilePath) -> Vocab:
    if isinstance(vocab, Vocab):
        return vocab
    return Vocab.load(vocab) if isinstance(vocab, str | os.PathLike) else Vocab(vocab)

"""The feature for text. What depends on the kind of tokenizer is left to a codec (see `encoding.codecs`).

The pretrained and chat codecs are imported on use, since a short job with a word tokenizer would feel them.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from textfeed._base.identity.digests import FilePath
from textfeed._base.identity.user_code import Dependencies, UserCode
from textfeed._base.json_values import holds_objects
from textfeed._base.kernels import I64
from textfeed._base.overwriting import collecting_inputs
from textfeed._base.ragged import is_list, is_string, split_lists
from textfeed._base.workers import SpreadFunction
from textfeed.encoding import tokenizers
from textfeed.encoding.alignment.columns import Align
from textfeed.encoding.chat.options import ChatOptions, LossOn
from textfeed.encoding.codecs.codec import ROLES, Codec
from textfeed.encoding.codecs.ready_ids import holds_ids, stored_ids
from textfeed.encoding.codecs.words import WordCodec
from textfeed.encoding.feature import Attachments, Drafter, Feature
from textfeed.encoding.strings.bulk import Tally
from textfeed.encoding.strings.list_cells import Lists, check_lists
from textfeed.encoding.tokenizers.words import WordTokenizer
from textfeed.encoding.vocab import Vocab
from textfeed.errors import RowError, UsageError, check_choice, check_count, show


class _Default(enum.Enum):
    OWN = "the tokenizer's own"

    def __repr__(self) -> str:
        return f"<{self.value}>"


_OWN = _Default.OWN
_Token = str | None | _Default
_Content = Literal["text", "ids", "conversations"]
_USUAL_MASKS = ("[MASK]", "<mask>")


@dataclass(frozen=True)
class Template:
    """The ids that a batch puts around a text."""

    start: tuple[int, ...] = ()
    end: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.start) + len(self.end)


class Text(Feature):
    """Text, stored as token ids.

    A row may hold a string, a list of words, a conversation (a list of messages), or a list of ids that this
    tokenizer or vocabulary gave elsewhere. Ids are checked against the vocabulary's size and stored as they
    are. One `Text` on several columns gives them one vocabulary.

    `start`, `end`, `max_length` and `truncate_side` apply when batches are made, so changing them does not
    tokenize anything again. The exception is a learned vocabulary, which holds its `start` and `end` tokens:
    changing those encodes the data again, and can change the id of every word.

    Args:
        tokenizer: A word tokenizer: `"split"`, `"basic_english"`, `"chars"`, `"regex"`, `"regex:PATTERN"`,
            `"spacy"`, `"spacy:LANGUAGE"`, `"nltk"`, a compiled pattern, or a function from a string to a list
            of strings. Or a pretrained one: a Hub id, the path of a tokenizer's file or folder, the name
            of one of tiktoken's encodings, or a tokenizer object.
        pattern: How a tiktoken file splits texts: a regular expression, or a name such as `"cl100k_base"`,
            `"o200k_base"`, `"llama3"`, `"llama4"` or `"qwen"`. Those files are recognized without it.
        lower: Whether to put words in lower case. A pretrained tokenizer decides this itself; only a bare
            `vocab.txt` may need to be told.
        min_freq: Words that occur less often are left out of a learned vocabulary.
        max_size: The most words in a learned vocabulary, not counting special tokens.
        specials: More tokens to put at the front of a learned vocabulary, such as `"<mask>"`. For a tiktoken
            file, more special tokens: a mapping to their ids, or a list that is numbered after all others.
        vocab: A vocabulary to use instead of learning one: a `Vocab`, a list of tokens in id order, a mapping
            from token to id, or the path of a file that `Vocab.load` reads. For word tokenizers only.
        pad: The token that pads a batch's rows. By default `"<pad>"`, or the tokenizer's or `vocab`'s own.
        unk: The token for words outside the vocabulary, by default `"<unk>"` or `vocab`'s own. With None,
            such a word is an error. For word tokenizers only.
        start: The token that a batch puts before each text, unless the text begins with it already. By
            default a pretrained tokenizer's own, such as `[CLS]`; None for no token.
        end: The same, for the token after each text.
        max_length: The most tokens of a text in a batch, counting `start` and `end`.
        truncate_side: Which side of a longer text is cut off. By default the tokenizer's own, or `"right"`.
        chat_template: A Jinja template that renders conversations instead of the tokenizer's own: its text,
            or the path of its file. False joins the messages as plain text, for a base model.
        chat_template_kwargs: Variables for the chat template, such as `{"enable_thinking": False}`.
        loss_on: Which of a conversation's answers are learned: `"answers"` (all) or `"last_answer"`.
        add_generation_prompt: Encode conversations as prompts, which end where the next answer would begin.
            A string then counts as one message from the user.
        chat_version: 1 renders and masks conversations as textfeed 0.1.0 did, for a run that began with it.
        align: Also store where each token of a pretrained tokenizer came from: `"words"` for the task `Tag`,
            `"characters"` for `QA`.
        lists: Read lists of words or messages that are written as text, as in a CSV file. Give their
            separator, or True for lists in brackets. False keeps texts whole that only look like lists.
        version: For a tokenizer function that keeps state or has effects: your promise that these do not
            change its results, so that they can be cached. Give a new version to tokenize again.
        depends_on: Files that a tokenizer function reads without Python's `open`, as compiled code does.
            A change in one of them invalidates the cache.

    Example:
        ```python
        text = textfeed.Text("basic_english", min_freq=2, max_length=128)
        train = textfeed.read("examples/data/train.jsonl").encode(text=text)
        print(text.vocab_size, text.decode(train[0]["text"]))
        ```
    """

    # True on the copy that `suited_to` makes for a column of ids.
    _takes_ids = False
    # True on its copy for a column whose lists hold whole texts, not words. They are joined all the same.
    joins_texts = False
    # They wait for a column of conversations, whose codec then keeps them.
    _chat = ChatOptions()

    def __init__(
        self,
        tokenizer: Any = "split",
        *,
        pattern: str | None = None,
        lower: bool | None = None,
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Iterable[str] | Mapping[str, int] = (),
        vocab: Vocab | Iterable[str] | Mapping[str, int] | FilePath | None = None,
        pad: _Token = _OWN,
        unk: _Token = _OWN,
        start: _Token = _OWN,
        end: _Token = _OWN,
        max_length: int | None = None,
        truncate_side: Literal["left", "right"] | None = None,
        chat_template: FilePath | Literal[False] | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        loss_on: LossOn = "answers",
        add_generation_prompt: bool = False,
        chat_version: Literal[1, 2] = 2,
        align: Align | None = None,
        lists: Lists = None,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> None:
        min_freq = check_count("min_freq", min_freq, least=1)
        max_size = None if max_size is None else check_count("max_size", max_size, least=0)
        if not isinstance(specials, Mapping):
            specials = [specials] if isinstance(specials, str) else list(specials)
        if not isinstance(pattern, str | None):
            raise UsageError(f"pattern= takes a string, not {show(pattern)}")
        named = zip(ROLES, (pad, unk, start, end), strict=True)
        tokens = {role: token for role, token in named if token is not _OWN}
        for option, token in [*tokens.items(), *(("specials", each) for each in specials)]:
            if not isinstance(token, str | None) or re.search("[\ud800-\udfff]", str(token)):
                raise UsageError(f"{option}= takes a token as a string, not {token!r}")
        check_choice("align", align, ("words", "characters", None))
        with collecting_inputs() as self.input_files:  # So that no export is written over them.
            found = tokenizers.resolve(tokenizer, lower, version, depends_on, pattern, specials)
            given = None if vocab is None else _as_vocab(vocab)
            self._chat = ChatOptions.checked(
                chat_template, chat_template_kwargs, loss_on, add_generation_prompt, chat_version
            )

        learning = {"min_freq": min_freq != 1, "max_size": max_size is not None}
        codec: Codec
        if isinstance(found, WordTokenizer):
            if self._chat.given:
                raise UsageError(f"{self._chat.given} needs a pretrained tokenizer")
            if align:
                raise UsageError("align= needs a pretrained tokenizer; with another, each word is one token")
            if isinstance(specials, Mapping):
                raise UsageError("a learned vocabulary numbers its specials= itself; give them as a list")
            _refuse_for_fixed_vocab({} if given is None else learning | {"specials": bool(specials)})
            codec = WordCodec(tokens, found, bool(lower), given, specials, min_freq, max_size).checked()
        else:
            from textfeed.encoding.codecs.pretrained import PretrainedCodec

            _refuse_for_fixed_vocab(learning | {"vocab": given is not None, "unk": "unk" in tokens})
            codec = PretrainedCodec(tokens, found, align)
            codec.check_tokens()
            truncate_side = truncate_side or found.config.get("truncation_side")
        self._set_up(codec, max_length, truncate_side, lists)

    def _set_up(self, codec: Codec, max_length: int | None, truncate_side: str | None, lists: Lists) -> None:
        self._codec = codec
        self.max_length = None if max_length is None else check_count("max_length", max_length, least=1)
        self.truncate_side = check_choice("truncate_side", truncate_side or "right", ("left", "right"))
        self.lists = check_lists(lists)

    def _with(self, codec: Codec) -> Self:
        text = copy.copy(self)
        text._codec, text.learned = codec, None
        return text

    @property
    def codec(self) -> Codec:
        """The tokenizer and vocabulary, including one that `Dataset.encode` has learned with this object."""
        return self.learned[1].codec if self.learned else self._codec

    def __repr__(self) -> str:
        size = "" if self.splits_words or self.learns else f", {self.vocab_size:,} tokens"
        return f"Text({self._codec.name!r}{size})" + (" of conversations" if self.holds_conversations else "")

    # For users

    @property
    def vocab(self) -> Vocab:
        """The tokens and their ids. A learned vocabulary is there once `Dataset.encode` has run."""
        return self.codec.vocab

    @property
    def vocab_size(self) -> int:
        """The number of ids, which is the number of rows that a model's embedding needs."""
        return self.codec.vocab_size

    @property
    def pad_value(self) -> int:
        """The id that pads a batch's rows."""
        return self.codec.pad_value

    @property
    def unk_id(self) -> int | None:
        """The id of unknown words, if there is one."""
        return next(iter(self.codec.ids_of("unk")), None)

    def encode(self, text: str | list[Any], tools: list[Any] | None = None) -> list[int]:
        """The ids of one text, as `Dataset.encode` would store them: without start and end tokens.

        Args:
            text: A string or a list of words. The feature of a column of conversations also takes a list of
                messages.
            tools: The JSON schemas of the tools in a conversation.

        Example:
            ```python
            text = textfeed.Text(vocab=["<pad>", "<unk>", "green", "tea"])
            assert text.encode("black tea") == [1, 3]
            ```
        """
        return self.codec.encode(self.codec.rendered(text, tools))

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, special tokens included.

        Args:
            ids: A list, or an array or tensor of one dimension.

        Example:
            ```python
            text = textfeed.Text(vocab=["<pad>", "<unk>", "green", "tea"])
            assert text.decode([2, 3, 0]) == "green tea <pad>"
            ```
        """
        return self.codec.decode(ids)

    # For tasks, which also use `codec`

    @property
    def has_tokenizer(self) -> bool:
        """Whether `vocab`, `encode` and `decode` work. They do not for `Ids`."""
        return True

    @property
    def splits_words(self) -> bool:
        """Whether the tokenizer is pretrained, so that a word may become several tokens."""
        return self._codec.splits_words

    @property
    def holds_conversations(self) -> bool:
        return self._codec.holds_conversations

    @property
    def holds_prompts(self) -> bool:
        """Whether its conversations end in the generation prompt. They then have no mask."""
        return self.holds_conversations and not self.companions("")

    @property
    def needs_end_token(self) -> bool:
        """Whether documents run together without one. A chat template has ended each conversation."""
        return not self.holds_conversations

    @property
    def align(self) -> Align | None:
        return self._codec.align

    @align.setter
    def align(self, align: Align | None) -> None:
        if not self.splits_words:
            raise UsageError("align= needs a pretrained tokenizer")
        self._codec = copy.copy(self._codec)
        self._codec.align = align

    @property
    def valid_ids(self) -> range:
        return range(self.vocab_size)

    @property
    def template(self) -> Template:
        if self.holds_conversations:
            return Template()
        return Template(self.codec.ids_of("start"), self.codec.ids_of("end"))

    @property
    def document_template(self) -> Template:
        """For language models, which must learn where a text ends: GPT-2's own template has no end."""
        if self.holds_conversations:
            return Template()
        ending = self.codec.own_ids("ending", "end") or self.codec.own_ids("eos", "end") or ()
        return Template(self.template.start, self.template.end or ending)

    @property
    def target_template(self) -> Template:
        """For a translation's target, which models such as NLLB mark with its language."""
        start, end = self.codec.own_ids("target start", "start"), self.codec.own_ids("target end", "end")
        usual = self.document_template
        return Template(usual.start if start is None else start, end or usual.end)

    def ordinary_ids(self) -> I64:
        """The ids that stand for text: neither special nor a gap in the vocabulary."""
        is_ordinary = self.vocab.strings.lengths > 0 if self.has_tokenizer else np.ones(self.vocab_size, bool)
        is_ordinary[list(self.codec.special_ids)] = False
        return np.flatnonzero(is_ordinary)

    def mask_id(self, token: str | None = None) -> int:
        """The id of the mask token, which is `[MASK]` or `<mask>` unless `token` names another."""
        tokens = _USUAL_MASKS if token is None else (token,)
        for found in map(self.vocab.id_of, tokens):
            if found is not None:
                return found
        raise UsageError(
            f"the vocabulary has no {' or '.join(map(repr, tokens))}. Name its token with "
            'mask_token=, or give a word vocabulary one with Text(specials=["<mask>"])'
        )

    # For the build, as `Feature` describes

    def suited_to(self, columns: Mapping[str, pa.Array]) -> dict[str, Feature]:
        super().suited_to(columns)
        contents = {name: self._content_of(column) for name, column in columns.items()}
        if self._chat.given and not self.holds_conversations and "conversations" not in contents.values():
            raise UsageError(
                f"{self._chat.given} is for lists of messages, "
                f"which the column {min(columns)!r} does not hold"
            )
        forms = {content: self._form_for(content) for content in dict.fromkeys(contents.values())}
        suited: dict[str, Feature] = {}
        for name, content in contents.items():
            suited[name] = form = forms[content]
            if self.splits_words and form.joins_texts != _holds_several_texts(columns[name]):
                suited[name] = marked = copy.copy(form)
                marked.joins_texts = not form.joins_texts
        return suited

    @property
    def _content(self) -> _Content:
        return "ids" if self._takes_ids else "conversations" if self.holds_conversations else "text"

    def _content_of(self, column: pa.Array) -> _Content:
        kind = column.type
        with contextlib.suppress(RowError):  # The build raises it again, with its line.
            kind = self.cells_of(column).type
        if (self._chat.is_prompt or self.holds_prompts) and is_string(kind):
            return "conversations"
        if pa.types.is_null(kind.value_type if is_list(kind) else kind):
            return self._content
        if holds_ids(kind) and not self.learns:
            return "ids"
        return "conversations" if is_list(kind) and holds_objects(kind) and self.splits_words else "text"

    def _form_for(self, content: _Content) -> Self:
        if content == self._content:
            return self
        if content == "ids" and self.align:
            raise UsageError("align= is for texts and lists of words, not for ids")
        codec = self._codec.for_texts()
        if content == "conversations":
            from textfeed.encoding.chat.codec import ChatCodec

            codec = ChatCodec.of(codec, self._chat)
        text = self._with(codec)
        text._takes_ids = content == "ids"
        return text

    @property
    def kind(self) -> str:
        return "Conversations" if self.holds_conversations else super().kind

    @property
    def other_columns(self) -> tuple[str, ...]:
        return self._codec.other_columns

    def companions(self, column: str) -> dict[str, Feature | None]:
        return self._codec.companions(column)

    @property
    def date(self) -> str:
        return self._codec.date

    @property
    def tokenizer_path(self) -> str:
        return self._codec.tokenizer_path

    def on_date(self, date: str) -> Self:
        return self._with(self._codec.on_date(date)) if self.date else self

    @property
    def learns(self) -> bool:
        return self._codec.learns

    @property
    def user_code(self) -> UserCode | None:
        return None if self._takes_ids else self._codec.user_code

    def recipe(self) -> dict[str, Any]:
        recipe = self._codec.recipe() | ({"ready ids": True} if self._takes_ids else {})
        # Without this, a cache hit would skip the error for options that have no conversations to apply to.
        return recipe | ({"has chat options": True} if self._chat.given and self._content == "text" else {})

    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> contextlib.AbstractContextManager[Drafter]:
        if self._takes_ids:
            return contextlib.nullcontext(partial(stored_ids, self.vocab_size))
        return self._codec.drafting(workers, watched, threads)

    def learn(self, tally: Tally) -> Self:
        return self._with(self._codec.learn(tally))

    def finish(self, draft: pa.Array) -> pa.Array:
        return draft if self._takes_ids else self._codec.finish(draft)

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings, attachments = self._codec.export()
        settings |= {"max_length": self.max_length, "truncate_side": self.truncate_side}
        settings |= {"joins_texts": True} if self.joins_texts else {}
        return settings | ({} if self.lists is None else {"lists": self.lists}), attachments

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        codec = _codec_class(settings).restore(settings, attachments)
        text = cls()
        text._set_up(codec, settings["max_length"], settings["truncate_side"], settings.get("lists"))
        text.joins_texts = bool(settings.get("joins_texts"))
        return text

    def gives_same_ids(self, other: Self) -> bool:
        return self.has_tokenizer == other.has_tokenizer and self.codec.gives_same_ids(other.codec)

    def adopt(self, stored: Self) -> Self:
        codec = self._codec.adopt(stored._codec)
        return self._with(codec) if self.learns else self


def _holds_several_texts(column: pa.Array) -> bool:
    """Whether the first rows have lists of strings, of which most are several words."""
    if not is_list(column.type) or not is_string(column.type.value_type):
        return False
    offsets, values = split_lists(column.slice(0, 100))
    items = values.slice(0, 1000).to_pylist()
    is_phrase = [" " in (item or "").strip() for item in items]
    return bool(np.diff(offsets).max(initial=0) > 1 and 2 * sum(is_phrase) > len(items))


def _codec_class(settings: Mapping[str, Any]) -> type[Codec]:
    if "vocab" in settings:
        return WordCodec
    if "chat" in settings:
        from textfeed.encoding.chat.codec import ChatCodec

        return ChatCodec
    from textfeed.encoding.codecs.pretrained import PretrainedCodec

    return PretrainedCodec


def _refuse_for_fixed_vocab(is_given: Mapping[str, bool]) -> None:
    if options := [f"{option}=" for option in is_given if is_given[option]]:
        raise UsageError(f"{' and '.join(options)} cannot change a vocabulary that is given or pretrained")


def _as_vocab(vocab: Vocab | Iterable[str] | Mapping[str, int] | FilePath) -> Vocab:
    if isinstance(vocab, Vocab):
        return vocab
    return Vocab.load(vocab) if isinstance(vocab, str | os.PathLike) else Vocab(vocab)

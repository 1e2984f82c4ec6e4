"""What a pretrained `Text` becomes on a column of conversations. Jinja is imported only to render them."""

from __future__ import annotations

import contextlib
import datetime
import pickle
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, TypeGuard

import pyarrow as pa

from textfeed._base.extras import require
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.identity.origins import version_of
from textfeed._base.json_values import holds_objects
from textfeed._base.ragged import is_list
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.mask import AssistantMask, mask_column
from textfeed.encoding.chat.messages import messages_of, tools_of
from textfeed.encoding.feature import Attachments, Drafter, Feature
from textfeed.encoding.features.text import Template, Text
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.locate import chat_settings
from textfeed.encoding.tokenizers.pretrained import Pretrained
from textfeed.errors import UsageError

if TYPE_CHECKING:
    from textfeed.encoding.chat.template import ChatTemplate

TOOLS_COLUMN = "tools"


class Conversations(Text):
    """Lists of messages, stored as the ids of their rendering, which has all its special tokens already."""

    _tokenizer: HuggingFace
    # The arguments of a `ChatTemplate`.
    _chat: dict[str, Any]

    @classmethod
    def of(cls, text: Text) -> Self:
        tokenizer = text._tokenizer
        if not isinstance(tokenizer, HuggingFace):
            raise UsageError(f"conversations need a chat model's tokenizer.json, which {text} is not")
        if any(isinstance(text._tokens[role], str) for role in ("start", "end")):
            raise UsageError("the chat template begins and ends a conversation, so start= and end= cannot")
        if text.align:
            raise UsageError("align= is for texts and lists of words, not for conversations")
        settings = chat_settings(tokenizer)
        source, origin = settings["template"], f"{settings['file']} of {tokenizer.name}"
        if text._chat_template is not None:
            source, origin = text._chat_template, "chat_template="
        if source is None:
            raise UsageError(f"{tokenizer.name} has no chat template; give one with Text(chat_template=)")
        feature = cls()
        vars(feature).update(vars(text))
        feature._chat = {
            "source": source,
            "origin": origin,
            "tokens": {
                name: each
                for name, each in settings["tokens"].items()
                if name in source or name == "eos_token"
            },
            "today": datetime.date.today().isoformat() if "strftime_now" in source else "",
        }
        return feature

    @property
    def date(self) -> str:
        """The day that the template is told, or "" if it asks for none."""
        return str(self._chat["today"])

    def on_date(self, date: str) -> Self:
        feature = type(self)()
        vars(feature).update(vars(self), _chat=self._chat | {"today": self.date and date})
        return feature

    def for_texts(self) -> Text:
        text = Text()
        vars(text).update({name: vars(self)[name] for name in vars(text)})
        text._chat_template = None
        return text

    def __repr__(self) -> str:
        return f"{super().__repr__()} of conversations"

    def _compiled(self) -> ChatTemplate:
        require("jinja2", "A chat template")
        from textfeed.encoding.chat.template import ChatTemplate

        return ChatTemplate(**self._chat)

    def encode(self, text: str | list[Any], tools: list[Any] | None = None) -> list[int]:
        """The ids of one conversation, or of a text as it is."""
        if isinstance(text, str) and tools is None:
            return super().encode(text)
        return super().encode(self._compiled().with_tools(tools_of(tools)).render(messages_of(text)))

    @property
    def template(self) -> Template:
        return Template()

    @property
    def document_template(self) -> Template:
        return Template()

    def recipe(self) -> dict[str, Any]:
        chat: dict[str, Any] = {"template": digest_bytes(self._chat["source"].encode())}
        chat |= {key: self._chat[key] for key in ("tokens", "today")}
        chat |= {"library jinja2": version_of("jinja2")}
        return {"tokenizer": self._tokenizer.recipe(), "chat": chat}

    def companions(self, column: str) -> dict[str, Feature | None]:
        return {mask_column(column): AssistantMask()}

    @staticmethod
    def beside(conversations: pa.Array, tools: pa.Array) -> pa.Array:
        """What its drafter takes."""
        return pa.StructArray.from_arrays([conversations, tools], ["conversation", "tools"])

    @contextlib.contextmanager
    def drafting(self, workers: int) -> Iterator[Drafter]:
        template = self._compiled()
        from textfeed.encoding.chat.pipeline import ChatPipeline
        from textfeed.encoding.chat.turns import Turns

        turns = Turns(template)
        with SpreadFunction(turns, lambda: pickle.dumps(turns), workers) as spread:
            yield ChatPipeline(self._tokenizer, spread)

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings, attachments = super().export()
        return settings | {"chat": self._chat}, attachments

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        feature = super().restore(settings, attachments)
        feature._chat = {key: settings["chat"][key] for key in ("source", "origin", "tokens", "today")}
        return feature


def may_render(feature: Feature) -> TypeGuard[Text]:
    return isinstance(feature, Text) and isinstance(feature._tokenizer, Pretrained)


def suited(text: Text, kinds: dict[str, pa.DataType]) -> dict[str, Text]:
    """For each column that shares `text`, the form of it that suits what the column holds."""
    chats = [name for name, kind in kinds.items() if is_list(kind) and holds_objects(kind)]
    texts = [name for name in kinds if name not in chats]
    if isinstance(text, Conversations):
        texts = [name for name in texts if not pa.types.is_null(kinds[name])]
        return dict.fromkeys(kinds, text) | dict.fromkeys(texts, text.for_texts())
    if chats:
        return dict.fromkeys(texts, text) | dict.fromkeys(chats, Conversations.of(text))
    if text._chat_template is not None:
        raise UsageError(
            f"chat_template= is for lists of messages, which the column {texts[0]!r} does not hold"
        )
    return dict.fromkeys(texts, text)

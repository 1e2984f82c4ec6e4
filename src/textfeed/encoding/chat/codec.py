"""What a pretrained tokenizer does with a column of conversations. Jinja is imported only to render them."""

from __future__ import annotations

import contextlib
import datetime
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from textfeed._base.extras import require
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.identity.origins import version_of
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.mask import AssistantMask, mask_column
from textfeed.encoding.chat.messages import TOOLS_COLUMN, messages_of, tools_of
from textfeed.encoding.chat.options import ChatOptions
from textfeed.encoding.codecs.codec import Codec
from textfeed.encoding.codecs.pretrained import PretrainedCodec
from textfeed.encoding.feature import Attachments, Drafter, Feature
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.locate import chat_settings, restore_pretrained
from textfeed.errors import UsageError

if TYPE_CHECKING:
    from textfeed.encoding.chat.template import ChatTemplate


@dataclass(eq=False, repr=False)
class ChatCodec(PretrainedCodec):
    """Lists of messages, stored as the ids of their rendering, which has all its special tokens already."""

    # The arguments of a `ChatTemplate`. "today" is empty unless the template shows the date.
    chat: dict[str, Any] = field(kw_only=True)

    holds_conversations = True
    other_columns = (TOOLS_COLUMN,)

    @classmethod
    def of(cls, codec: Codec, options: ChatOptions | None = None) -> Self:
        tokenizer = codec.tokenizer
        if not isinstance(tokenizer, HuggingFace):
            raise UsageError(f"conversations need a chat model's tokenizer.json, which {codec.name} is not")
        if any(codec.tokens.get(role) is not None for role in ("start", "end")):
            raise UsageError("the chat template begins and ends a conversation, so start= and end= cannot")
        if codec.align:
            raise UsageError("align= is for texts and lists of words, not for conversations")
        settings = chat_settings(tokenizer)
        source, origin = settings["template"], f"{settings['file']} of {tokenizer.name}"
        if codec.chat_template is not None:
            source, origin = codec.chat_template, "chat_template="
        if options and options.template:
            source, origin = options.template, options.origin
        if source is None:
            raise UsageError(f"{tokenizer.name} has no chat template; give one with Text(chat_template=)")
        used = {
            name: each for name, each in settings["tokens"].items() if name in source or name == "eos_token"
        }
        today = datetime.date.today().isoformat() if "strftime_now" in source else ""
        chat = {"source": source, "origin": origin, "tokens": used, "today": today}
        return cls(codec.tokens, tokenizer, chat=chat)

    def for_texts(self) -> PretrainedCodec:
        return PretrainedCodec(self.tokens, self.tokenizer)

    @property
    def date(self) -> str:
        return str(self.chat["today"])

    def on_date(self, date: str) -> Self:
        return replace(self, chat=self.chat | {"today": date})

    def _compiled(self) -> ChatTemplate:
        require("jinja2", "A chat template")
        from textfeed.encoding.chat.template import ChatTemplate

        return ChatTemplate(**self.chat)

    def rendered(self, text: str | list[Any], tools: list[Any] | None) -> str:
        if isinstance(text, str) and tools is None:
            return text
        return self._compiled().with_tools(tools_of(tools)).render(messages_of(text))

    def companions(self, column: str) -> dict[str, Feature | None]:
        return {mask_column(column): AssistantMask()}

    def recipe(self) -> dict[str, Any]:
        chat: dict[str, Any] = {"template": digest_bytes(self.chat["source"].encode())}
        chat |= {key: self.chat[key] for key in ("tokens", "today")}
        chat |= {"library jinja2": version_of("jinja2")}
        return {"tokenizer": self.tokenizer.recipe(), "chat": chat}

    @contextlib.contextmanager
    def drafting(self, workers: int, watched: SpreadFunction | None = None) -> Iterator[Drafter]:
        template = self._compiled()
        from textfeed.encoding.chat.pipeline import ChatPipeline
        from textfeed.encoding.chat.turns import Turns

        turns = Turns(template)
        with SpreadFunction(turns, lambda: pickle.dumps(turns), workers) as spread:
            yield ChatPipeline(self.tokenizer, spread)

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings, attachments = super().export()
        return settings | {"chat": self.chat}, attachments

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        tokenizer = restore_pretrained(settings["tokenizer"], attachments["tokenizer"])
        chat = {key: settings["chat"][key] for key in ("source", "origin", "tokens", "today")}
        return cls(settings["tokens"], tokenizer, chat=chat)

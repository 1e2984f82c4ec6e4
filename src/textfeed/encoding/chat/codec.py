"""What a pretrained tokenizer does with a column of conversations. Jinja is imported only to render them."""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from textfeed._base.extras import require
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.identity.origins import version_of
from textfeed._base.workers import SpreadFunction
from textfeed.encoding.chat.mask import AssistantMask, mask_column
from textfeed.encoding.chat.messages import PLAIN_COLUMN, TOOLS_COLUMN, VARIABLES_COLUMN
from textfeed.encoding.chat.options import ChatOptions
from textfeed.encoding.codecs.codec import Codec
from textfeed.encoding.codecs.pretrained import PretrainedCodec
from textfeed.encoding.feature import Attachments, Drafter, Feature
from textfeed.encoding.tokenizers.huggingface import HuggingFace
from textfeed.encoding.tokenizers.locate import chat_settings, for_conversations, restore_pretrained
from textfeed.errors import UsageError

if TYPE_CHECKING:
    from textfeed.encoding.chat.turns import Turns

# Datasets that were saved before these settings existed lack them.
_DEFAULTS = {"variables": {}, "loss_on": "answers", "is_prompt": False, "refusal": "", "version": 1}
# Raise this when the same conversation and template get other ids or another mask. After a release, such a
# change also needs a new `chat_version`, so that stored loader states still fit.
_METHOD_VERSION = 4


@dataclass(eq=False, repr=False)
class ChatCodec(PretrainedCodec):
    """Lists of messages, stored as the ids of their rendering, which has all its special tokens already."""

    # The arguments of a `ChatTemplate` and of `Turns`. "source" is None without a template, and "today" is
    # empty unless the template shows the date.
    chat: dict[str, Any] = field(kw_only=True)

    holds_conversations = True
    other_columns = (TOOLS_COLUMN, VARIABLES_COLUMN, PLAIN_COLUMN)

    @classmethod
    def of(cls, codec: Codec, options: ChatOptions) -> Self:
        tokenizer = codec.tokenizer
        if not isinstance(tokenizer, HuggingFace):
            raise UsageError(f"conversations need a chat model's tokenizer.json, which {codec.name} is not")
        if codec.align:
            raise UsageError("align= is for texts and lists of words, not for conversations")
        tokenizer = for_conversations(tokenizer)
        settings = chat_settings(tokenizer)
        source, origin = settings["template"], f"{settings['file']} of {tokenizer.name}"
        refusal = ""
        if options.template is not None:
            source, origin = options.template or None, f"{options.origin} (for {tokenizer.name})"
        elif source is None:
            refusal = (
                f"{tokenizer.name} has no chat template. Give one with Text(chat_template=), or join the "
                "messages as plain text with chat_template=False"
            )
        if source is None and (options.variables or options.version == 1):
            raise UsageError(
                f"{options._replace(template=None).given} needs a chat template, and there is none"
            )
        if source and any(codec.tokens.get(role) is not None for role in ("start", "end")):
            raise UsageError("the chat template begins and ends a conversation, so start= and end= cannot")
        used = {
            name: each
            for name, each in settings["tokens"].items()
            if name in (source or "") or name == "eos_token"
        }
        today = datetime.date.today().isoformat() if "strftime_now" in (source or "") else ""
        chat = {"source": source, "origin": origin, "tokens": used, "today": today, "refusal": refusal}
        chat |= {"variables": options.variables, "loss_on": options.loss_on, "is_prompt": options.is_prompt}
        return cls(codec.tokens, tokenizer, chat=chat | {"version": options.version})

    def for_texts(self) -> PretrainedCodec:
        return PretrainedCodec(self.tokens, self.tokenizer)

    @property
    def date(self) -> str:
        return str(self.chat["today"])

    def on_date(self, date: str) -> Self:
        return replace(self, chat=self.chat | {"today": date})

    @functools.cached_property
    def _turns(self) -> Turns:
        require("jinja2", "A chat template")
        from textfeed.encoding.chat.template import ChatTemplate
        from textfeed.encoding.chat.turns import Turns

        chat = self.chat
        arguments = [chat[key] for key in ("source", "origin", "tokens", "today", "variables")]
        template = None if chat["source"] is None else ChatTemplate(*arguments)
        if template and chat["version"] == 1:
            from textfeed.encoding.chat.version_1 import FirstTurns

            return FirstTurns(template, chat["tokens"].get("eos_token") or "")
        return Turns(template, chat["refusal"], chat["loss_on"], chat["is_prompt"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_turns"}

    def _plain_ends(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids around a row that no template renders: those that `CausalLM` puts around a document."""
        ending = self.ids_of("end") or self.own_ids("ending", "end") or self.own_ids("eos", "end") or ()
        return self.ids_of("start"), () if self.chat["is_prompt"] else ending

    def rendered(self, text: str | list[Any], tools: list[Any] | None) -> str:
        if isinstance(text, str) and tools is None and not self.chat["is_prompt"]:
            return text
        turns = self._turns
        from textfeed.encoding.chat.turns import Row

        conversation = [{"role": "user", "content": text}] if isinstance(text, str) else text
        spans, template, _ = turns(Row(conversation, tools, None, True))
        start, end = ("", "") if template else map(self.decode, self._plain_ends())
        return start + "".join(spans).removeprefix(start).removesuffix(end) + end

    def companions(self, column: str) -> dict[str, Feature | None]:
        return {} if self.chat["is_prompt"] else {mask_column(column): AssistantMask()}

    def recipe(self) -> dict[str, Any]:
        source = self.chat["source"]
        chat: dict[str, Any] = {"template": source and digest_bytes(source.encode())}
        chat |= {key: self.chat[key] for key in ("tokens", "today", "loss_on", "is_prompt", "version")}
        chat |= {"variables": json.dumps(self.chat["variables"]), "joins any row": not self.chat["refusal"]}
        chat |= {"named tokens": dict(self.tokens), "ending": self.tokenizer.config.get("ending")}
        chat |= {"method": _METHOD_VERSION, "library jinja2": version_of("jinja2")}
        return {"tokenizer": self.tokenizer.recipe(), "chat": chat}

    @contextlib.contextmanager
    def drafting(
        self, workers: int, watched: SpreadFunction | None = None, threads: int = 1
    ) -> Iterator[Drafter]:
        turns = self._turns
        from textfeed.encoding.chat.outlines import Outlines
        from textfeed.encoding.chat.pipeline import ChatPipeline
        from textfeed.encoding.chat.stencils import Stencils

        stencils = Stencils(turns)
        with SpreadFunction(stencils, lambda: pickle.dumps(stencils), workers) as spread:
            outlines = Outlines(stencils, spread)
            yield ChatPipeline(self.tokenizer, outlines, self._plain_ends(), is_prompt=turns.is_prompt)

    def export(self) -> tuple[dict[str, Any], Attachments]:
        settings, attachments = super().export()
        return settings | {"chat": self.chat}, attachments

    @classmethod
    def restore(cls, settings: dict[str, Any], attachments: Attachments) -> Self:
        tokenizer = restore_pretrained(settings["tokenizer"], attachments["tokenizer"])
        chat = {key: settings["chat"][key] for key in ("source", "origin", "tokens", "today")}
        chat |= {key: settings["chat"].get(key, default) for key, default in _DEFAULTS.items()}
        return cls(settings["tokens"], tokenizer, chat=chat)

"""The arguments of `Text` that concern conversations."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from textfeed._base.identity.digests import FilePath
from textfeed.encoding.vocab import read_text
from textfeed.errors import UsageError, check_choice, show

LossOn = Literal["answers", "last_answer"]


class ChatOptions(NamedTuple):
    """`template` is a template's text, None for the tokenizer's own, or False for none at all."""

    template: str | Literal[False] | None = None
    variables: Mapping[str, Any] = {}
    loss_on: LossOn = "answers"
    is_prompt: bool = False
    version: int = 2
    origin: str = "chat_template="

    @classmethod
    def checked(
        cls,
        chat_template: FilePath | Literal[False] | None,
        chat_template_kwargs: Mapping[str, Any] | None,
        loss_on: LossOn,
        add_generation_prompt: bool,
        chat_version: int,
    ) -> Self:
        loss_on = check_choice("loss_on", loss_on, ("answers", "last_answer"))
        is_prompt = check_choice("add_generation_prompt", add_generation_prompt, (False, True))
        if is_prompt and loss_on != "answers":
            raise UsageError("add_generation_prompt=True makes prompts, which have no loss for loss_on=")
        version = check_choice("chat_version", chat_version, (1, 2))
        options = cls(None, _variables(chat_template_kwargs), loss_on, is_prompt, version)
        if version == 1 and (options != cls(version=1) or chat_template is False):
            raise UsageError("chat_version=1 takes a chat template, and no other option for conversations")
        if chat_template is None or chat_template is False or _is_jinja(chat_template):
            return options._replace(template=chat_template)  # type: ignore[arg-type]
        with contextlib.suppress(OSError, TypeError, RuntimeError):  # Not a path, or far too long for one.
            if (path := Path(chat_template).expanduser()).is_file():
                return options._replace(template=read_text(path), origin=str(chat_template))
        raise UsageError(
            f"chat_template= is a Jinja template's text or the path of its file, not {show(chat_template)}"
        )

    @property
    def given(self) -> str:
        """The first option that differs from its default, as in `"loss_on="`, or "" if none does."""
        differs = {
            "chat_template=": self.template is not None,
            "chat_template_kwargs=": self.variables,
            "loss_on=": self.loss_on != "answers",
            "add_generation_prompt=": self.is_prompt,
            "chat_version=": self.version == 1,
        }
        return next(filter(differs.get, differs), "")


def _is_jinja(given: object) -> bool:
    return isinstance(given, str) and ("{{" in given or "{%" in given)


def _variables(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, as it will come back from a saved dataset."""
    try:
        variables: dict[str, Any] = json.loads(json.dumps({} if given is None else {**given}))
    except (TypeError, ValueError):
        raise UsageError(f"chat_template_kwargs= is a dict of JSON values, not {show(given)}") from None
    return variables

"""Finds the assistant's part of a rendered conversation.

The result is the whole text cut into spans. Those at odd positions are the assistant's.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from textfeed.encoding.chat.messages import Message
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.errors import DataError

_PLACEHOLDER = re.compile("\ue000([0-9]+)\ue001")
_REMEMBERED_OUTLINES = 1024


def _placeholders(roles: Sequence[str]) -> list[Message]:
    return [{"role": role, "content": f"\ue000{number}\ue001"} for number, role in enumerate(roles)]


class Turns:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._outline = functools.lru_cache(_REMEMBERED_OUTLINES)(self._find_outline)

    def __reduce__(self) -> tuple[Any, ...]:
        return Turns, (self._template,)

    def __call__(self, messages: list[Message], tools: list[dict[str, Any]] | None = None) -> list[str]:
        template = self._template if tools is None else self._template.with_tools(tools)
        if template.has_tags:
            return template.cut_at_tags(messages)
        text = template.render(messages)
        if tools is not None:  # Few conversations would share an outline.
            return Turns(template)._compare_prefixes(messages, text)
        return self._fill_outline(messages, text) or self._compare_prefixes(messages, text)

    # Comparing prefixes takes time quadratic in the number of turns. So it is done once for each sequence of
    # roles, with placeholders as contents. That gives an outline: the spans as format strings. It is used for
    # any conversation whose rendering equals the outline filled with its contents.

    def _find_outline(self, roles: tuple[str, ...]) -> list[str]:
        messages = _placeholders(roles)
        try:
            spans = self._compare_prefixes(messages, self._template.render(messages))
        except DataError:  # Try again with the real messages, so that an error is about those.
            return []
        return [_PLACEHOLDER.sub(r"{\1}", each.replace("{", "{{").replace("}", "}}")) for each in spans]

    def _fill_outline(self, messages: list[Message], text: str) -> list[str] | None:
        contents: list[Any] = [None if "tool_calls" in each else each.get("content") for each in messages]
        if set(map(type, contents)) != {str}:
            return None
        outline = self._outline(tuple([message["role"] for message in messages]))
        for shown in (contents, map(str.strip, contents)):
            values = tuple(shown)
            spans = [each.format(*values) for each in outline]
            if "".join(spans) == text:
                return spans
        return None

    def _compare_prefixes(self, messages: list[Message], text: str) -> list[str]:
        """Find each answer by rendering the conversation up to it, without and with it."""
        spans, done = [], 0
        for number, message in enumerate(messages):
            if message["role"] == "assistant":
                start, end = self._locate(messages[: number + 1], text)
                if not done <= start < end:
                    raise self._unclear(f"it does not give message {number} a place of its own")
                spans += [text[done:start], text[start:end]]
                done = end
        return [*spans, text[done:]]

    def _locate(self, messages: list[Message], text: str) -> tuple[int, int]:
        """The character range in the whole `text` of the last of `messages`, a prefix of the conversation."""
        end_of_turn, trailer = self._ending
        try:
            prompt = self._template.render(messages[:-1], prompt=True)
            so_far = self._template.render(messages)
        except DataError as error:
            raise self._unclear(f"it fails on the part up to message {len(messages) - 1} ({error})") from None
        prompt = prompt if text.startswith(prompt) else prompt.rstrip()
        start = len(prompt)
        if not (text.startswith(prompt) and so_far.startswith(prompt)):
            raise self._unclear(
                f"the prompt for message {len(messages) - 1} is not how the whole text begins"
            )
        turn = so_far[start:].removesuffix(trailer)
        if text.startswith(turn, start):
            return start, start + len(turn)
        # Reasoning models drop the beginning of a turn once another follows.
        answer, found, _ = text[start:].partition(end_of_turn) if end_of_turn else ("", "", "")
        if not (answer.strip() and found and turn.endswith(answer + found) and turn.count(found) == 1):
            raise self._unclear(f"it rewrites message {len(messages) - 1} once others follow")
        return start, start + len(answer + found)

    @functools.cached_property
    def _ending(self) -> tuple[str, str]:
        """What follows an answer: its end of turn, and a trailer such as a newline that gets no loss."""
        render, messages = self._template.render, _placeholders(["user", "assistant", "user"])
        answer = messages[1]["content"]
        prompt = render(messages[:1], prompt=True)
        before, found, at_end = render(messages[:2]).partition(answer)
        in_middle = render(messages, prompt=True).partition(answer)[2]
        if not found:
            raise self._unclear("it does not show the content of an answer")
        has_no_prompt = prompt == render(messages[:1])
        if has_no_prompt and (before.strip() != prompt.strip() or not in_middle.startswith(at_end.rstrip())):
            raise self._unclear("it ignores add_generation_prompt, so a turn's heading looks like its text")
        end_of_turn = at_end.rstrip() or at_end
        if not in_middle.startswith(end_of_turn):  # The conversation may have an end token of its own.
            end_of_turn = end_of_turn.removesuffix(self._template.eos_token).rstrip() or end_of_turn
        return end_of_turn, at_end[len(end_of_turn) :]

    def _unclear(self, reason: str) -> DataError:
        return DataError(
            f"{self._template.origin} does not show which text is the assistant's: {reason}. Pass "
            "Text(chat_template=) a copy with {% generation %} and {% endgeneration %} around that text"
        )

"""Conversations as the first release rendered and masked them, so that its runs go on with the same batches.

A loader's state holds a digest of the ids and masks, so nothing here may ever change a result. An answer is
found by rendering the conversation up to it, without it and with it.
"""

from __future__ import annotations

from typing import Any

from textfeed.encoding.chat.marks import mark_text
from textfeed.encoding.chat.messages import REASONING_KEYS, Message, messages_of, tools_of
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.encoding.chat.turns import Rendering, Row, Turns
from textfeed.errors import DataError

_ROLES = {"human": "user", "gpt": "assistant"}


class FirstTurns(Turns):
    def __init__(self, template: ChatTemplate, eos_token: str) -> None:
        super().__init__(template, "", "answers", False)
        self._own_template, self._eos_token = template, eos_token
        self.has_local_borders = False

    def __reduce__(self) -> tuple[Any, ...]:
        return FirstTurns, (self._own_template, self._eos_token)

    def __call__(self, row: Row) -> Rendering:
        messages_of(row.conversation)  # Only for its checks.
        messages = list(map(_message, row.conversation))
        template = self._own_template.given(tools_of(row.tools), {})
        spans = template.cut_at_tags(messages)
        if not template.has_tags:
            spans = _cut_by_prefixes(template, messages, spans[0], *_ending(template, self._eos_token))
        return Rendering(spans, template, messages)


def _message(given: Message) -> Message:
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message:
        speaker = message.pop("from")
        message["role"] = _ROLES.get(speaker, speaker)
        if "value" in message:
            message["content"] = message.pop("value")
    if reasoning := [message[key] for key in REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    return message


def _ending(template: ChatTemplate, eos_token: str) -> tuple[str, str]:
    """What follows an answer: its end of turn, and a trailer such as a line break, which gets no loss."""
    roles = ("user", "assistant", "user")
    messages = [{"role": role, "content": mark_text(number)} for number, role in enumerate(roles)]
    at_end = template.render(messages[:2]).partition(mark_text(1))[2]
    in_middle = template.render(messages, prompt=True).partition(mark_text(1))[2]
    end_of_turn = at_end.rstrip() or at_end
    if not in_middle.startswith(end_of_turn):  # The conversation may have an end token of its own.
        end_of_turn = end_of_turn.removesuffix(eos_token).rstrip() or end_of_turn
    return end_of_turn, at_end[len(end_of_turn) :]


def _cut_by_prefixes(
    template: ChatTemplate, messages: list[Message], text: str, end_of_turn: str, trailer: str
) -> list[str]:
    spans, done = [], 0
    for number in (number for number, message in enumerate(messages) if message["role"] == "assistant"):
        prompt = template.render(messages[:number], prompt=True)
        prompt = prompt if text.startswith(prompt) else prompt.rstrip()
        so_far, start = template.render(messages[: number + 1]), len(prompt)
        turn = so_far[start:].removesuffix(trailer)
        if not text.startswith(turn, start):  # Reasoning models drop a turn's beginning once another follows.
            answer, found, _ = text[start:].partition(end_of_turn) if end_of_turn else ("", "", "")
            is_clear = answer.strip() and found and turn.endswith(answer + found) and turn.count(found) == 1
            turn = answer + found if is_clear else ""
        if not (turn and done <= start and text.startswith(prompt) and so_far.startswith(prompt)):
            raise DataError(f"{template.origin} needs chat_version=2 to find the answer in message {number}")
        spans += [text[done:start], turn]
        done = start + len(turn)
    return [*spans, text[done:]]

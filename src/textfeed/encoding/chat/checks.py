"""Checks that a rendering shows everything that a conversation holds."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from textfeed.encoding.chat.marks import Marked, mark_text, places_in, unmarked
from textfeed.encoding.chat.messages import REASONING_KEYS, Message, is_answer, parsed
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.encoding.chat.variants import function_of, plain_content, text_of
from textfeed.errors import DataError, show

_OTHER_VALUE = int(mark_text(0))  # No data holds it.


class LeftOut(DataError):
    """The template works, but does not show `count` things."""

    def __init__(self, cause: str, count: int = 1) -> None:
        super().__init__(cause)
        self.count = count


def refuse_reprs(messages: list[Message], text: str) -> None:
    """A template that is made for arguments as JSON text prints an object in Python's syntax."""
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        if isinstance(arguments := function_of(call).get("arguments"), str) and arguments not in text:
            shown = str(parsed(arguments))
            if shown.startswith("{'") and text.count(shown) > _times_said(shown, messages):
                raise DataError(f"the arguments {show(arguments)} are rendered as {show(shown)}")


def _times_said(sought: str, messages: list[Message]) -> int:
    """Reasoning often quotes the arguments in Python's syntax too."""
    said = (
        each for message in messages for each in (plain_content(message), message.get("reasoning_content"))
    )
    return sum(each.count(sought) for each in said if each)


def refuse_hidden(template: ChatTemplate, messages: list[Message], text: str, *, prompt: bool) -> None:
    """What cannot be marked is shown if the text changes without it."""
    for number, message in enumerate(messages):
        for what, value, rest in _unmarkable(message.get("content")):
            fewer, is_hidden = list(messages), False
            fewer[number] = message | {"content": rest}
            with contextlib.suppress(DataError):
                is_hidden = template.render(fewer, prompt=prompt) == text
            if is_hidden:
                raise LeftOut(_left_out(template, what, value, number, message, text[-70:]))


def _unmarkable(content: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each part such as an image, or a tool's result that is no text, with the content that lacks it."""
    if isinstance(content, list):
        for place, part in enumerate(content):
            if text_of(part) is None and not (isinstance(part, dict) and part.get("type") in REASONING_KEYS):
                yield "a part", part, content[:place] + content[place + 1 :]
    elif isinstance(content, dict) and content:  # It keeps its keys, since a template may show those alone.
        yield "the content", content, dict.fromkeys(content, _OTHER_VALUE)
    elif not isinstance(content, str | None):
        yield "the content", content, ""


def refuse_left_out(template: ChatTemplate, marked: Marked, text: str) -> None:
    """`text` is the rendering of `marked`."""
    marks, places = marked.marks, places_in(text)
    missing = [
        number
        for number, mark in enumerate(marks)
        if number not in places
        and mark.text.strip()
        and not _is_old_reasoning(template, marked, number)
        and not _is_named_by_id(marked, number, text)
    ]
    if missing:
        number, what, value, _ = marks[missing[0]]
        start = max((place for mark, place in places.items() if mark < missing[0]), default=0)
        there = unmarked(text[:start])[-10:] + unmarked(text[start:])[:60]
        raise LeftOut(_left_out(template, what, value, number, marked.messages[number], there), len(missing))


def _is_named_by_id(marked: Marked, number: int, text: str) -> bool:
    """Some templates show a call's id in place of its name, and expect one like `functions.NAME:0`."""
    mark = marked.marks[number]
    ids = [str(call.get("id")) for call in marked.messages[mark.message].get("tool_calls", ())]
    name = re.compile(rf"\b{re.escape(mark.text)}\b")
    return mark.what == "the tool call" and any(name.search(each) and each in text for each in ids)


def _is_old_reasoning(template: ChatTemplate, marked: Marked, number: int) -> bool:
    mark, messages = marked.marks[number], marked.messages
    answer = messages[mark.message]
    if not is_answer(answer) or mark.message == len(messages) - 1:
        return False
    if mark.may_be_reasoning or "tool_calls" not in answer:
        return mark.may_be_reasoning
    # Some templates take the text beside a tool call for reasoning: they show it only until the task is done.
    question = next((each for each in messages if each["role"] == "user"), answer)
    return mark.what in ("the content", "a part") and number in places_in(template.render([question, answer]))


def _left_out(
    template: ChatTemplate, what: str, value: Any, number: int, message: Message, there: str
) -> str:
    return (
        f"{template.origin} leaves out {what} {show(value)} of message {number} ({show(message['role'])}): "
        f"it renders {show(there)}. Pass Text(chat_template=) one that shows it, move or remove it with "
        "`map` before `encode`, or leave such rows out with read(skip_bad_rows=True)"
    )

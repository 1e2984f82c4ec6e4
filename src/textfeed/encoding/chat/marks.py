"""Puts marks into a conversation's texts, so that a rendering shows where each went, or that it did not.

A mark is a run of digits, which escaping and changes of case leave alone. It stands at the end of a word
outside markup, where it is least likely to change what the template does. The caller checks that it did not.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from textfeed.encoding.chat.messages import REASONING_KEYS, Message
from textfeed.encoding.chat.variants import function_of, text_of, with_function

# Control tokens such as <|im_end|>, </think> and [/INST].
TAG = r"<[^<>\s]{1,64}>|\[/?[A-Z_]{2,32}\]|\[\|\w{1,32}\|\]"
# Renderings are compared in these units, so that no border falls inside a tag or a word.
ATOM = re.compile(rf"{TAG}|\w+|.", re.DOTALL)

_PREFIX = str(secrets.randbelow(9 * 10**15) + 10**15)  # It is random, so no data holds it.
_MARK = re.compile(_PREFIX + "([0-9]{7})")
_WORD = re.compile(rf"{TAG}|[/\\]\w+|(\w+)")
_TAIL_CHARACTERS = 256

Placing = Callable[[str], list[int]]


def _word_ends(text: str) -> list[int]:
    """After the first word and the last."""
    first = next((found.end() for found in _WORD.finditer(text) if found[1]), None)
    if first is None:
        return []
    for start in (text.rfind(" ", 0, max(len(text) - _TAIL_CHARACTERS, 0)), 0):
        if ends := [found.end() for found in _WORD.finditer(text, max(start, first)) if found[1]]:
            return [first, ends[-1]]
    return [first]


def _end(text: str) -> list[int]:
    return [end] if (end := len(text.rstrip())) else []


def _words_and_end(text: str, *, after_tag: bool) -> list[int]:
    """What follows the last tag needs a mark even if it has no word, since the rest may be dropped."""
    places, end, tag_end = _word_ends(text), len(text.rstrip()), _last_tag_end(text)
    if places and places[-1] > tag_end:
        return places
    return [*places, end] if end > tag_end or after_tag else places


# They are tried in this order, until the marks change nothing else in the rendering.
PLACINGS: tuple[Placing, ...] = (
    lambda text: _words_and_end(text, after_tag=True),
    lambda text: _words_and_end(text, after_tag=False),
    _word_ends,
    _end,
)


class Mark(NamedTuple):
    message: int
    what: str  # For errors, as in "the content".
    text: str
    may_be_reasoning: bool


class Marked:
    """`messages` has the marks. `marks` says what each of them stands for, by its number."""

    def __init__(self, messages: list[Message], placing: Placing) -> None:
        self._placing = placing
        self.marks: list[Mark] = []
        self.messages = [self._message(number, message) for number, message in enumerate(messages)]

    def _message(self, number: int, given: Message) -> Message:
        message, has_calls = dict(given), "tool_calls" in given
        if isinstance(reasoning := given.get("reasoning_content"), str) and reasoning.strip():
            marked = self._text(Mark(number, "the reasoning", reasoning, True))
            message |= {key: marked for key in REASONING_KEYS if given.get(key) == reasoning}
        content = given.get("content")
        if isinstance(content, str) and (content.strip() or not has_calls):
            message["content"] = self._content(number, "the content", content)
        elif isinstance(content, list) and content:
            message["content"] = [self._part(number, part) for part in content]
        elif isinstance(content, dict):
            message["content"] = self._object(number, "the content", content)
        if has_calls:
            message["tool_calls"] = [self._call(number, call) for call in given["tool_calls"]]
        return message

    def _part(self, number: int, part: Any) -> Any:
        if (text := text_of(part)) is None:
            is_object = isinstance(part, dict)
            if is_object and part.get("type") in REASONING_KEYS:
                return self._object(number, "the reasoning", part, may_be_reasoning=True)
            return part
        marked = self._content(number, "a part", text)
        # A template that prints the list itself prints this key too, and so is found out.
        return marked if isinstance(part, str) else part | {"text": marked, "\0": ""}

    def _call(self, number: int, call: dict[str, Any]) -> dict[str, Any]:
        function = dict(function_of(call))
        name, arguments = function.get("name"), function.get("arguments")
        if isinstance(name, str):
            function["name"] = name + self._new(Mark(number, "the tool call", name, False))
        if isinstance(arguments, dict):
            function["arguments"] = self._object(number, "the argument", arguments)
        elif isinstance(arguments, str) and _word_ends(arguments):
            function["arguments"] = self._text(Mark(number, "the arguments", arguments, False))
        return with_function(call, function)

    def _object(self, number: int, what: str, given: dict[str, Any], may_be_reasoning: bool = False) -> Any:
        return given | {
            key: self._text(Mark(number, what, value, may_be_reasoning))
            for key, value in given.items()
            if isinstance(value, str) and value.strip() and key != "type"
        }

    def _content(self, number: int, what: str, text: str) -> str:
        """An answer may begin with reasoning, which ends in a tag."""
        return self._text(Mark(number, what, text, False), reasoning_end=_last_tag_end(text))

    def _text(self, mark: Mark, reasoning_end: int = 0) -> str:
        text, pieces, done = mark.text, [], 0
        for place in self._placing(text):
            own = (
                mark._replace(what="the reasoning", may_be_reasoning=True) if place < reasoning_end else mark
            )
            pieces += [text[done:place], self._new(own)]
            done = place
        return "".join(pieces) + text[done:]

    def _new(self, mark: Mark) -> str:
        self.marks.append(mark)
        return mark_text(len(self.marks) - 1)


def _last_tag_end(text: str) -> int:
    has_tags = "<" in text or "[/" in text
    return max((found.end() for found in re.finditer(TAG, text)), default=0) if has_tags else 0


def mark_text(number: int) -> str:
    return f"{_PREFIX}{number:07}"


def places_in(text: str) -> dict[int, int]:
    """For each mark in `text`, where its first occurrence ends."""
    return {int(found[1]): found.end() for found in reversed(list(_MARK.finditer(text)))}


def unmarked(text: str) -> str:
    return _MARK.sub("", text)

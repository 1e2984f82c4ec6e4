"""The ways to hand one conversation to a template. Templates differ in which they understand.

Content is a string or a list of parts. A tool call's arguments are an object or JSON text. A message that
only calls tools has no content, an empty one, or None.
"""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

from textfeed.encoding.chat.messages import Message, parsed

_Change = Callable[[Message], Message]


def variants_of(messages: list[Message]) -> Iterator[list[Message]]:
    """Each distinct one, beginning with that which changes least."""
    contents = (_unchanged, _with_string, with_parts)
    calls = (_calls_with(_object), _calls_with(_text), _calls_with(_object, nested=True))
    blanks = (_unchanged, _blank_as(""), _blank_as(None))
    seen = []
    for blank, call, content in itertools.product(blanks, calls, contents):
        if (variant := [content(call(blank(message))) for message in messages]) not in seen:
            seen.append(variant)
            yield variant


def text_of(part: Any) -> str | None:
    """None for a part that is no text, such as an image."""
    if isinstance(part, dict) and part.get("type", "text") in ("text", "input_text", "output_text"):
        part = part.get("text")
    return part if isinstance(part, str) else None


def plain_content(message: Message) -> str | None:
    """None if a string cannot hold it."""
    content = message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    texts = [text for text in map(text_of, content) if text is not None]
    return "".join(texts) if len(texts) == len(content) else None


def function_of(call: dict[str, Any]) -> dict[str, Any]:
    nested = call.get("function")
    return nested if isinstance(nested, dict) else call


def with_function(call: dict[str, Any], function: dict[str, Any]) -> dict[str, Any]:
    return function if function_of(call) is call else call | {"function": function}


def _unchanged(message: Message) -> Message:
    return message


def _with_string(message: Message) -> Message:
    text = plain_content(message)
    if text is None and message["role"] == "tool" and "content" in message:
        text = _text(message["content"])
    return message if text is None else message | {"content": text}


def with_parts(message: Message) -> Message:
    is_string = isinstance(content := message.get("content"), str)
    return message | {"content": [{"type": "text", "text": content}]} if is_string else message


def _object(arguments: Any) -> Any:
    value = parsed(arguments) if arguments != "" else {}
    return value if isinstance(value, dict) else arguments


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _calls_with(convert: Callable[[Any], Any], *, nested: bool = False) -> _Change:
    def changed(call: dict[str, Any]) -> dict[str, Any]:
        function = function_of(call)
        if nested and function is call:
            call = {"type": "function", **call, "function": function}
        if "arguments" in function:
            function = function | {"arguments": convert(function["arguments"])}
        return with_function(call, function)

    def change(message: Message) -> Message:
        calls = message.get("tool_calls")
        return message | {"tool_calls": list(map(changed, calls))} if calls else message

    return change


def _blank_as(blank: str | None) -> _Change:
    def change(message: Message) -> Message:
        is_blank = "content" not in message or ("tool_calls" in message and not message["content"])
        return message | {"content": blank} if is_blank else message

    return change

"""Conversations and tools as datasets have them, in the form that chat templates take."""

import contextlib
import json
from typing import Any

from textfeed.errors import DataError, show

Message = dict[str, Any]
TOOLS_COLUMN = "tools"

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"} | {
    role: role for role in ("system", "user", "assistant", "tool")
}
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


def messages_of(conversation: Any) -> list[Message]:
    if not isinstance(conversation, list) or not conversation:
        raise DataError(f"a conversation is a list of at least one message, not {show(conversation)}")
    return list(map(_message, conversation))


def _message(given: Any) -> Message:
    if not isinstance(given, dict):
        raise DataError(f"a message is a dict with a role and content, not {show(given)}")
    if len(given) == 2 and type(given.get("role")) is type(given.get("content")) is str:
        return given
    # As in transformers, a message loses its own nulls and keeps those further down.
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and isinstance(speaker := message.pop("from", None), str):
        if speaker not in _SHAREGPT_ROLES:
            raise DataError(f"a message is from {show(speaker)}; give it a role and content with `map`")
        message["role"] = _SHAREGPT_ROLES[speaker]
        if "value" in message:
            message["content"] = message.pop("value")
    # Templates know the reasoning under two of its names.
    if reasoning := [message[key] for key in _REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    says_something = reasoning or "content" in message or message.get("tool_calls")
    if not isinstance(message.get("role"), str) or not says_something:
        raise DataError(f"a message needs a role, and content or tool_calls, unlike {show(given)}")
    return message


def tools_of(given: Any) -> list[dict[str, Any]] | None:
    tools = given
    if isinstance(given, str):  # Many datasets keep them as JSON text, to get them into Parquet.
        with contextlib.suppress(ValueError, RecursionError):
            tools = json.loads(given or "null")
    if tools is None or (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        return tools
    raise DataError(f"the tools of a conversation are a list of JSON schemas, not {show(given)}")

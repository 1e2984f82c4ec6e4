"""Conversations, tools and variables as rows have them, checked and in the form that chat templates take."""

import contextlib
import json
from typing import Any

from textfeed.encoding.chat.dialects import standard_message
from textfeed.errors import DataError, show

Message = dict[str, Any]

# The columns that are read beside a column of conversations.
TOOLS_COLUMN = "tools"
VARIABLES_COLUMN = "chat_template_kwargs"
PLAIN_COLUMN = "is_plain_text"

# Messages with this role are parts of a plain document, which no template renders.
DOCUMENT_ROLE = "text"
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_WEIGHT_KEYS = ("weight", "loss_weight", "train")


def messages_of(conversation: Any) -> list[Message]:
    if not isinstance(conversation, list) or not conversation:
        raise DataError(f"a conversation is a list of at least one message, not {show(conversation)}")
    return list(map(_message, conversation))


def _message(given: Any) -> Message:
    message = standard_message(given)
    content, calls = message.get("content", ""), message.get("tool_calls", [])
    if not isinstance(content, str | list) and message["role"] != "tool":
        raise DataError(f"a message's content is a string or a list of parts, not {show(content)}")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise DataError(f"a message's tool_calls are a list of objects, not {show(calls)}")
    if not calls:  # Some templates take the key alone for a call.
        message.pop("tool_calls", None)
    # Templates know the reasoning under two of its names.
    if reasoning := [message[key] for key in REASONING_KEYS if key in message]:
        if not isinstance(chosen := next(filter(None, reasoning), ""), str):
            raise DataError(f"a message's reasoning is a string, not {show(chosen)}")
        message = {"thinking": chosen, **message} | {"thinking": chosen, "reasoning_content": chosen}
    return message


def is_answer(message: Message) -> bool:
    return message["role"] in ("assistant", DOCUMENT_ROLE)


def has_weight(message: Message) -> bool:
    weights = [message.get(key, 1) for key in _WEIGHT_KEYS]
    if odd := [weight for weight in weights if weight not in (0, 1)]:
        raise DataError(f"an answer is learned or not, so its weight is 1 or 0, not {show(odd[0])}")
    return all(weights)


def without_weight(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in _WEIGHT_KEYS}


def parsed(given: Any) -> Any:
    """The value of JSON text, and anything else as it is. Objects get into Parquet more easily as text."""
    if isinstance(given, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(given or "null")
    return given


def tools_of(given: Any) -> list[dict[str, Any]] | None:
    tools = parsed(given)
    if tools is None or (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        return tools
    raise DataError(f"the tools of a conversation are a list of JSON schemas, not {show(given)}")


def variables_of(given: Any) -> dict[str, Any]:
    variables = parsed(given)
    if variables is None or isinstance(variables, dict):
        return variables or {}
    raise DataError(f"{VARIABLES_COLUMN} is an object of the template's variables, not {show(given)}")

"""Messages and tools as datasets spell them, respelled as transformers and OpenAI do today."""

import contextlib
import json
from typing import Any

from textfeed.errors import DataError, show

# ShareGPT's speakers whose `value` is simply what they say.
SPEAKERS = {"human": "user", "gpt": "assistant", "observation": "tool"} | {
    role: role for role in ("system", "user", "assistant", "tool")
}
_OTHER_SPEAKERS = {
    **dict.fromkeys(("model", "bot", "chatgpt", "bing", "bard"), "assistant"),
    **dict.fromkeys(("function", "function_response", "tool_response"), "tool"),
}
_CALLERS = ("function_call", "tool_call")
_SAYING_KEYS = ("content", "reasoning_content", "thinking", "reasoning")


def standard_message(given: Any) -> dict[str, Any]:
    """The message with a `role`, and with its text, reasoning and tool calls under their usual keys."""
    if not isinstance(given, dict):
        raise DataError(f"a message is a dict with a role and content, not {show(given)}")
    if len(given) == 2:  # Nearly every message.
        speaker, said = given.get("role") or given.get("from"), given.get("content", given.get("value"))
        if type(speaker) is type(said) is str and speaker in SPEAKERS:
            return {"role": SPEAKERS[speaker], "content": said}
    # As in transformers, a message loses its own nulls and keeps those further down.
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and isinstance(speaker := message.pop("from", None), str):
        content = {"content": message.pop("value")} if "value" in message else {}
        message = {"role": _role_of(speaker), **content, **message}
    if not isinstance(role := message.get("role"), str):
        raise DataError(f"a message needs a role, unlike {show(given)}")
    if role in _CALLERS and "content" in message:
        message |= {"role": "assistant", "content": "", "tool_calls": _calls(message["content"])}
    else:
        message["role"] = "tool" if role == "function" else SPEAKERS.get(role, role)
    if "function_call" in message:  # OpenAI's older form.
        message["tool_calls"] = [*message.get("tool_calls", ()), *_calls(message.pop("function_call"))]
    if isinstance(parts := message.get("content"), list) and parts and all(map(_is_valued_part, parts)):
        message |= _from_valued_parts(parts)
    if not message.get("tool_calls") and message.keys().isdisjoint(_SAYING_KEYS):
        raise DataError(f"a message needs a role, and content or tool_calls, unlike {show(given)}")
    return message


def _role_of(speaker: str) -> str:
    name = speaker.lower()
    if role := name if name in _CALLERS else SPEAKERS.get(name) or _OTHER_SPEAKERS.get(name):
        return role
    raise DataError(f"a message is from {show(speaker)}; give it a role, as with as_chat(roles=)")


def _is_valued_part(part: Any) -> bool:
    """LLaMA-Factory keeps text, reasoning and tool calls alike in parts with a `value`."""
    is_part = isinstance(part, dict) and isinstance(part.get("value"), str)
    return is_part and part.get("type") in ("text", "reasoning", "tool_call")


def _from_valued_parts(parts: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {"content": ""}
    for part in parts:
        if part["type"] == "tool_call":
            message.setdefault("tool_calls", []).extend(_calls(part["value"]))
        else:
            key = "content" if part["type"] == "text" else "reasoning_content"
            message[key] = message.get(key, "") + part["value"]
    return message


def _calls(given: Any) -> list[dict[str, Any]]:
    if calls := _functions(given):
        return calls
    raise DataError(f"a tool call is JSON with a name and arguments, not {show(given)}")


def standard_tools(given: Any) -> list[dict[str, Any]]:
    if (tools := _functions(given)) is None:
        raise DataError(f"the tools of a conversation are a list of JSON schemas, not {show(given)}")
    return tools


def _functions(given: Any) -> list[dict[str, Any]] | None:
    """One or more tools or calls, perhaps as JSON text, each as `{"type": "function", "function": ...}`."""
    found = _parsed(given)
    items = list(map(_parsed, found)) if isinstance(found, list) else [found]
    if not all(isinstance(item, dict) and item.keys() & {"name", "function", "type"} for item in items):
        return None
    return [
        {"type": "function", "function": item} if "name" in item and "function" not in item else item
        for item in items
    ]


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value

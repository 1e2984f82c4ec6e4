"""What `as_chat` makes of one row. The cells are named by their parts; an empty cell is not among them."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from textfeed.encoding.chat.dialects import standard_message
from textfeed.encoding.chat.messages import DOCUMENT_ROLE, Message
from textfeed.errors import DataError, show

Conversation = list[Message]
Cells = Mapping[str, Any]
INPUT_SEPARATOR = "\n"
_UP_TO_LAST_SPACE = re.compile(r".*\S(?=\s)", re.DOTALL)


def conversation_of(cells: Cells, roles: Mapping[str, str]) -> Conversation:
    if "text" in cells:
        return [_said(DOCUMENT_ROLE, cells["text"])]
    history, prompt = _history(cells, roles), _prompt(cells, roles)
    if "completion" in cells:
        # Alpaca's history is learned too, unless a label judges the completion alone.
        history = _unlearned(history) if "label" in cells else history
        whole = history + _continued(prompt, _turns(cells["completion"], "assistant", roles))
    elif "label" in cells:
        whole = _continued(history + prompt[:-1], prompt[-1:])
    else:
        whole = history + prompt
    return _with_system(whole, cells)


def pair_of(cells: Cells, roles: Mapping[str, str]) -> list[Conversation]:
    """The chosen and the rejected conversation, whole, in which only the completions are learned."""
    given = [cells["chosen"], cells["rejected"]]
    prompt = _history(cells, roles) + _prompt(cells, roles)
    if not prompt and all(isinstance(each, str) for each in given):
        if "system" in cells:
            raise DataError("a system prompt needs a prompt; name its column with prompt=")
        return _transcripts(given)
    sides = [_turns(each, "assistant", roles) for each in given]
    if _hold_prompt(sides, prompt):
        if not (shared := min(_shared_length(*sides), *(len(side) - 1 for side in sides))):
            raise DataError(
                "chosen and rejected begin with different messages; if the prompt has a column of its own, "
                "name it with prompt="
            )
        prompt, sides = sides[0][:shared], [side[shared:] for side in sides]
    return [_with_system(_continued(prompt, side), cells) for side in sides]


def _said(role: str, content: Any) -> Message:
    if not isinstance(content, str):
        raise DataError(f"expected text, not {show(content)}")
    return {"role": role, "content": content}


def _turns(value: Any, role: str, roles: Mapping[str, str]) -> Conversation:
    """A list of messages, one message, or what `role` says."""
    if isinstance(value, dict):
        value = value.get("messages", [value])  # OpenAI's preference files have their prompt in there.
    if type(value) in (int, float):  # Beside 1.5, a file's 2 has become 2.0.
        value = str(value).removesuffix(".0")
    if isinstance(value, str):
        return [_said(role, value)]
    if not isinstance(value, list) or not value:
        raise DataError(f"expected text or a list of at least one message, not {show(value)}")
    return [standard_message(_renamed(message, roles) if roles else message) for message in value]


def _renamed(message: Any, roles: Mapping[str, str]) -> Any:
    if not isinstance(message, dict):
        return message
    key = "from" if message.get("role") is None else "role"
    speaker = message.get(key)
    if not isinstance(speaker, str) or speaker not in roles:
        return message
    spelled = {"from": "role", "value": "content"} if key == "from" else {}
    return {spelled.get(name, name): each for name, each in message.items()} | {"role": roles[speaker]}


def _prompt(cells: Cells, roles: Mapping[str, str]) -> Conversation:
    if "messages" in cells:
        if not isinstance(cells["messages"], list | dict):
            raise DataError(f"a conversation is a list of messages, not {show(cells['messages'])}")
        return _turns(cells["messages"], "user", roles)
    if "input" in cells:
        texts = [_said("user", cells[part])["content"] for part in ("prompt", "input")]
        return [_said("user", INPUT_SEPARATOR.join(texts))]
    return _turns(cells["prompt"], "user", roles) if "prompt" in cells else []


def _history(cells: Cells, roles: Mapping[str, str]) -> Conversation:
    pairs = cells.get("history", [])
    if isinstance(pairs, str):  # A CSV file has the list as text.
        with contextlib.suppress(ValueError, RecursionError):
            pairs = json.loads(pairs)
    if pairs and isinstance(pairs, list) and isinstance(pairs[0], dict):
        return _turns(pairs, "user", roles)
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise DataError(f"a history is a list of [question, answer] pairs, not {show(pairs)}")
    return [message for pair in pairs for message in map(_said, ("user", "assistant"), pair)]


def _with_system(conversation: Conversation, cells: Cells) -> Conversation:
    if "system" not in cells:
        return conversation
    system = _said("system", cells["system"])
    if conversation[0]["role"] != "system":
        return [system, *conversation]
    if conversation[0].get("content") != system["content"]:
        raise DataError(
            f"the system prompt {show(system['content'])} differs from the conversation's own. "
            "To leave the column out, pass system=False"
        )
    return conversation


def _unlearned(turns: Conversation) -> Conversation:
    return [message | {"weight": 0} if message["role"] == "assistant" else message for message in turns]


def _continued(prompt: Conversation, completion: Conversation) -> Conversation:
    if not any(message["role"] in ("assistant", DOCUMENT_ROLE) for message in completion):
        raise DataError(f"the completion has no message of the assistant's: {show(completion)}")
    if not prompt:
        raise DataError("the answer has no prompt")
    if prompt[-1]["role"] == completion[0]["role"] == "assistant":
        raise DataError(
            f"the prompt ends with an answer already, before {show(completion[0].get('content'))}. "
            "If the conversation is whole, name its column with messages="
        )
    if completion[0]["role"] == "system" or prompt[-1]["role"] == completion[0]["role"] == "user":
        raise DataError(
            f"the completion begins with a prompt of its own, {show(completion[0].get('content'))}. "
            "To leave the column of prompts out, pass prompt=False"
        )
    return _unlearned(prompt) + completion


def _hold_prompt(sides: list[Conversation], prompt: Conversation) -> bool:
    """Some datasets have whole conversations, and repeat their beginning in a column of prompts."""
    if any(side[0]["role"] == "assistant" for side in sides):
        return False
    said = [message.get("content") for side in sides for message in side]
    return all(message.get("content") in said for message in prompt)


def _shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def _transcripts(texts: list[str]) -> list[Conversation]:
    """Two texts that begin alike. That may end within an answer, so they stay out of any chat template."""
    shared = texts[0][: _shared_length(*texts)]
    # A cut between words keeps tokens whole. Some scripts have no spaces.
    prompt = found[0] if (found := _UP_TO_LAST_SPACE.match(shared)) else shared
    if not prompt:
        raise DataError("chosen and rejected do not begin alike; name the column of prompts with prompt=")
    unlearned = _said(DOCUMENT_ROLE, prompt) | {"weight": 0}
    return [[unlearned, _said(DOCUMENT_ROLE, text[len(prompt) :])] for text in texts]

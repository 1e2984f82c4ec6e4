"""The options for conversations: `--chat`, which stands for `Dataset.as_chat`, and those of the template."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from click import Choice, Option

from textfeed.batching.screening import scan
from textfeed.cli.failures import Failure, refuse
from textfeed.cli.options import converted, given
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.errors import UsageError, show_all


def _pairs(values: Sequence[str]) -> dict[str, str]:
    parts = [value.partition("=") for value in values]
    if bad := [value for value, (name, sign, _) in zip(values, parts, strict=True) if not (name and sign)]:
        raise ValueError(f"{bad[0]!r} is not NAME=VALUE")
    if len(pairs := {name: value for name, _, value in parts}) < len(parts):
        raise ValueError("a name is given twice")
    return pairs


def _parts(values: Sequence[str]) -> dict[str, str | Literal[False]]:
    from textfeed.forms.columns import USUAL_NAMES

    pairs = _pairs(values)
    if unknown := [part for part in pairs if part not in USUAL_NAMES]:
        raise ValueError(f"{unknown[0]!r} is none of the parts {show_all(USUAL_NAMES)}")
    return {part: column or False for part, column in pairs.items()}


def _variables(values: Sequence[str]) -> dict[str, Any]:
    def parsed(text: str) -> Any:
        try:
            # As a string, Python's False would count as true in a template.
            return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            return text

    return {name: parsed(text) for name, text in _pairs(values).items()}


CHAT_OPTIONS = [
    Option(
        ["--chat"],
        is_flag=True,
        default=None,
        help="Read Alpaca, ShareGPT, OpenAI, prompt and completion, or preference rows as conversations.",
    ),
    Option(
        ["--chat-column", "chat_columns"],
        metavar="PART=COLUMN",
        multiple=True,
        callback=converted(_parts),
        help="Name a column for --chat, as in prompt=question. PART= uses none. You may repeat it.",
    ),
    Option(
        ["--chat-role", "roles"],
        metavar="SPEAKER=ROLE",
        multiple=True,
        callback=converted(_pairs),
        help="Give an unusual speaker a role, as in customer=user. You may repeat it.",
    ),
]
# They have the names of `Text`'s options.
TEMPLATE_OPTIONS = [
    Option(
        ["--chat-template"],
        metavar="FILE",
        callback=converted(lambda value: False if value.lower() == "none" else value),
        help="Render conversations with this Jinja template. Give 'none' to join messages as plain text.",
    ),
    Option(
        ["--chat-variable", "chat_template_kwargs"],
        metavar="NAME=VALUE",
        multiple=True,
        callback=converted(_variables),
        help="Set a variable of the template, as in enable_thinking=false. You may repeat it.",
    ),
    Option(
        ["--loss-on"], type=Choice(["answers", "last_answer"]), help="Learn every answer, or only the last."
    ),
    Option(["--add-generation-prompt"], is_flag=True, default=None, help="Encode conversations as prompts."),
]


def as_chat_if_asked(data: Dataset, values: Mapping[str, Any]) -> Dataset:
    if not values["chat"]:
        refuse(given(CHAT_OPTIONS, values), "needs --chat")
        return data
    try:
        return data.as_chat(**values["chat_columns"] or {}, roles=values["roles"])
    except UsageError as error:
        flags = "On the command line, prompt='question' is --chat-column prompt=question, and so on"
        raise Failure(str(error), flags * ("=" in str(error))) from None


def chat_columns(columns: Sequence[str]) -> list[str]:
    """The conversations among the columns of what `as_chat` gave."""
    return ["chosen", "rejected"] if columns and columns[0] == "chosen" else ["messages"]


def without_long_rows(data: Dataset) -> Dataset:
    """The rows in which no text is longer than its feature's `max_length`."""
    fits = np.ones(len(data), bool)
    for name, text in data.features.items():
        for rows in scan(len(data)) if isinstance(text, Text) and text.max_length else ():
            fits[rows] &= (
                data.rows.locate(name, rows, values=False).lengths + len(text.template) <= text.max_length
            )
    if len(data) and not fits.any():
        raise UsageError("every row is longer than max_length=")
    return data if fits.all() else data[fits]

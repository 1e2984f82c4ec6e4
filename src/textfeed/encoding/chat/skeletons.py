"""Takes a row apart in Python, into a skeleton and the values that were cut out of it.

The skeleton has a placeholder for each core (see `shapes`), and a stand-in for each tool's schema and each
call's arguments. A stand-in proves something only if the template does nothing but print it as JSON (see
`observing`). For a template that looks into those objects, the skeleton keeps the schemas, and replaces the
arguments' strings, numbers and keys one by one, as far as the template allows. Fewer rows then share it.
"""

from __future__ import annotations

import enum
import functools
import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from textfeed.encoding.chat.messages import parsed
from textfeed.encoding.chat.observing import AS_JSON, STAND_IN, made_up_number, placeholder
from textfeed.encoding.chat.shapes import TEXT_KEYS
from textfeed.encoding.chat.template import as_json
from textfeed.encoding.chat.turns import Row
from textfeed.encoding.chat.variants import plain_content

_VARYING = frozenset(TEXT_KEYS)
# A stand-in has two keys in falling order, so that its JSON shows the indent, separators and any sorting.
SECOND = AS_JSON
_decode = json.JSONDecoder().raw_decode
_placeholder = functools.lru_cache(None)(placeholder)

Writer = Callable[[Any], str]


class Blank(NamedTuple):
    slot: int
    write: Writer


Span = list[str | Blank]


class Stencil(NamedTuple):
    """The rendering of a skeleton."""

    spans: list[Span]
    needles: set[str]
    is_plain: bool = False


def slots_of(spans: list[Span]) -> set[int]:
    return {each.slot for span in spans for each in span if type(each) is Blank}


class Kept(enum.IntEnum):
    """How much of a call's arguments a skeleton keeps. Each level includes those before it."""

    NOTHING = 0
    STRUCTURE = 1
    KEYS = 2
    NUMBERS = 3


class Opens(NamedTuple):
    """What a template looks into."""

    tools: bool
    arguments: Kept


def object_of(given: Any) -> tuple[dict[str, Any], Any] | None:
    """Both parsed and as given, if a stand-in can take its place."""
    try:
        value, end = _decode(given) if type(given) is str else (given, None)
    except (ValueError, RecursionError):
        return None
    return (value, given) if type(value) is dict and value and (end is None or end == len(given)) else None


class Skeleton:
    """`values[i]` fills the slot `i`: a core, a number, or what `object_of` gives.

    `key` is the skeleton as JSON, and `messages` has that of each message, whose slots begin at `firsts`.
    """

    def __init__(self, row: Row, cutter: re.Pattern[str], opens: Opens) -> None:
        self._cut, self._kept = cutter.split, opens.arguments
        self.values: list[Any] = []
        self.cores: list[str] = []
        self.messages, self.firsts = [], [0]
        for message in row.conversation:
            self.messages.append(as_json(self.of_item(message)))
            self.firsts.append(len(self.values))
        given, cells = parsed(row.tools), as_json(row[2:])
        tools = list(map(self.of_tool, given)) if type(given) is list and not opens.tools else row.tools
        self.key = f"[[{','.join(self.messages)}],{as_json(tools)},{cells[1:]}"
        self.setting = cells, given is None, not given

    def holds(self, needles: set[str]) -> bool:
        cores = "\0".join(self.cores)
        return any(needle in cores for needle in needles)

    def filled(self, spans: list[Any], base: int = 0) -> list[str]:
        values = self.values
        return [
            "".join([each if type(each) is str else each[1](values[base + each[0]]) for each in span])
            for span in spans
        ]

    def of_item(self, item: Any) -> Any:
        """A message, a part or a tool call, or a list of these."""
        if type(item) is list:
            return list(map(self.of_item, item))
        if type(item) is not dict:
            return item
        item = item.copy()
        for key, value in item.items():
            if key == "arguments":
                item[key] = self._opened(value) if self._kept else self._of_object(value)
            elif type(value) is str:
                if key in _VARYING:
                    item[key] = self._of_text(value)
            elif key in ("tool_calls", "function") or (key == "content" and plain_content(item) is not None):
                item[key] = self.of_item(value)
            elif key == "content" and type(value) is dict:  # A tool's result.
                item[key] = self._of_object(value)
        return item

    def of_tool(self, tool: Any) -> Any:
        if type(tool) is dict and "function" in tool:
            return tool | {"function": self._of_object(tool["function"])}
        return self._of_object(tool) if type(tool) is dict else tool

    def _of_text(self, text: str) -> str:
        stretches = self._cut(text) if "<" in text or "[" in text else [text]
        for at in range(0, len(stretches), 2):
            if core := stretches[at].strip():
                stretches[at] = stretches[at].replace(core, _placeholder(len(self.values)), 1)
                self.values.append(core)
                self.cores.append(core)
        return "".join(stretches)

    def _opened(self, given: Any) -> Any:
        if type(value := parsed(given)) is not dict:
            return given
        if (opened := self._of_value(value)) == value:
            return given
        return as_json(opened) if type(given) is str else opened

    def _of_value(self, value: Any) -> Any:
        if (kind := type(value)) is str:
            return self._of_text(value)
        if kind is dict:
            return {self._of_key(key): self._of_value(each) for key, each in value.items()}
        if kind is list:
            return list(map(self._of_value, value))
        if kind in (int, float) and self._kept < Kept.NUMBERS and 0 < abs(value) < math.inf:
            self.values.append(value)
            return made_up_number(len(self.values) - 1, value)
        return value

    def _of_key(self, key: Any) -> Any:
        """`marks` looks for the key "type"."""
        return self._of_text(key) if self._kept < Kept.KEYS and type(key) is str and key != "type" else key

    def _of_object(self, given: Any) -> Any:
        if not (both := object_of(given)):
            return given
        slot, is_text = _placeholder(len(self.values)), type(given) is str
        self.values.append(both)
        # As text it has a spelling of its own, which tells whether the template got the text or the object.
        return f'{{"{STAND_IN}": "{slot}", "{SECOND}": 0\t}}' if is_text else {STAND_IN: slot, SECOND: 0}

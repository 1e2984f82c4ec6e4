"""Renders rows that are too varied for `shapes`, such as those with tools, without running Jinja for each.

A row is taken apart in Python. Its skeleton has a placeholder for each core, and a stand-in for each tool's
schema and each call's arguments. A stencil is the rendering of a skeleton, and serves all rows that have it.
A stand-in proves something only if the template does nothing but print it as JSON (see `observing`).
For a template that looks into those objects, the skeleton keeps the schemas, and replaces the arguments'
strings, numbers and keys one by one, as far as the template allows. Fewer rows then share it.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from textfeed.encoding.chat.messages import parsed
from textfeed.encoding.chat.observing import (
    AS_JSON,
    NUMBER,
    PLACEHOLDER,
    STAND_IN,
    made_up_number,
    observed,
    placeholder,
)
from textfeed.encoding.chat.shapes import LONGEST_SHAPE, REMEMBERED_SHAPES, TEXT_KEYS, cutter_of
from textfeed.encoding.chat.turns import Row, Turns
from textfeed.encoding.chat.variants import function_of, plain_content
from textfeed.errors import DataError, UsageError

# A stencil costs as much as two rows, and most of an agent's long traces have a skeleton of their own.
ROWS_BEFORE_A_STENCIL = 1
# The keys of a message, a part or a call whose strings differ from row to row.
_VARYING = frozenset((*TEXT_KEYS, "text", "name", "id", "tool_call_id"))
# A stand-in has two keys in falling order, so that its JSON shows the indent, separators and any sorting.
_SECOND = AS_JSON
_OBJECT = re.compile(
    rf'\{{(\s*)"{STAND_IN}"(: ?)"{PLACEHOLDER.pattern}"(, ?)\1"{_SECOND}"\2(?:0(\t)|0(\s*))\}}'
    rf"|{PLACEHOLDER.pattern}|{NUMBER.pattern}"
)
_to_json = json.JSONEncoder(ensure_ascii=False).encode
_placeholder = functools.lru_cache(None)(placeholder)


class _Kept(enum.IntEnum):
    """How much of a call's arguments a skeleton keeps. Each level includes those before it."""

    NOTHING = 0
    STRUCTURE = 1
    KEYS = 2
    NUMBERS = 3


class _Skeleton:
    """`values[i]` fills the slot `i`: a core, a number, or an object both parsed and as given."""

    def __init__(self, tags: tuple[str, ...], kept: _Kept) -> None:
        self._cut, self._kept = cutter_of(tags).split, kept
        self.values: list[Any] = []
        self.cores: list[str] = []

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
        return _to_json(opened) if type(given) is str else opened

    def _of_value(self, value: Any) -> Any:
        if (kind := type(value)) is str:
            return self._of_text(value)
        if kind is dict:
            return {self._of_key(key): self._of_value(each) for key, each in value.items()}
        if kind is list:
            return list(map(self._of_value, value))
        if kind in (int, float) and self._kept < _Kept.NUMBERS and 0 < abs(value) < math.inf:
            self.values.append(value)
            return made_up_number(len(self.values) - 1, value)
        return value

    def _of_key(self, key: Any) -> Any:
        """`marks` looks for the key "type"."""
        return self._of_text(key) if self._kept < _Kept.KEYS and type(key) is str and key != "type" else key

    def _of_object(self, given: Any) -> Any:
        is_text = type(given) is str
        if type(value := parsed(given)) is not dict or not value or (is_text and given != given.strip()):
            return given
        slot = _placeholder(len(self.values))
        self.values.append((value, given))
        # As text it has a spelling of its own, which tells whether the template got the text or the object.
        return f'{{"{STAND_IN}": "{slot}", "{_SECOND}": 0\t}}' if is_text else {STAND_IN: slot, _SECOND: 0}


class _Opens(NamedTuple):
    """What a template looks into."""

    tools: bool
    arguments: _Kept


class _Stencil(NamedTuple):
    spans: list[str]  # Format strings, whose fields are the results of `blanks`.
    blanks: list[tuple[int, Callable[[Any], str]]]  # A value's slot, and how it is written.
    needles: set[str]


class Stencils:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._remembered = functools.lru_cache(REMEMBERED_SHAPES)(functools.partial(_stencil_of, turns))
        self._times_met = functools.lru_cache(16 * REMEMBERED_SHAPES)(lambda _: itertools.count())

    @functools.cached_property
    def _opens(self) -> _Opens:
        """The least that the skeleton of a made-up conversation must keep."""
        tools = [{"type": "function", "function": {"name": "f", "arguments": {"a": "b", "c": 1}}}]
        asked, told, result = ({"role": role, "content": "a"} for role in ("user", "assistant", "tool"))
        ending = [told, asked] if self._turns.is_prompt else [told]
        with_call = [asked, told | {"content": "", "tool_calls": tools}, result, *ending]
        opens_tools = not self._filled(Row([asked, *ending], tools), _Opens(False, _Kept.NOTHING))
        rows = Row(with_call, tools), Row(with_call)  # Some templates need tools, and some take none.
        *tried, last = (_Opens(opens_tools, kept) for kept in _Kept)
        return next((opens for opens in tried if any(self._filled(row, opens) for row in rows)), last)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stencils, (self._turns,)

    def __call__(self, row: Row) -> tuple[list[str], bool]:
        """The row's spans, and whether they are plain text; see `Rendering`."""
        with contextlib.suppress(TypeError, RecursionError):  # A table may hold values that JSON cannot.
            if spans := self._filled(row, self._opens, ROWS_BEFORE_A_STENCIL):
                return spans, False
        spans, template, _ = self._turns(row)
        return spans, template is None

    def _filled(self, row: Row, opens: _Opens, rows_before: int = 0) -> list[str] | None:
        """None if only the template itself can tell."""
        skeleton, tools = _Skeleton(self._turns.tags, opens.arguments), parsed(row.tools)
        tools = list(map(skeleton.of_tool, tools)) if type(tools) is list and not opens.tools else row.tools
        key = _to_json([skeleton.of_item(row.conversation), tools, *row[2:]])
        if next(self._times_met(hash(key))) < rows_before:
            return None
        if len(key) > LONGEST_SHAPE or not (stencil := self._remembered(key)):
            return None
        cores, values = "\0".join(skeleton.cores), skeleton.values
        if any(needle in cores for needle in stencil.needles):
            return None
        written = [write(values[slot]) for slot, write in stencil.blanks]
        return [span.format(*written) for span in stencil.spans]


def _stencil_of(turns: Turns, skeleton: str) -> _Stencil | None:
    try:
        spans, template, messages = turns(Row(*json.loads(skeleton)))
    except (DataError, UsageError):  # The row is then rendered alone, so that an error is about its own text.
        return None
    if template is None or not (seen := observed(template, messages, prompt=turns.is_prompt)):
        return None
    given = (function_of(call).get("arguments") for each in messages for call in each.get("tool_calls", ()))
    if any(isinstance(each, str) and STAND_IN not in each and _OBJECT.search(each) for each in given):
        return None  # Opened arguments went in as JSON text, in which their cores would lack escapes.
    blanks: list[tuple[int, Callable[[Any], str]]] = []
    formats, are_json = [], iter(seen.are_json)
    for span in spans:
        pieces, done = [], 0
        for found in _OBJECT.finditer(span):
            blanks.append(_blank(found, are_json))
            pieces += [_literal(span[done : found.start()]), f"{{{len(blanks) - 1}}}"]
            done = found.end()
        formats.append("".join(pieces) + _literal(span[done:]))
    is_whole = not any(STAND_IN in each or _SECOND in each for each in formats)
    return _Stencil(formats, blanks, seen.needles) if is_whole else None


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _blank(found: re.Match[str], are_json: Iterator[bool]) -> tuple[int, Callable[[Any], str]]:
    """`are_json` says of each further placeholder whether it went through `tojson`."""
    inner, colon, slot, comma, is_text, outer, core, number = found.groups()
    if number:
        return int(number), str
    is_json = next(are_json)
    if core:
        return int(core), _escaped if is_json else str
    if is_text:
        return int(slot), lambda both: str(both[1])
    return int(slot), _writer(inner, outer, (comma, colon))


def _escaped(core: str) -> str:
    return _to_json(core)[1:-1]


def _writer(inner: str, outer: str, separators: tuple[str, str]) -> Callable[[Any], str]:
    """`inner` and `outer` are the white space before the first key and before the closing brace."""
    indent = inner.removeprefix(outer) if inner else None
    write = json.JSONEncoder(ensure_ascii=False, indent=indent, separators=separators).encode
    return lambda both: write(both[0]).replace("\n", outer)

"""Renders rows without running Jinja for each.

A stencil is the rendering of a skeleton (see `skeletons`), and serves all rows that have it and hold none of
the template's needles (see `observing`). A row with a rare skeleton is tried with `segments` first.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from textfeed.encoding.chat.observing import NUMBER, PLACEHOLDER, STAND_IN, Observed, observed
from textfeed.encoding.chat.segments import Segment, Segments
from textfeed.encoding.chat.skeletons import SECOND, Blank, Kept, Opens, Skeleton, Stencil, Writer, slots_of
from textfeed.encoding.chat.template import as_json
from textfeed.encoding.chat.turns import Row, Turns
from textfeed.encoding.chat.variants import function_of
from textfeed.errors import DataError, UsageError

# A stencil costs about as much as this many rows that are cut by their segments.
ROWS_BEFORE_A_STENCIL = 12
_REMEMBERED = 2048
_LONGEST = 16 << 10  # In characters. This bounds the memory of the remembered skeletons.
_MOST_SLOTS = 10_000  # A made-up number has four digits for its slot.
_OBJECT = re.compile(
    rf'\{{(\s*)"{STAND_IN}"(: ?)"{PLACEHOLDER.pattern}"(, ?)\1"{SECOND}"\2(?:0(\t)|0(\s*))\}}'
    rf"|{PLACEHOLDER.pattern}|{NUMBER.pattern}"
)


class Stencils:
    def __init__(self, turns: Turns) -> None:
        self._turns, self.tags, self.enough_rows = turns, turns.tags, ROWS_BEFORE_A_STENCIL
        self._segments = Segments(turns)
        # How many stencils may be made only to learn segments. That costs two rows, and may never pay.
        self._credit = 16.0
        self._cutter = re.compile(f"({'|'.join(map(re.escape, turns.tags)) or '(?!)'})")
        self._remembered = functools.lru_cache(_REMEMBERED)(functools.partial(_stencil_of, turns))
        self._times_met = functools.lru_cache(16 * _REMEMBERED)(lambda _: itertools.count())

    @functools.cached_property
    def _opens(self) -> Opens:
        """The least that the skeleton of a made-up conversation must keep."""
        tools = [{"type": "function", "function": {"name": "f", "arguments": {"a": "b", "c": 1}}}]
        asked, told, result = ({"role": role, "content": "a"} for role in ("user", "assistant", "tool"))
        ending = [told, asked] if self._turns.is_prompt else [told]
        with_call = [asked, told | {"content": "", "tool_calls": tools}, result, *ending]
        opens_tools = not self._filled(Row([asked, *ending], tools), Opens(False, Kept.NOTHING))
        rows = Row(with_call, tools), Row(with_call)  # Some templates need tools, and some take none.
        *tried, last = (Opens(opens_tools, kept) for kept in Kept)
        return next((opens for opens in tried if any(self._filled(row, opens) for row in rows)), last)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stencils, (self._turns,)

    def __call__(self, row: Row) -> tuple[list[str], bool]:
        """The row's spans, and whether they are plain text; see `Rendering`."""
        # A table may hold values that JSON cannot. Any error is raised below.
        with contextlib.suppress(TypeError, RecursionError, DataError):
            if found := self._filled(row, self._opens, ROWS_BEFORE_A_STENCIL):
                return found
        spans, template, _ = self._turns(row)
        return spans, template is None

    def of_shape(self, row: Row, values: list[Any]) -> Stencil | None:
        """The row's stencil, if it has these values. It must show each object, as only those are checked."""
        with contextlib.suppress(TypeError, RecursionError):
            skeleton = Skeleton(row, self._cutter, self._opens)
            objects = {slot for slot, value in enumerate(skeleton.values) if type(value) is tuple}
            own = [value[0] if type(value) is tuple else value for value in skeleton.values]
            stencil = own == values and len(skeleton.key) <= _LONGEST and self._remembered(skeleton.key)
            return stencil if stencil and objects <= slots_of(stencil.spans) else None
        return None

    def _filled(self, row: Row, opens: Opens, rows_before: int = 0) -> tuple[list[str], bool] | None:
        """None if only the template itself can tell."""
        skeleton = Skeleton(row, self._cutter, opens)
        key, segments = skeleton.key, list[Segment]()
        met = 0 if len(key) > _LONGEST else next(self._times_met(hash(key)))
        if met < rows_before:
            if spans := self._segments.cut(row, skeleton, segments := self._segments.of(row, skeleton)):
                self._credit += 1
                return spans, False
            self._credit += 1 / 16
            if not met and not (segments and self._credit >= 1):
                return None
            self._credit -= not met
        stencil = self._remembered(key) if len(key) <= _LONGEST else _stencil_of(self._turns, key)
        if not stencil or len(skeleton.values) > _MOST_SLOTS or skeleton.holds(stencil.needles):
            return None
        spans = skeleton.filled(stencil.spans)
        if segments:
            self._segments.learn(row, segments, stencil, "".join(spans))
        return spans, stencil.is_plain


def _stencil_of(turns: Turns, skeleton: str) -> Stencil | None:
    try:
        spans, template, messages = turns(Row(*json.loads(skeleton)))
    except (DataError, UsageError):  # The row is then rendered alone, so that an error is about its own text.
        return None
    seen = observed(template, messages, prompt=turns.is_prompt) if template else Observed(set(), [])
    # A border inside a placeholder would depend on the text.
    if not seen or sum(len(PLACEHOLDER.findall(span)) for span in spans) < len(seen.are_json):
        return None
    given = (function_of(call).get("arguments") for each in messages for call in each.get("tool_calls", ()))
    if any(isinstance(each, str) and STAND_IN not in each and _OBJECT.search(each) for each in given):
        return None  # Opened arguments went in as JSON text, in which their cores would lack escapes.
    if any(isinstance(each.get("content"), str) and STAND_IN in each["content"] for each in messages):
        return None  # The template does not print a tool's result whole, but may look into a real one.
    cut, are_json = [], iter(seen.are_json)
    for span in spans:
        pieces, done = list[str | Blank](), 0
        for found in _OBJECT.finditer(span):
            pieces += [span[done : found.start()], _blank(found, are_json)]
            done = found.end()
        cut.append(list(filter(None, [*pieces, span[done:]])))
    if any(STAND_IN in each or SECOND in each for each in itertools.chain(*cut)):
        return None
    return Stencil(cut, seen.needles, template is None)


def _blank(found: re.Match[str], are_json: Iterator[bool]) -> Blank:
    """`are_json` says of each further placeholder whether it went through `tojson`."""
    inner, colon, slot, comma, is_text, outer, core, number = found.groups()
    if number:
        return Blank(int(number), str)
    is_json = next(are_json, False)
    if core:
        return Blank(int(core), _escaped if is_json else str)
    return Blank(int(slot), _as_given if is_text else _writer(inner, outer, (comma, colon)))


def _as_given(both: tuple[Any, Any]) -> str:
    return str(both[1])


def _escaped(core: str) -> str:
    return as_json(core)[1:-1]


@functools.cache
def _writer(inner: str, outer: str, separators: tuple[str, str]) -> Writer:
    """`inner` and `outer` are the white space before the first key and before the closing brace."""
    indent = inner.removeprefix(outer) if inner else None
    write = json.JSONEncoder(ensure_ascii=False, indent=indent, separators=separators).encode
    return lambda both: write(both[0]).replace("\n", outer)

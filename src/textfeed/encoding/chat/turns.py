"""Renders one conversation, checks that nothing is left out, and finds the text that is to be learned."""

from __future__ import annotations

import bisect
import contextlib
import difflib
import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from textfeed.encoding.chat.borders import Borders, Habits, Range
from textfeed.encoding.chat.checks import LeftOut, refuse_hidden, refuse_left_out, refuse_reprs
from textfeed.encoding.chat.marks import ATOM, PLACINGS, TAG, Marked, places_in, unmarked
from textfeed.encoding.chat.messages import (
    DOCUMENT_ROLE,
    Message,
    has_weight,
    is_answer,
    messages_of,
    tools_of,
    variables_of,
    without_weight,
)
from textfeed.encoding.chat.options import LossOn
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.encoding.chat.variants import plain_content, variants_of
from textfeed.errors import DataError, UsageError, show


class Row(NamedTuple):
    """A conversation and the cells beside it, as the dataset has them."""

    conversation: Any
    tools: Any = None
    variables: Any = None
    is_plain: Any = None


class Rendering(NamedTuple):
    """The text, cut into an odd number of spans. Those at odd positions are learned."""

    spans: list[str]
    # What rendered it. Plain text has no template, and still needs the tokenizer's start and end tokens.
    template: ChatTemplate | None
    messages: list[Message]


class Turns:
    """Without a template, `refusal` is the error for rows that do not allow plain text, if there is one."""

    def __init__(self, template: ChatTemplate | None, refusal: str, loss_on: LossOn, is_prompt: bool) -> None:
        self._arguments = template, refusal, loss_on, is_prompt
        self._template, self._refusal, self._loss_on, self.is_prompt = self._arguments
        self.tags = tuple(sorted(set(re.findall(TAG, template.source)))) if template else ()
        # Whether an answer's borders follow from the messages near it. Generation tags may depend on any.
        self.has_local_borders = bool(template and not template.has_tags and not is_prompt)
        self._habits = functools.lru_cache(64)(self._find_habits)

    def __reduce__(self) -> tuple[Any, ...]:
        return Turns, self._arguments

    def __call__(self, row: Row) -> Rendering:
        given = messages_of(row.conversation)
        messages, learned = list(map(without_weight, given)), self.learned(given)
        tools, variables = tools_of(row.tools), variables_of(row.variables)
        is_document = all(message["role"] == DOCUMENT_ROLE for message in messages)
        if self.is_prompt and messages[-1]["role"] == "assistant":
            raise DataError("a prompt cannot end in an answer, which would be given away; leave that out")
        if is_document or self._template is None:
            if self._refusal and not is_document and row.is_plain is not True:
                raise UsageError(self._refusal)
            return Rendering(_cut(*_joined(messages, tools), learned), None, messages)
        template = self._template.given(tools, variables)
        variant, text, marked, spans = self._understood(template, messages)
        marked_text, ranges, stop = self._ranges(
            template, self._habits(json.dumps(variables, default=str)), marked, spans
        )
        spans = list(map(unmarked, _cut(marked_text, ranges, learned)))
        return Rendering(_moved(spans, text + stop), template, variant)

    def text(self, row: Row) -> str:
        """The first rendering that does not fail, or "". It may leave something out."""
        assert self._template
        messages = list(map(without_weight, messages_of(row.conversation)))
        template = self._template.given(tools_of(row.tools), variables_of(row.variables))
        for variant in variants_of(messages):
            with contextlib.suppress(DataError):
                refuse_reprs(messages, text := template.render(variant, prompt=self.is_prompt))
                return text
        return ""

    def _understood(
        self, template: ChatTemplate, messages: list[Message]
    ) -> tuple[list[Message], str, Marked, list[str]]:
        """The first variant that the template shows in full, its text, and both again with marks."""
        faults = []
        for variant in variants_of(messages):
            try:
                refuse_reprs(messages, text := template.render(variant, prompt=self.is_prompt))
                marked, spans = self._marked(template, variant, text)
                refuse_left_out(template, marked, "".join(spans))
                refuse_hidden(template, variant, text, prompt=self.is_prompt)
                return variant, text, marked, spans
            except DataError as fault:
                faults.append(fault)
        left_out = [fault for fault in faults if isinstance(fault, LeftOut)]
        raise DataError(str(min(left_out, key=lambda fault: fault.count, default=faults[0])))

    def _find_habits(self, variables: str) -> Habits:
        return Habits.of(self._template.given(None, json.loads(variables))) if self._template else Habits()

    def learned(self, messages: list[Message]) -> set[int]:
        answers = [] if self.is_prompt else [at for at, message in enumerate(messages) if is_answer(message)]
        chosen = answers[-1:] if self._loss_on == "last_answer" else answers
        return {number for number in chosen if has_weight(messages[number])}

    def _marked(self, template: ChatTemplate, messages: list[Message], text: str) -> tuple[Marked, list[str]]:
        """The messages with marks that leave `text` as it is, and their rendering, cut at tags."""
        tried, faults = [], []
        for placing in PLACINGS:
            marked = Marked(messages, placing)
            try:
                spans = template.cut_at_tags(marked.messages, prompt=self.is_prompt)
            except DataError as fault:
                faults.append(fault)
                continue
            if (bare := unmarked("".join(spans))) == text:
                return marked, spans
            tried.append((marked, spans, bare))
        if not tried:
            raise faults[0]
        # The template tests a text in a way that every mark upsets. That may do, if it then only adds less.
        marked, spans, bare = tried[0]
        for kind, start, end, place, _ in _differences(bare, text):
            if kind != "equal" and bare[start:end].strip():
                raise DataError(
                    f"{template.origin} changes the text of a message in a way that cannot be followed: it "
                    f"renders {show(text[max(place - 20, 0) : place + 50])}, but with marks in the messages "
                    f"{show(bare[max(start - 20, 0) : start + 50])}"
                )
        return marked, spans

    def _ranges(
        self, template: ChatTemplate, habits: Habits, marked: Marked, spans: list[str]
    ) -> tuple[str, list[Range], str]:
        """The marked text, its answers, and the token that was added to end the last one, if any."""
        text, messages = "".join(spans), marked.messages
        answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
        if self.is_prompt or not answers:
            return text, [], ""
        borders = Borders(template, habits, marked, text)
        if template.has_tags:
            tagged = _tagged_ranges(marked, spans, answers)
            with contextlib.suppress(DataError):  # The tags are the remedy for a template that is unclear.
                tagged = _corrected(tagged, borders.ranges(), text, habits)
            return text, tagged, ""
        ranges = borders.ranges()
        if stop := borders.missing_stop():
            ranges[-1] = (*ranges[-1][:2], len(text + stop))
        return text + stop, ranges, stop


def _corrected(tagged: list[Range], found: list[Range], text: str, habits: Habits) -> list[Range]:
    """Some templates put their tags around the generation prompt too, or leave the end of turn outside."""
    starts, corrected = [start for _, start, _ in found], []
    for (number, start, end), (_, following, _) in itertools.pairwise([*tagged, (0, len(text) + 1, 0)]):
        if start < end and (before := bisect.bisect_left(starts, end)):
            _, begins, ends = found[before - 1]
            if start < begins and text[start:begins].strip() and text[start:begins] in habits.heading:
                start = begins
            if ends < following and re.fullmatch(rf"\s*(?:{TAG})\s*", text[end:ends]):
                end = ends
        corrected.append((number, start, end))
    return corrected


def _tagged_ranges(marked: Marked, spans: list[str], answers: list[int]) -> list[Range]:
    """A tagged span is of the first answer whose text, or that of a later message, ends after its start."""
    places = sorted((place, marked.marks[mark].message) for mark, place in places_in("".join(spans)).items())
    ends, ranges = list(itertools.accumulate(map(len, spans))), []
    for start, end in zip(ends[::2], ends[1::2], strict=False):
        after = bisect.bisect_right(places, (start, len(marked.messages)))
        is_inside = after < len(places) and places[after][0] <= end
        near = places[after][1] if is_inside else places[after - 1][1] if after else 0
        ranges.append((answers[min(bisect.bisect_left(answers, near), len(answers) - 1)], start, end))
    return ranges


def _joined(messages: list[Message], tools: object) -> tuple[str, list[Range]]:
    """The contents with nothing between them. The end token is the last one's, so it needs a range."""
    texts = [plain_content(message) for message in messages]
    others = any(message.get("tool_calls") or message.get("reasoning_content") for message in messages)
    if tools or others or None in texts:
        raise DataError("plain text cannot show tools, tool calls, reasoning or parts other than text")
    ends = itertools.pairwise(itertools.accumulate((len(text or "") for text in texts), initial=0))
    return "".join(filter(None, texts)), [(number, *each) for number, each in enumerate(ends)]


def _cut(text: str, ranges: list[Range], learned: set[int]) -> list[str]:
    borders = [border for number, *both in ranges if number in learned for border in both]
    return [text[start:end] for start, end in itertools.pairwise([0, *borders, len(text)])]


def _differences(one: str, other: str) -> Iterator[tuple[str, int, int, int, int]]:
    """As `difflib` gives them, but found among words and tags."""
    atoms = [ATOM.findall(text) for text in (one, other)]
    ones, others = ([*itertools.accumulate(map(len, each), initial=0)] for each in atoms)
    for kind, start, end, place, stop in difflib.SequenceMatcher(None, atoms[0], atoms[1]).get_opcodes():
        yield kind, ones[start], ones[end], others[place], others[stop]


def _moved(spans: list[str], text: str) -> list[str]:
    """`text`, cut where the spans of a similar text meet."""
    if (similar := "".join(spans)) == text:
        return spans
    differences = list(_differences(similar, text))
    starts, borders = [each[1] for each in differences], [0]
    for border in itertools.accumulate(map(len, spans[:-1])):
        _, start, _, place, stop = differences[bisect.bisect_right(starts, border) - 1]
        borders.append(min(place + border - start, stop))
    return [text[start:end] for start, end in itertools.pairwise([*borders, len(text)])]

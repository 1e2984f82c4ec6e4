"""Renders one conversation, checks that nothing is left out, and finds the text that is to be learned."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
import json
import re
from typing import Any, NamedTuple

from textfeed.encoding.chat.borders import Borders, Habits, Range
from textfeed.encoding.chat.marks import PLACINGS, TAG, Marked, places_in, unmarked
from textfeed.encoding.chat.messages import (
    DOCUMENT_ROLE,
    REASONING_KEYS,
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
from textfeed.encoding.chat.variants import function_of, plain_content, text_of, variants_of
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


class _LeftOut(DataError):
    """The template works, but does not show everything."""

    def __init__(self, cause: str, count: int = 1) -> None:
        super().__init__(cause)
        self.count = count


class Turns:
    """Without a template, `refusal` is the error for rows that do not allow plain text, if there is one."""

    def __init__(self, template: ChatTemplate | None, refusal: str, loss_on: LossOn, is_prompt: bool) -> None:
        self._arguments = template, refusal, loss_on, is_prompt
        self._template, self._refusal, self._loss_on, self.is_prompt = self._arguments
        self._habits = functools.lru_cache(64)(self._find_habits)

    def __reduce__(self) -> tuple[Any, ...]:
        return Turns, self._arguments

    def __call__(self, row: Row) -> Rendering:
        given = messages_of(row.conversation)
        messages, learned = list(map(without_weight, given)), self._learned(given)
        tools, variables = tools_of(row.tools), variables_of(row.variables)
        is_document = all(message["role"] == DOCUMENT_ROLE for message in messages)
        if self.is_prompt and messages[-1]["role"] == "assistant":
            raise DataError("a prompt cannot end in an answer, which would be given away; leave that out")
        if is_document or self._template is None:
            if self._refusal and not is_document and row.is_plain is not True:
                raise UsageError(self._refusal)
            return Rendering(_cut(*_joined(messages, tools), learned), None, messages)
        template, faults = self._template.given(tools, variables), []
        for variant in variants_of(messages):
            try:
                _refuse_reprs(messages, text := template.render(variant, prompt=self.is_prompt))
                marked, spans = self._marked(template, variant, text)
            except DataError as fault:
                faults.append(fault)
                continue
            ranges = self._ranges(template, self.habits(variables), marked, spans)
            return Rendering(list(map(unmarked, _cut(*ranges, learned))), template, variant)
        left_out = [fault for fault in faults if isinstance(fault, _LeftOut)]
        raise DataError(str(min(left_out, key=lambda fault: fault.count, default=faults[0])))

    def habits(self, variables: dict[str, Any]) -> Habits:
        return self._habits(json.dumps(variables, default=str))

    def _find_habits(self, variables: str) -> Habits:
        return Habits.of(self._template.given(None, json.loads(variables))) if self._template else Habits()

    def _learned(self, messages: list[Message]) -> set[int]:
        answers = [] if self.is_prompt else [at for at, message in enumerate(messages) if is_answer(message)]
        chosen = answers[-1:] if self._loss_on == "last_answer" else answers
        return {number for number in chosen if has_weight(messages[number])}

    def _marked(self, template: ChatTemplate, messages: list[Message], text: str) -> tuple[Marked, list[str]]:
        """The messages with marks that leave `text` as it is, and their rendering, cut at generation tags."""
        faults = []
        for placing in PLACINGS:
            marked = Marked(messages, placing)
            try:
                spans = template.cut_at_tags(marked.messages, prompt=self.is_prompt)
                _refuse_difference(template, text, unmarked("".join(spans)))
            except DataError as fault:
                faults.append(fault)
                continue
            _refuse_left_out(template, marked, "".join(spans))
            self._refuse_hidden_parts(template, messages, text)
            return marked, spans
        raise faults[0]

    def _refuse_hidden_parts(self, template: ChatTemplate, messages: list[Message], text: str) -> None:
        """A part such as an image cannot be marked. It is shown if the text changes without it."""
        for number, message in enumerate(messages):
            parts = message["content"] if isinstance(message.get("content"), list) else []
            for place, part in enumerate(parts):
                if text_of(part) is None and not (
                    isinstance(part, dict) and part.get("type") in REASONING_KEYS
                ):
                    fewer = list(messages)
                    fewer[number] = message | {"content": parts[:place] + parts[place + 1 :]}
                    is_hidden = False
                    with contextlib.suppress(DataError):
                        is_hidden = template.render(fewer, prompt=self.is_prompt) == text
                    if is_hidden:
                        raise _LeftOut(_left_out(template, "a part", part, number, message, text[-70:]))

    def _ranges(
        self, template: ChatTemplate, habits: Habits, marked: Marked, spans: list[str]
    ) -> tuple[str, list[Range]]:
        text, messages = "".join(spans), marked.messages
        answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
        if self.is_prompt or not answers:
            return text, []
        borders = Borders(template, habits, marked, text)
        if template.has_tags:
            tagged = _tagged_ranges(marked, spans, answers)
            with contextlib.suppress(DataError):  # The tags are the remedy for a template that is unclear.
                tagged = _corrected(tagged, borders.ranges(), text, habits)
            return text, tagged
        ranges = borders.ranges()
        if stop := borders.missing_stop():
            ranges[-1] = (*ranges[-1][:2], len(text + stop))
        return text + stop, ranges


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


def _refuse_difference(template: ChatTemplate, text: str, other: str) -> None:
    if text != other:
        differences = (at for at, (one, two) in enumerate(zip(text, other, strict=False)) if one != two)
        start = max(next(differences, min(len(text), len(other))) - 20, 0)
        raise DataError(
            f"{template.origin} changes the text of a message or a generation block in a way that cannot be "
            f"followed: it renders {show(text[start : start + 70])}, but with marks in the messages "
            f"{show(other[start : start + 70])}"
        )


def _refuse_reprs(messages: list[Message], text: str) -> None:
    """A template that is made for arguments as JSON text prints an object in Python's syntax."""
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(arguments := function_of(call).get("arguments"), str):
                shown = str(json.loads(arguments))
                if shown.startswith("{'") and shown in text and arguments not in text:
                    raise DataError(f"the arguments {show(arguments)} are rendered as {show(shown)}")


def _refuse_left_out(template: ChatTemplate, marked: Marked, text: str) -> None:
    marks, places = marked.marks, places_in(text)
    missing = [
        number
        for number, mark in enumerate(marks)
        if number not in places and mark.text.strip() and not _is_old_reasoning(template, marked, number)
    ]
    if missing:
        number, what, value, _ = marks[missing[0]]
        start = max((place for mark, place in places.items() if mark < missing[0]), default=0)
        there = unmarked(text[:start])[-10:] + unmarked(text[start:])[:60]
        raise _LeftOut(_left_out(template, what, value, number, marked.messages[number], there), len(missing))


def _is_old_reasoning(template: ChatTemplate, marked: Marked, number: int) -> bool:
    mark, messages = marked.marks[number], marked.messages
    answer = messages[mark.message]
    if not is_answer(answer) or mark.message == len(messages) - 1:
        return False
    if mark.may_be_reasoning or "tool_calls" not in answer:
        return mark.may_be_reasoning
    # Some templates take the text beside a tool call for reasoning: they show it only until the task is done.
    question = next((each for each in messages if each["role"] == "user"), answer)
    return mark.what in ("the content", "a part") and number in places_in(template.render([question, answer]))


def _left_out(
    template: ChatTemplate, what: str, value: Any, number: int, message: Message, there: str
) -> str:
    return (
        f"{template.origin} leaves out {what} {show(value)} of message {number} ({show(message['role'])}): "
        f"it renders {show(there)}. Remove it with `map`, or pass Text(chat_template=) one that shows it"
    )

"""Finds where each answer begins and ends in a marked rendering, for a template without generation tags.

An answer begins where the generation prompt for it ends, and it ends as it would if it were the last message.
Templates may rewrite earlier turns, so those other renderings are compared with the whole only from the
nearest mark on.
"""

from __future__ import annotations

import bisect
import re
from typing import NamedTuple, Self

from textfeed.encoding.chat.marks import ATOM, TAG, Marked, mark_text, places_in, unmarked
from textfeed.encoding.chat.messages import Message
from textfeed.encoding.chat.template import ChatTemplate
from textfeed.encoding.chat.variants import plain_content, with_parts
from textfeed.errors import DataError, show

_NEXT_TAG = re.compile(rf"\s*(?:{TAG})|\s*")
_FIRST_TAG = re.compile(rf"\s*(?:{TAG})?\s*")
_LAST_TAG = re.compile(r"<\W?(\w+)\W?>([\w\s]*)$")
_LINE_BREAKS = re.compile(r"\n*")
# The contents of the messages that are made up to try a template.
_QUESTION, _ANSWER, _NEXT, _END = (mark_text(9_999_990 + number) for number in range(4))

# A message's number, and the start and end of a range of its text.
Range = tuple[int, int, int]


def _shared(one: str, other: str, start: int = 0) -> int:
    """How much of `one` stands in `other` at `start`, in whole words and tags."""
    if other.startswith(one, start):
        return len(one)
    atoms = ATOM.finditer(one)
    return next(atom.start() for atom in atoms if not other.startswith(atom[0], start + atom.start()))


def _matched(pattern: re.Pattern[str], text: str, start: int = 0) -> str:
    return found[0] if (found := pattern.match(text, start)) else ""


class Habits(NamedTuple):
    """What a template does with a plain exchange."""

    needs_parts: bool = False
    heading: str = ""  # What `add_generation_prompt` adds.
    ends_last: bool = True  # Whether anything ends the last answer.
    closing: str = ""  # As much of that as also ends the earlier ones.
    ends_in_eos: bool = False  # Whether it is the tokenizer's `eos_token`, after which nothing is generated.
    trailer: str = ""  # The heading of a next answer, which some templates always add.

    @classmethod
    def of(cls, template: ChatTemplate) -> Self:
        for needs_parts in (False, True):
            for opening in ([], ["system"]):
                try:
                    return cls(needs_parts)._tried(template, opening)
                except (DataError, IndexError):
                    continue
        return cls()

    def message(self, role: str, text: str) -> Message:
        message = {"role": role, "content": text}
        return with_parts(message) if self.needs_parts else message

    def _tried(self, template: ChatTemplate, opening: list[str]) -> Self:
        asked = [*(self.message(role, "a") for role in opening), self.message("user", _QUESTION)]
        answered = [*asked, self.message("assistant", _ANSWER)]
        prompt, unprompted = (
            template.render(asked, prompt=each).split(_QUESTION)[1] for each in (True, False)
        )
        continued = [*answered, self.message("user", _NEXT)]
        last, earlier = (template.render(each).split(_ANSWER)[1] for each in (answered, continued))
        after_question = _matched(_FIRST_TAG, prompt)
        trailer = last.partition(after_question)[2] if after_question else ""
        trailer = trailer if prompt.startswith(after_question + trailer) else ""
        return self._replace(
            heading=prompt[_shared(prompt, unprompted) :],
            ends_last=bool(last.strip()),
            closing=last[: _shared(last.removesuffix(trailer), earlier)],
            ends_in_eos=_ANSWER + _END in template.given(None, {"eos_token": _END}).render(continued),
            trailer=trailer,
        )


class _Turn(NamedTuple):
    number: int  # That of its message.
    message: Message
    marks: list[int]  # Those that the text shows, in its order.


def _turns_of(marked: Marked, places: dict[int, int]) -> list[_Turn]:
    """The messages. If an answer's content stands after its tools' results, it becomes a turn of its own."""
    shown: list[list[int]] = [[] for _ in marked.messages]
    for mark in sorted(places, key=places.__getitem__):
        shown[marked.marks[mark].message].append(mark)
    turns: list[_Turn] = []
    waiting: list[_Turn] = []
    for number, (message, marks) in enumerate(zip(marked.messages, shown, strict=True)):
        if message["role"] != "tool":
            turns, waiting = turns + waiting if waiting else turns, []
        results = shown[number + 1] if "tool_calls" in message and number + 1 < len(shown) else []
        if late := [mark for mark in marks if results and places[mark] > places[results[0]]]:
            waiting = [_Turn(number, {"role": "assistant", "content": message.get("content")}, late)]
            turns.append(_Turn(number, message | {"content": ""}, marks[: -len(late)]))
        else:
            turns.append(_Turn(number, message, marks))
    return turns + waiting


class Borders:
    """`text` is the rendering of all of `marked`. Below, `answer` is a place among the turns."""

    def __init__(self, template: ChatTemplate, habits: Habits, marked: Marked, text: str) -> None:
        self._template, self._habits, self._text = template, habits, text
        self._places = places_in(text)
        self._numbers, self._messages, self._shown = zip(*_turns_of(marked, self._places), strict=True)
        self._roles = roles = [message["role"] for message in self._messages]
        self._questions = [number for number, role in enumerate(roles) if role == "user"]
        self._first_turn = next(number for number, role in enumerate(roles) if role in ("user", "assistant"))

    def ranges(self) -> list[Range]:
        """Where the answers stand in the text, in its order."""
        ranges, end, places = [], 0, self._places
        turns = zip(self._roles, self._shown, strict=True)
        others = sorted(places[mark] for role, marks in turns if role != "assistant" for mark in marks)
        for answer in (number for number, role in enumerate(self._roles) if role == "assistant"):
            context = self._context(answer)
            start = max(self._start(answer, context, end), end)
            end = self._end(answer, context, self._text, places)[1]
            has_own = start < end and all(start < places[mark] <= end for mark in self._shown[answer])
            if not has_own or bisect.bisect_right(others, start) != bisect.bisect_right(others, end):
                raise self._unclear(answer, self._text[start : start + 200], self._messages[answer])
            ranges.append((self._numbers[answer], start, end))
        return ranges

    def missing_stop(self) -> str:
        """The token that would end the last answer, if the template leaves that to the next role."""
        answer = len(self._roles) - 1
        if self._habits.ends_last or self._roles[answer] != "assistant":
            return ""
        message, context = self._messages[answer], self._context(answer)
        follower = self._habits.message("tool" if "tool_calls" in message else "user", _NEXT)
        longer = self._template.render([*self._window(context), message, follower])
        return longer[slice(*self._end(answer, context, longer, places_in(longer)))]

    def _context(self, answer: int) -> list[int]:
        """The earlier messages that are rendered with an answer. With all, the time would be quadratic."""
        start = answer - 1
        while start > 0 and not (self._shown[start] and self._roles[start] != "tool"):
            start -= 1
        asked = bisect.bisect_right(self._questions, start)
        kept = {*range(self._first_turn), *self._questions[asked - 1 : asked], *range(max(start, 0), answer)}
        return sorted(kept)

    def _window(self, numbers: list[int]) -> list[Message]:
        return [self._messages[number] for number in numbers]

    def _anchor(self, numbers: list[int], rendering: str, places: dict[int, int]) -> tuple[int, int]:
        """The last mark of these messages that `rendering` has too: its end there, and in `places`."""
        own = places_in(rendering)
        for number in reversed(numbers):
            if common := [mark for mark in self._shown[number] if mark in own and mark in places]:
                return own[common[-1]], places[common[-1]]
        return 0, 0

    def _prompt(self, context: list[int]) -> str:
        window = self._window(context)
        if self._habits.heading and window:
            return self._template.render(window, prompt=True)
        answered = self._template.render([*window, self._habits.message("assistant", _ANSWER)])
        return answered.partition(_ANSWER)[0].rstrip(" ")

    def _start(self, answer: int, context: list[int], floor: int) -> int:
        text, prompt = self._text, self._prompt(context)
        done, start = self._anchor(context, prompt, self._places)
        shared = _shared(prompt := prompt[done:], text, start)
        if prompt[shared : shared + 1].isdigit() and len(context) < answer:
            return self._start(answer, list(range(answer)), floor)  # Turns may be numbered.
        tag, own = _matched(_NEXT_TAG, prompt, shared), _matched(_NEXT_TAG, text, start + shared)
        if tag.strip() == own.strip() == _matched(_NEXT_TAG, self._habits.heading).strip() != "":
            # The heading only has another indent than in the prompt.
            shared = _shared(prompt := prompt[:shared] + own + prompt[shared + len(tag) :], text, start)
        if shared == len(prompt):
            start, heading = start + shared, self._habits.heading
            # The prompt after a tool's result may lack the heading that the answer then gets.
            lacks_heading = self._roles[answer - 1] == "tool" and text.startswith(heading, start)
            return self._after_line_breaks(answer, start + len(heading) * lacks_heading)
        limit = self._places[self._shown[answer][0]] if self._shown[answer] else start + len(prompt) + 64
        unprompted = self._template.render(self._window(context)) if context else ""
        closing = _shared(prompt, unprompted, self._anchor(context, unprompted, self._places)[0])
        if shared <= closing:  # The turn before ends in another way now, so search for the heading.
            first = _matched(ATOM, heading := prompt[closing:].lstrip())
            if first and (found := text.find(first, start + shared, limit)) >= 0:
                prompt, start, shared = heading, found, _shared(heading, text, found)
            elif self._roles[answer - 1] == "assistant":  # The two share a turn.
                return floor
            elif shared < closing and self._roles[answer - 1] != "tool":
                raise self._unclear(answer, text[start:limit], prompt)
        # If the prompt begins a block in another way than the answer does, the whole block is the answer's.
        if opener := _LAST_TAG.search(text, start, start + shared):
            is_closed = re.search(rf"<\W?{opener[1]}\W?>", prompt[shared:])
            if is_closed or (not opener[2].strip() and text.find(f"</{opener[1]}>", opener.end()) >= 0):
                return opener.start()
        return start + shared

    def _after_line_breaks(self, answer: int, start: int) -> int:
        """Line breaks that the template adds to the prompt's own make one token with it."""
        message = self._messages[answer]
        said = (message.get("reasoning_content"), plain_content(message))
        if self._text[start - 1 : start] != "\n" or any(str(each).startswith("\n") for each in said):
            return start
        return start + len(_matched(_LINE_BREAKS, self._text, start))

    def _end(self, answer: int, context: list[int], text: str, places: dict[int, int]) -> tuple[int, int]:
        """Where `text` stops agreeing with a rendering that ends in the answer, and where the answer ends."""
        habits, numbers = self._habits, [*context, answer]
        message = self._messages[answer]
        if not self._shown[answer] and places_in(str(message.get("content"))):
            message = habits.message("assistant", "")  # It is all reasoning, which it would show as the last.
        last = self._template.render([*self._window(context), message]).removesuffix(habits.trailer)
        done, end = self._anchor(numbers, last, places)
        shared = _shared(last[done:], text, end)
        is_whole, end = done + shared == len(last), end + shared
        if not is_whole and "tool_calls" in message and len(context) < answer:
            return self._end(answer, list(range(answer)), text, places)  # Calls may be numbered.
        if habits.closing.strip() and habits.closing not in text[end - shared : end]:
            # Some templates trim an answer, or close a tool call, only if more follows.
            end += len(_matched(re.compile(rf"\s*(?:{TAG})?{re.escape(habits.closing)}"), text, end))
        if habits.closing.strip() or (is_whole and habits.ends_last):
            unlearned = " \n" if habits.ends_in_eos else " "  # A space is part of the next token.
            while habits.ends_last and end and text[end - 1] in unlearned:
                end -= 1
            return end, end
        stop = end + len(_matched(_NEXT_TAG, text, end))
        # Line breaks after a turn's own end go with it. Those after the next role's token do not.
        return end, stop + len(_matched(_LINE_BREAKS, text, stop)) * habits.ends_last

    def _unclear(self, answer: int, shown: str, expected: object) -> DataError:
        return DataError(
            f"{self._template.origin} does not show which text is the assistant's in message "
            f"{self._numbers[answer]}: it renders {show(unmarked(shown))} where "
            f"{show(unmarked(str(expected)))} was expected. Pass Text(chat_template=) a copy with "
            "{% generation %} and {% endgeneration %} around that text"
        )

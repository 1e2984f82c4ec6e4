"""Finds the answers in a row whose skeleton is new, as that of an agent's long trace is, with one rendering.

A segment is an answer that is learned, with the messages since the one before it. Its part of an earlier
row's stencil is filled in, and serves only if the row's own rendering has just that text in that place. So
the text is always the template's. The borders and the checks are those of a row that had the same text
around that answer, and the same skeleton of the messages that `borders` renders with it.
"""

from __future__ import annotations

import functools
from collections import deque
from typing import NamedTuple

from textfeed.encoding.chat.messages import messages_of
from textfeed.encoding.chat.observing import SLOT
from textfeed.encoding.chat.skeletons import Blank, Skeleton, Span, Stencil, slots_of
from textfeed.encoding.chat.turns import Row, Turns

_REMEMBERED = 8192
_FORMS = 4  # Of one segment. It may be shown with or without its reasoning, say, as the later turns decide.


class _Form(NamedTuple):
    spans: list[Span]
    needles: set[str]
    head: Span  # What stands before the first turn. The text there has the tools, and may be any.
    stop: str  # What was added to the rendering to end the last answer.


class Segment(NamedTuple):
    """A form's slots count from `base`, which is the first of the answer before, or of the first turn."""

    forms: deque[_Form]
    base: int
    slots: range


class Segments:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._known = functools.lru_cache(_REMEMBERED)(lambda _: deque[_Form](maxlen=_FORMS))

    def of(self, row: Row, skeleton: Skeleton) -> list[Segment]:
        if not self._turns.has_local_borders:
            return []
        messages, firsts = messages_of(row.conversation), skeleton.firsts
        roles = [*(message["role"] for message in messages), None]
        answers = sorted(number for number in self._turns.learned(messages) if roles[number] == "assistant")
        keys = SLOT.sub("", "\n".join(skeleton.messages)).split("\n")
        before = next((at for at, role in enumerate(roles) if role in ("user", "assistant")), 0)
        setting, start, question, segments = (skeleton.setting, *keys[:before]), 0, "", []
        for answer in answers:
            end = len(messages) if answer == answers[-1] else answer + 1
            forms = self._known(hash((setting, question, roles[end], not start, *keys[before:end])))
            segments.append(Segment(forms, firsts[before], range(firsts[start], firsts[end])))
            asked = [keys[at] for at in range(start, answer) if roles[at] == "user"]
            before, start, question = answer, end, asked[-1] if asked else question
        return segments

    def cut(self, row: Row, skeleton: Skeleton, segments: list[Segment]) -> list[str] | None:
        """The row's spans. They are matched from the end, since the head may be any text."""
        if not segments or not all(segment.forms for segment in segments):
            return None
        text, spans, needles = self._turns.text(row), list[str](), set[str]()
        end = len(text)
        for segment in reversed(segments):
            for form in segment.forms:
                own = skeleton.filled(form.spans, segment.base)
                shown = "".join(own).removesuffix(form.stop)
                if text.endswith(shown, 0, end):
                    break
            else:
                return None
            spans[:0], end = own, end - len(shown)
            needles |= form.needles
        head, spans[0] = text[:end], text[:end] + spans[0]
        is_shown = all(each in head for each in skeleton.filled([[blank] for blank in form.head]))
        return spans if is_shown and not skeleton.holds(needles) else None

    def learn(self, row: Row, segments: list[Segment], stencil: Stencil, filled: str) -> None:
        """From the row's stencil, and the text that it gave."""
        text, anywhere = self._turns.text(row), slots_of(stencil.spans)
        if len(stencil.spans) != 2 * len(segments) + 1 or not filled.startswith(text):
            return
        for number, (forms, base, slots) in enumerate(segments):
            is_last, near = number == len(segments) - 1, set(range(base, slots.stop))
            spans, head = stencil.spans[2 * number : 2 * number + 2 + is_last], Span()
            if not number:
                at = next((at for at, each in enumerate(spans[0]) if slots_of([[each]]) & near), 0)
                head = [each for each in spans[0][:at] if type(each) is Blank and each.slot < base]
                spans[0] = spans[0][at:]
            # A form must show all that the whole showed of its messages, and nothing from further away.
            if anywhere.intersection(slots) <= slots_of([head, *spans]) and slots_of(spans) <= near:
                spans = [[_from(base, each) for each in span] for span in spans]
                if (form := _Form(spans, stencil.needles, head, filled[len(text) :] * is_last)) not in forms:
                    forms.appendleft(form)


def _from(base: int, piece: str | Blank) -> str | Blank:
    return piece if isinstance(piece, str) else Blank(piece.slot - base, piece.write)

"""Compiles a tokenizer's splitting steps into one table that a kernel follows, a character at a time."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textfeed._base.kernels import U32
from textfeed.encoding.pretokenizing.regex import Pattern, Threads, UnsupportedError, advance, has_matched

# What happens before a character. CUT: a pretoken begins. CANDIDATE: one may have to begin here after all.
# BACK: it does, at the last candidate. GIVE_UP: the table cannot tell. In the table, a candidate is
# multiplied by the number of the state to restart in, and fits in a byte.
CUT, CANDIDATE, BACK, GIVE_UP = 1, 4, 1 << 16, 1 << 17
# A state's columns are the ASCII bytes, these two, the classes of all other characters, and pairs of ASCII.
END_OF_TEXT, UNCOVERED, FIRST_CLASS, FIRST_PAIR = 128, 129, 130, 256
_MOST_STATES, _MOST_RESTARTS = 1000, 256 // CANDIDATE

# The atoms that match a character. Characters with equal signatures behave alike.
Signature = frozenset[str]


class _Status(enum.Enum):
    START = enum.auto()  # Nothing has been read.
    MATCH = enum.auto()  # The pretoken is a match, though its end may not be known.
    FIRST = enum.auto()  # The pretoken has one character, which may begin a match.
    LATER = enum.auto()  # It has more, and there is still no match.
    GAP = enum.auto()  # It is text between matches.
    PROBE = enum.auto()  # So it was until the last character, which may begin a match.


class _Place(NamedTuple):
    status: _Status
    threads: Threads = ()


_START = _Place(_Status.START)


class Split:
    """One step, which makes a pretoken of each match, and with `keeps_gaps` of the text between them."""

    def __init__(self, pattern: str, *, keeps_gaps: bool = True) -> None:
        self.pattern = Pattern(pattern)
        self.keeps_gaps = keeps_gaps
        self.read = functools.cache(self._read)

    def _read(self, place: _Place, signature: Signature | None) -> tuple[int, _Place]:
        """The event before a character, or before the end for None, and the place after it."""
        if place.status is _Status.START:
            return CUT, self._begun(signature)
        ends, threads = advance(place.threads, signature or ())
        is_match = ends or has_matched(threads)
        if place.status is _Status.PROBE and (is_match or threads):
            return BACK if is_match else GIVE_UP, place
        if threads:
            status = _Status.MATCH if is_match or place.status is _Status.MATCH else _Status.LATER
            return CANDIDATE * ends, _Place(status, threads)
        if ends:
            return CUT, self._begun(signature)
        if place.status is _Status.MATCH:
            return BACK, place
        if place.status is _Status.LATER or not self.keeps_gaps:
            return GIVE_UP, place
        begun = self._begun(signature)
        if signature is None or begun.status is _Status.MATCH:
            return CUT, begun
        return (
            (CANDIDATE, _Place(_Status.PROBE, begun.threads)) if begun.threads else (0, _Place(_Status.GAP))
        )

    def _begun(self, signature: Signature | None) -> _Place:
        threads = advance(self.pattern.start, signature or ())[1]
        return _Place(_Status.MATCH if has_matched(threads) else _Status.FIRST, threads)


class Table(NamedTuple):
    """`events` and `following` are indexed by a state plus a column. A text begins in state 0.

    `pair_columns` has the column for each two bytes, whose events are two bytes too.
    """

    events: U32
    following: U32
    pair_columns: U32
    restarts: U32


class Automaton:
    """Each step splits the pretokens of the one before. Only the last may have to go back.

    `of_ascii` has the codes of the ASCII characters that are covered, by their signature.
    """

    def __init__(self, splits: Sequence[Split], of_ascii: dict[Signature, list[int]]) -> None:
        self._splits, self._of_ascii = splits, of_ascii
        self._states: list[tuple[_Place, ...] | None] = [None]  # None is the start of a text.
        self._numbers: dict[tuple[_Place, ...], int] = {}
        self._restarts = {0: 0}
        self._read = functools.cache(self._transition)
        class_of, count = np.full(256, -1), len(of_ascii)
        for number, codes in enumerate(of_ascii.values()):
            class_of[codes] = number
        first, second = class_of[None, :], class_of[:, None]  # As a little-endian load has them.
        pairs = np.where((first >= 0) & (second >= 0), FIRST_PAIR + first * count + second, UNCOVERED)
        self._pair_columns = pairs.astype(np.uint32).ravel()

    def table(self, classes: dict[Signature, int]) -> Table:
        """`classes` gives the column for each signature of other characters. Other columns give up."""
        columns: list[tuple[Signature | None, int | list[int]]] = [
            *self._of_ascii.items(),
            *classes.items(),
            (None, END_OF_TEXT),
        ]
        rows = []
        for state, _ in enumerate(self._states):  # The list grows meanwhile.
            rows.append(np.full((FIRST_PAIR, 2), (GIVE_UP, 0), np.uint32))
            for signature, column in columns:
                rows[-1][column] = self._read(state, signature)
        events, following = np.moveaxis(np.array(rows), 2, 0)
        codes = [each[0] for each in self._of_ascii.values()]
        between = following[:, codes]
        both = events[:, codes][:, :, None] | events[:, codes][between] << 8
        events = np.hstack([events, both.reshape(len(rows), -1)])
        following = np.hstack([following, following[:, codes][between].reshape(len(rows), -1)])
        width = events.shape[1]
        restarts = np.zeros(_MOST_RESTARTS, np.uint32)
        restarts[: len(self._restarts)] = list(self._restarts)
        return Table(events.ravel(), following.ravel() * width, self._pair_columns, restarts * width)

    def _number(self, places: tuple[_Place, ...]) -> int:
        if places not in self._numbers:
            if len(self._states) == _MOST_STATES:
                raise UnsupportedError("its patterns are too complex")
            self._numbers[places] = len(self._states)
            self._states.append(places)
        return self._numbers[places]

    def _restart(self, places: tuple[_Place, ...]) -> int:
        state = self._number((*places[:-1], _START))
        if state not in self._restarts and len(self._restarts) == _MOST_RESTARTS:
            raise UnsupportedError("its patterns are too complex")
        return self._restarts.setdefault(state, len(self._restarts))

    def _transition(self, state: int, signature: Signature | None) -> tuple[int, int]:
        places = self._states[state]
        event, after = CUT * (places is None), []
        for split, place in zip(self._splits, places or [_START] * len(self._splits), strict=True):
            # Where an earlier step cuts, this one sees the end of its text and then a new text.
            is_cut = event == CUT
            event, reached = split.read(place, None if is_cut else signature)
            if event >= BACK and split is not self._splits[-1]:
                raise UnsupportedError("it splits again after a pattern that looks ahead")
            if event in (BACK, GIVE_UP):
                return event, 0
            after.append(split.read(_START, signature)[1] if is_cut else reached)
        if event == CANDIDATE and places:
            event *= self._restart(places)
        return event, self._number(tuple(after)) if signature is not None else 0

"""Parses the regular expressions that tokenizers split by, and follows them one character at a time.

Only the structure is parsed. An atom, which matches one character, stays as the pattern spells it.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\[dDsSwWrntfv]|\\[^0-9a-zA-Z]"
_ATOM = re.compile(rf"{_ESCAPE}|[^\\\[()|?*+{{^$]")
_IN_BRACKETS = re.compile(r"\\.|\[\^?\]?|.", re.DOTALL)
_GROUP = re.compile(r"\((\?(?::|i:|=|!)|(?!\?))")
_QUANTIFIER = re.compile(r"([?*+])([?+]?)|\{(\d{1,2})(,?)(\d{0,2})\}")
_ANY = r"[\s\S]"


class UnsupportedError(Exception):
    """The tokenizer has a part that the kernels cannot stand in for. The message names it."""


class Atom(NamedTuple):
    source: str


class Lookahead(NamedTuple):
    source: str
    is_wanted: bool


class Choice:
    """Options in order of preference. One that repeats has itself at the end of an option."""

    def __init__(self, *options: Thread) -> None:
        self.options = options


# What is left of the pattern on one way through it. The empty thread has matched.
Thread = tuple[Atom | Lookahead | Choice, ...]
Threads = tuple[Thread, ...]


class Pattern:
    def __init__(self, source: str) -> None:
        self.source = source
        self.atoms: set[str] = set()
        self._position = 0
        self.start: Threads = (self._alternatives(False),)
        if self._position < len(source) or _may_be_empty(self.start[0]):
            raise self._unsupported()

    def _unsupported(self) -> UnsupportedError:
        return UnsupportedError(f"its pattern has {self.source[self._position :][:12] or 'empty matches'!r}")

    def _take(self, token: re.Pattern[str] | str) -> re.Match[str] | None:
        if found := re.compile(token).match(self.source, self._position):
            self._position = found.end()
        return found

    def _alternatives(self, ignores_case: bool) -> Thread:
        options: list[Thread] = [()]
        while self.source[self._position : self._position + 1] not in ("", ")"):
            if self._take(r"\|"):
                options.append(())
            else:
                options[-1] += self._repeated(self._item(ignores_case))
        return (Choice(*options),) if len(options) > 1 else options[0]

    def _item(self, ignores_case: bool) -> Thread:
        if self._take(r"\(\?>"):  # Around one repeated atom, an atomic group makes it possessive.
            inner = self._repeated(self._item(ignores_case), is_atomic=True)
            if not self._take(r"\)"):
                raise self._unsupported()
            return inner
        if group := self._take(_GROUP):
            inner = self._alternatives(ignores_case or group[1] == "?i:")
            if not self._take(r"\)"):
                raise self._unsupported()
            return (self._lookahead(inner, group[1] == "?="),) if group[1] in ("?=", "?!") else inner
        if self._take(r"\\z"):
            self.atoms.add(_ANY)
            return (Lookahead(_ANY, False),)
        start = self._position
        if not (self._take(_ATOM) or self._take_brackets()):
            raise self._unsupported()
        source = f"(?{'i' * ignores_case}:{self.source[start : self._position]})"
        self.atoms.add(source)
        return (Atom(source),)

    def _take_brackets(self) -> bool:
        depth = 0
        while (depth or self.source.startswith("[", self._position)) and (part := self._take(_IN_BRACKETS)):
            depth += part[0].startswith("[") - (part[0] == "]")
            if not depth:
                return True
        return False

    def _lookahead(self, inner: Thread, is_wanted: bool) -> Lookahead:
        if len(inner) != 1 or not isinstance(inner[0], Atom):
            raise self._unsupported()
        return Lookahead(inner[0].source, is_wanted)

    def _repeated(self, item: Thread, *, is_atomic: bool = False) -> Thread:
        found = self._take(_QUANTIFIER)
        if not found and not is_atomic:
            return item
        if not found or _may_be_empty(item) or (is_atomic and found[2]):
            raise self._unsupported()
        sign, manner, least, comma, most = found.groups()
        # A possessive quantifier stops only where it cannot go on.
        stop = (self._lookahead(item, False),) if manner == "+" or is_atomic else ()
        order = -1 if manner == "?" else 1
        required = item * (int(least) if least else sign == "+")
        if sign in ("*", "+") or (comma and not most):
            loop = Choice()
            loop.options = ((*item, loop), stop)[::order]
            return (*required, loop)
        optional: Thread = ()
        for _ in range(1 if sign else int(most or least) - int(least)):
            optional = (Choice(*(item + optional, stop)[::order]),)
        return required + optional


def _may_be_empty(thread: Thread) -> bool:
    return any(not each for each in _expanded(thread, None))


def _expanded(thread: Thread, matching: Container[str] | None) -> Iterator[Thread]:
    """The ways on that begin with an atom or have matched, best first. With None, every lookahead passes."""
    match thread[:1]:
        case (Choice() as choice,):
            for option in choice.options:
                yield from _expanded(option + thread[1:], matching)
        case (Lookahead(source, is_wanted),):
            if matching is None or (source in matching) == is_wanted:
                yield from _expanded(thread[1:], matching)
        case _:
            yield thread


def advance(threads: Threads, matching: Container[str]) -> tuple[bool, Threads]:
    """Whether a match ends before a character that these atoms match, and the threads that go on after it.

    As in a backtracking engine, a match discards the threads that are preferred less.
    """
    going_on: dict[Thread, None] = {}
    for thread in threads:
        for each in _expanded(thread, matching):
            if not each:
                return True, tuple(going_on)
            if isinstance(each[0], Atom) and each[0].source in matching:
                going_on[each[1:]] = None
    return False, tuple(going_on)


def has_matched(threads: Threads) -> bool:
    """Whether a match ends here or later, whatever follows."""

    def can_end(thread: Thread) -> bool:
        if thread and isinstance(thread[0], Choice):
            return any(can_end(option + thread[1:]) for option in thread[0].options)
        return not thread

    return any(map(can_end, threads))

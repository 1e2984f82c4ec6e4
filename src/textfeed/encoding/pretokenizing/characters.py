"""What is known of each character. It is found out when a text first has the character."""

from __future__ import annotations

import contextlib
import itertools
import threading
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from textfeed._base.kernels import U8
from textfeed.encoding.pretokenizing.automaton import (
    FIRST_CLASS,
    FIRST_PAIR,
    UNCOVERED,
    Automaton,
    Signature,
    Split,
)
from textfeed.encoding.pretokenizing.regex import UnsupportedError
from textfeed.encoding.strings.utf8 import CODES, unknown_codes

# Given a normalizer's definition, a function that applies it with the tokenizer's own library.
Library = Callable[[dict[str, Any]], Callable[[str], U8]]

_TAGS = range(0x10FF00, 0x10FFFE)  # For private use. In a question to the library, each stands for an atom.


class Characters:
    """`columns` gives each known character's column in `table`. With `composes`, `is_unstable` marks
    those that NFC may change.

    Texts with a character that `is_covered` refuses are left to the library.
    """

    def __init__(
        self, splits: Sequence[Split], library: Library, is_covered: Callable[[str], bool], *, composes: bool
    ) -> None:
        self._composes = composes
        self._atoms = sorted(set().union(*(split.pattern.atoms for split in splits)))
        if len(self._atoms) > len(_TAGS):
            raise UnsupportedError("its patterns are too complex")
        self._ask = library(_questioner(self._atoms)) if self._atoms else None
        self._is_covered = is_covered
        self._lock = threading.Lock()
        self._classes: dict[Signature, int] = {}
        of_ascii: dict[Signature, list[int]] = {}
        for code, signature in enumerate(self._signatures(list(map(chr, range(128))))):
            if signature is not None:
                of_ascii.setdefault(signature, []).append(code)
        self.columns = np.zeros(CODES, np.uint8)
        self.is_unstable = np.zeros(CODES, np.uint8)
        self._automaton = Automaton(splits, of_ascii)
        self.table = self._automaton.table({})

    def learn(self, text: U8) -> None:
        """Make every character of `text` known. Threads that scan other texts meanwhile are not affected."""
        if not len(codes := unknown_codes(text, self.columns)):
            return
        characters = list(map(chr, codes.tolist()))
        signatures = self._signatures(characters)
        with self._lock:
            if self._composes:
                self.is_unstable[codes] = list(map(_may_change, characters))
            if new := set(signatures) - {None, *self._classes}:
                self._add_classes(new)
            self.columns[codes] = [self._classes.get(each, UNCOVERED) for each in signatures]

    def _add_classes(self, signatures: set[Any]) -> None:
        """Past a limit, their characters stay uncovered."""
        classes = self._classes | dict(
            zip(signatures, range(FIRST_CLASS + len(self._classes), FIRST_PAIR), strict=False)
        )
        with contextlib.suppress(UnsupportedError):
            self.table, self._classes = self._automaton.table(classes), classes

    def _signatures(self, characters: list[str]) -> list[Any]:
        """The atoms that match each character, or None if it is not covered."""
        is_covered = [ord(each) not in _TAGS and self._is_covered(each) for each in characters]
        asked = [each if covered else "a" for each, covered in zip(characters, is_covered, strict=True)]
        answers = np.zeros((len(asked), 0), bool)
        if self._ask:
            questions = "".join(chr(tag) + chr(tag).join(asked) for tag in _TAGS[: len(self._atoms)])
            answers = np.equal(self._ask(questions), ord("1")).reshape(len(self._atoms), len(asked)).T
        packed = np.packbits(np.pad(answers, ((0, 0), (0, 1))), 1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
        named = {
            key: frozenset(itertools.compress(self._atoms, answers[example]))
            for key, example in dict(zip(keys, itertools.count())).items()
        }
        return [named[key] if covered else None for key, covered in zip(keys, is_covered, strict=True)]


def _questioner(atoms: list[str]) -> dict[str, Any]:
    """A normalizer that turns a tag and a character into "1" if the tag's atom matches it, else into "0"."""
    matches = "|".join(chr(tag) + atom for tag, atom in zip(_TAGS, atoms, strict=False))
    others = f"[{chr(_TAGS[0])}-{chr(_TAGS[-1])}][\\s\\S]"
    steps = [
        {"type": "Replace", "pattern": {"Regex": pattern}, "content": answer}
        for pattern, answer in ((matches, "1"), (others, "0"))
    ]
    return {"type": "Sequence", "normalizers": steps}


def _may_change(character: str) -> bool:
    """Whether NFC may change it or join it to the character before, in any version of Unicode."""
    category, code = unicodedata.category(character), ord(character)
    is_mark_or_unassigned = category[0] == "M" or category == "Cn"
    # Apart from marks, only Hangul's jamo and letters of newly encoded scripts compose.
    may_compose = 0x1100 <= code < 0x1200 or 0x10000 <= code < 0x1F000
    return is_mark_or_unassigned or may_compose or not unicodedata.is_normalized("NFC", character)

"""`RegexTokenizer`. torchtext's patterns are RE2's, which Arrow has built in."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from textfeed.errors import UsageError, show
from textfeed.torchtext.modules import Transform

# Syntax that Python reads otherwise than RE2: flags, POSIX classes, anchors, and a repeat without a minimum.
_DIFFERS_IN_PYTHON = re.compile(r"\(\?[^:]|\[:|\$|\\[bB]|\{,")


class _Replacement:
    """Arrow compiles the pattern on each call, so Python's `re` takes over wherever it means the same."""

    def __init__(self, pattern: str, replacement: str) -> None:
        self._options = pc.ReplaceSubstringOptions(pattern, replacement)
        self._arguments, self._in_python = (pattern, replacement), None
        try:
            self._in_arrow("")
        except pa.ArrowInvalid as error:
            raise UsageError(f"RE2 cannot replace {show(pattern)} by {show(replacement)}: {error}") from None
        if not _DIFFERS_IN_PYTHON.search(pattern) and not re.search(r"\\[^1-9]|\\\d\d", replacement):
            with warnings.catch_warnings(action="error"), contextlib.suppress(re.error, Warning):
                compiled = re.compile(pattern, re.ASCII)
                self._in_python = None if compiled.match("") else compiled

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), self._arguments

    def _in_arrow(self, text: str) -> str:
        return str(pc.call_function("replace_substring_regex", [pa.scalar(text)], self._options).as_py())

    def __call__(self, text: str) -> str:
        if self._in_python and "\v" not in text:  # RE2's \s lacks it.
            return self._in_python.sub(self._arguments[1], text)
        return self._in_arrow(text)


class RegexTokenizer(Transform):
    """Replaces the matches of some patterns in one string, and then splits it at spaces.

    Args:
        patterns_list: Pairs of a regular expression, in RE2's syntax, and its replacement, applied in order.
    """

    def __init__(self, patterns_list: Iterable[tuple[str, str]]) -> None:
        super().__init__()
        self._replacements = [_Replacement(*pair) for pair in patterns_list]

    def forward(self, line: str) -> list[str]:
        if not isinstance(line, str):
            raise TypeError(f"Input type not supported: give one str, not {show(line)}")
        for replace in self._replacements:
            line = replace(line)
        return list(filter(None, line.split(" ")))

"""Tells whether a regular expression finds the same matches in a text as in its space-separated parts."""

import importlib
import re
from typing import Any

_CATEGORIES_WITH_SPACE = {"CATEGORY_SPACE", "CATEGORY_NOT_WORD", "CATEGORY_NOT_DIGIT"}
_SPACE = ord(" ")


def stays_within_words(pattern: re.Pattern[str]) -> bool:
    """True only if no part of it can match a space, or tell a space from the end of the text."""
    parser = importlib.import_module("re._parser")  # The standard library has no public parser.
    return _never_sees_space(parser.parse(pattern.pattern, pattern.flags))


def _never_sees_space(nodes: Any) -> bool:
    return all(_node_never_sees_space(str(kind), argument) for kind, argument in nodes)


def _node_never_sees_space(kind: str, argument: Any) -> bool:
    match kind:
        case "LITERAL":
            return bool(argument != _SPACE)
        case "NOT_LITERAL":
            return bool(argument == _SPACE)
        case "IN":
            is_negated = str(argument[0][0]) == "NEGATE"
            return any(_holds_space(str(item), value) for item, value in argument) == is_negated
        case "BRANCH":
            return all(map(_never_sees_space, argument[1]))
        case "SUBPATTERN" | "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT" | "ASSERT" | "ASSERT_NOT":
            return _never_sees_space(argument[-1])
        case "AT":
            return str(argument) == "AT_BOUNDARY"
    return False


def _holds_space(kind: str, value: Any) -> bool:
    if kind == "RANGE":
        return bool(value[0] <= _SPACE <= value[1])
    return bool(value == _SPACE) if kind == "LITERAL" else str(value) in _CATEGORIES_WITH_SPACE

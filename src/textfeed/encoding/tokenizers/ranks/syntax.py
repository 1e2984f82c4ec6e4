"""Rewrites a regular expression from tiktoken's syntax, which is Rust's, into that of `tokenizers`.

The two read some patterns differently without any error: for `tokenizers`, `$` matches at the end of each
line, and `\\p{N}{1,3}+` matches any number of digits. So each part is known to mean the same, is rewritten,
or is refused.
"""

import re

from textfeed.encoding.tokenizers.engine import library
from textfeed.errors import UsageError

_PART = re.compile(
    r"""
      \\[pPx]\{[^}]*\} | \\[pP]. | \\x\w\w | \\u\w{4} | \\.
    | \(\?(?: <?[=!] | [>:] | P?<\w+> | [\w-]+[:)] )?
    | \[:\^?\w+:\] | \[\^?\]? | -- | ~~
    | \{\d*,?\d*\}\+?
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}"
_ANYWHERE = {r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]"}
_OUTSIDE_CLASSES = {"^": r"\A", "$": r"\z"}
_SAME_ESCAPE = re.compile(r"\\(?:[pPx]\{.*|u\w{4}|[sSdDrntfvAz]|[^\w<>])", re.DOTALL)
_SAME_GROUPS = {"(", "(?:", "(?>", "(?=", "(?!", "(?<=", "(?<!", "(?i:"}


def translated(pattern: str) -> str:
    parts: list[str] = []
    opened: list[int] = []  # Where in `parts` each open group or class begins.
    latest = 0  # Where the item begins that a quantifier would repeat.
    for part in _PART.findall(pattern):
        in_class = bool(opened) and parts[opened[-1]].startswith("[")
        if not in_class and part.startswith("{") and part.endswith("}+"):
            parts[latest:] = ["(?>", *parts[latest:], part[:-1], ")"]
            continue
        if (rewritten := _rewritten(part, in_class, is_first=not parts)) is None:
            raise UsageError(
                f"the pattern {pattern!r} has {part}, which `tokenizers` may not read as tiktoken does"
            )
        latest = len(parts)
        if part.startswith("[") or (not in_class and part.startswith("(") and not part.endswith(")")):
            opened.append(latest)
        elif opened and part == ("]" if in_class else ")"):
            latest = opened.pop()
        parts.append(rewritten)
    return _checked("".join(parts), pattern)


def _checked(result: str, pattern: str) -> str:
    """Otherwise the error would come later, and blame the tokenizer's file."""
    tokenizers = library()
    try:
        tokenizers.pre_tokenizers.Split(tokenizers.Regex(result), "isolated")
    except Exception as error:  # Version 0 raises nothing narrower.
        raise UsageError(f"the pattern {pattern!r} is not a valid regular expression: {error}") from None
    return result


def _rewritten(part: str, in_class: bool, is_first: bool) -> str | None:
    if part in _ANYWHERE:
        return _ANYWHERE[part]
    if re.fullmatch(r"\\[pP]\w|\\x\w\w", part):
        return f"{part[:2]}{{{part[2:]}}}"
    if part.startswith("\\"):
        return part if _SAME_ESCAPE.fullmatch(part) else None
    if in_class:
        return None if part in ("--", "~~") or part.startswith("[:") else part
    if re.fullmatch(r"\(\?P?<\w+>", part):
        return "(?:"
    if part.startswith("("):
        return part if part in _SAME_GROUPS or (part == "(?i)" and is_first) else None
    return None if part.startswith("[:") else _OUTSIDE_CLASSES.get(part, part)

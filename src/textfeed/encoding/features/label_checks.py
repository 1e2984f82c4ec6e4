"""Checks for labels that may not be one class each. A `*_doubt` function gives an error message, or None."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from textfeed.encoding.strings.list_cells import BRACKETS, is_written_list
from textfeed.errors import show

NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_SEPARATORS = ",;|\t"
# These are common inside a name too: `very good`, `Sci/Tech`, `C++`.
_WEAK_SEPARATORS = " /+#\uff0c\uff1b\u3001"
# A comma that belongs to a name: `Cause-Effect(e1,e2)`, `$1,000 or more`.
_INNER_COMMA = re.compile(r"\([^()]*\)|\d,\d{3}\b")


def folded(label: str) -> str:
    """The label in lower case and in NFKC, which also turns full-width letters into ordinary ones."""
    return unicodedata.normalize("NFKC", label).lower().strip()


def case_doubt(names: Sequence[str]) -> str | None:
    first_spelling: dict[str, str] = {}
    for name in names:
        if (twin := first_spelling.setdefault(folded(name), name)) != name:
            return (
                f"the labels {show(twin)} and {show(name)} differ only in letter case or form. "
                'Label(case="merge") makes them one class, and Label(case="keep") two'
            )
    return None


def minus_one_doubt(others: Collection[str], count: int, total: int) -> str | None:
    """`count` of `total` labels are -1. A few are taken as unlabelled, unless only one other class exists."""
    are_few = count <= max(total / 20, min(total / 10, 5)) and len(others) > 1
    if not count or not others or are_few or not all(map(NUMBER.fullmatch, others)):
        return None
    classes = ", ".join(sorted(["-1", *others], key=float)) if len(others) < 10 else "-1, ..."
    return (
        f"{count:,} of {total:,} labels are -1, which may be a class or may mean unlabelled. "
        f"For a class, use Label(names=[{classes}]); for rows without a label, Label(unlabelled=-1)"
    )


def shares_doubt(labels: Collection[str]) -> str | None:
    are_shares = all(NUMBER.fullmatch(label) and 0 <= float(label) <= 1 for label in labels)
    if not are_shares or not (fractions := [label for label in labels if float(label) % 1]):
        return None
    return (
        f"labels such as {min(fractions)} look like probabilities. To keep their values, use Number(); "
        "to make a class of each, Label(names=[...])"
    )


def lists_doubt(labels: Collection[str]) -> str | None:
    for label in sorted(label for label in labels if label[:1] + label[-1:] in BRACKETS):
        if is_written_list(label) or ("," in label and label[0] != "("):
            return _list_or_class(label, "True")
    for separator in _SEPARATORS + _WEAK_SEPARATORS:
        if found := _joined_label(labels, separator):
            return _list_or_class(found, '"\\t"' if separator == "\t" else f'"{separator}"')
    return None


def _list_or_class(label: str, option: str) -> str:
    return (
        f"the label {show(label)} looks like a list written as text. "
        f"For lists, use Label(lists={option}); for one class in each cell, Label(lists=False)"
    )


def _repeats(parts: Sequence[str]) -> bool:
    return len(parts) > 2 and len(set(parts)) < 0.75 * len(parts)


def _joined_label(labels: Collection[str], separator: str) -> str | None:
    """A label that seems to be a list of others: `joy,fear` beside `joy`, but not a lone `Arts, Culture`."""
    joined = {
        label: parts
        for label in sorted(label for label in labels if separator in label)
        if len(parts := [part.strip() for part in label.split(separator) if part.strip()]) > 1
    }
    if not joined:
        return None
    uses = Counter(part for parts in joined.values() for part in set(parts))
    uses.update(whole := {label.strip(separator) for label in labels if label not in joined})
    are_tags = 2 * sum(map(_repeats, joined.values())) >= len(joined)  # A phrase seldom repeats its words.
    for label, parts in joined.items():
        recurs = [uses[part] > 1 for part in parts]
        are_numbers = all(map(NUMBER.fullmatch, parts))
        if separator == " ":
            is_list = whole.issuperset(parts) or (are_tags and _repeats(parts)) or are_numbers
        elif separator in _WEAK_SEPARATORS:
            is_list = whole.issuperset(parts)
        elif separator == ",":  # Prose has a space after its commas.
            is_outside = "," in _INNER_COMMA.sub("", label) or whole.issuperset(parts)
            is_list = (is_outside and (all(recurs) or ", " not in label)) or are_numbers
        else:
            is_list = any(recurs) or are_numbers
        if is_list:
            return label
    return None

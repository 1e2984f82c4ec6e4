"""Which columns hold the text and the label, judged by their names and their first rows."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from textfeed.errors import DataError, UsageError, show, show_all
from textfeed.inspection.inputs import Head, Inputs
from textfeed.reading.tables.columns import fold

_TEXT_NAME = re.compile(
    r"(text|sentence|question|sent)_?[12ab]?|content|context|body|document|article|review|tweet|comment"
    r"|premise|hypothesis|words|tokens|form|messages|conversations?"
)
# In order of preference.
_LABEL_NAMES = [
    *("label", "labels", "gold_label", "class", "category", "sentiment", "target", "intent", "topic"),
    *("ner_tags", "tags", "tag", "upos", "is_duplicate", "rating", "y"),
]
_ID_NAME = re.compile(r"(^|[\W_])(id|idx|index|split)$")
_METADATA_NAME = re.compile(r"title|url|date|year|author|source|file_?name|is_impossible")
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\W\d][^\s\u0e00-\u0eff\u3040-\u9fff]*")
_MOST_TEXTS = 2
_MOST_UNNAMED_CLASSES = 20
_LARGEST_CLASS = 9999


def guess_columns(inputs: Inputs, taken: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """Return the text columns and at most one label column. Columns in `taken` are not considered."""
    if not inputs.head and not inputs.first.features:
        source = inputs.first.current_source()  # Raises a better error if every row was skipped as bad.
        raise DataError(f"{source.name} is empty: no row has a column")
    head = {name: values for name, values in inputs.head.items() if fold(name) not in map(fold, taken)}
    texts = _texts(head)
    if taken or inputs.first.features:
        return texts, []
    rest = {name: values for name, values in head.items() if name not in texts}
    declared = {name: values for name, values in rest.items() if name in inputs.labels}
    return texts, _label(declared or rest) or list(declared)[:1]


def _texts(head: Head) -> list[str]:
    """Conversations, else columns with a usual name, else the two longest of prose, else the most varied."""
    textual = {name: list(filter(_is_text, values)) for name, values in head.items()}
    # JSON may have a few numbers among its texts. Encoding then names their lines, or skips them.
    textual = {name: texts for name, texts in textual.items() if 2 * len(texts) >= len(head[name])}
    if chats := [name for name in textual if any(map(is_conversation, textual[name]))]:
        return [name for name in chats if fold(name) in ("chosen", "rejected")] or chats
    if named := [name for name in textual if _TEXT_NAME.fullmatch(fold(name))]:
        return named
    words = {name: sum(map(_words_in, values)) / max(len(values), 1) for name, values in textual.items()}
    variety = {name: len(set(map(repr, values))) for name, values in textual.items()}
    prose = [name for name in textual if words[name] >= 3 and 4 * variety[name] >= max(variety.values())]
    chosen = sorted(prose, key=words.__getitem__)[-_MOST_TEXTS:]
    wordy = [name for name in textual if not _ID_NAME.search(fold(name)) and words[name]]
    if not (chosen := chosen or sorted(wordy, key=variety.__getitem__)[-1:]):
        raise UsageError(
            f"no column holds text; the columns are {show_all(head)}. "
            "Reach a nested one with columns=, as in text=meta.body"
        )
    nested = [name for name in head if any(isinstance(each, dict) for each in _flat(head[name]))]
    if nested and all(_METADATA_NAME.fullmatch(fold(name)) for name in chosen):
        raise UsageError(
            f"the text seems to lie within {show(nested[0])}. Reach it with columns=, as in text=meta.body, "
            f"or name {show(chosen[0])} as the text. "
            "For a row from each nested record, give its path to field=, as in data.paragraphs.qas"
        )
    return [name for name in head if name in chosen]


def _label(head: Head) -> list[str]:
    """The column with a usual name, else the only one with few distinct values, else none."""
    cells = {name: _flat(values) for name, values in head.items() if not _ID_NAME.search(fold(name))}
    classes = {name: len(set(values)) for name, values in cells.items() if all(map(_is_class, values))}
    usual = [name for each in _LABEL_NAMES for name in classes if fold(name) == each]
    few = [name for name in classes if 2 <= classes[name] <= min(_MOST_UNNAMED_CLASSES, len(cells[name]) / 3)]
    few = [name for name in few if not _METADATA_NAME.fullmatch(fold(name))]
    is_regression = not {"label", "score"}.isdisjoint(map(fold, cells.keys() - classes.keys()))
    return usual[:1] or (few if len(few) == 1 and not is_regression else [])


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(m, dict) and {"role", "from"} & set(m) for m in value)


def _is_text(value: Any) -> bool:
    return is_conversation(value) or all(isinstance(each, str) for each in _flat([value]))


def _words_in(value: Any) -> int:
    """Estimate the number of words. In scripts without spaces, two characters count as one word."""
    if isinstance(value, list):
        return len(value)
    return len(_WORD.findall(value[:200]))


def _flat(values: list[Any]) -> list[Any]:
    return [each for value in values for each in (value if isinstance(value, list) else [value])]


def _is_class(value: Any) -> bool:
    if not isinstance(value, str | int | float):
        return False
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return len(str(value)) <= 80
    return math.isnan(number) or (number.is_integer() and -1 <= number <= _LARGEST_CLASS)

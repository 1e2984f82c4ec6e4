"""Weighs whether a row is a table's header or one more row of its data."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_DIGITS = re.compile(r"\d+")
_NUMBER = re.compile(r"\d+([eE][-+]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_VALUE = re.compile(r"true|false|https?://\S+|\S+@\S+\.\w+", re.IGNORECASE)  # No column is called so.
_ENDINGS = dict.fromkeys(".!。！", ".") | dict.fromkeys("?？؟", "?")
_UNSPACED_SENTENCE = re.compile(r"(?:[\u3040-\u9fff].*?){10}|[\u0e00-\u0e7f]{25}", re.DOTALL)
_ADDRESS = re.compile(r"(?i:\b(your?|please|comments|suggestions|vous|votre)\b)|\bSie\b|您|ご意見")
_SENTENCE_WORDS = 5
_NAMES_SHOWN = 20
_LOOKED_AT = 200  # Characters of a cell.
_USUAL_NAME = re.compile(
    r"([a-z]+_)*(id|idx|index|text|label|class|category|sentence|sentiment|review|rating|score|title|content"
    r"|question|answer|prompt|response|source|target|name|word|token|tag|message|tweet|comment|body|headline"
    r"|description|feedback|utterance)s?_?\d?",
    re.IGNORECASE,
)
_USUAL_NAME_WEIGHT = 3  # More than any one column can weigh against it.


class Signs(NamedTuple):
    """The weight of the columns in which a row differs from the cells below it, or resembles them."""

    of_header: int
    of_data: int
    of_names: int  # Of its cells that are common names of columns.

    @property
    def is_header(self) -> bool:
        return self.of_header + self.of_names > self.of_data

    @property
    def is_data(self) -> bool:
        """A tie counts, since taking a row for the header would lose it."""
        return self.of_data >= max(self.of_header + self.of_names, 1)


def weigh(row: Sequence[str], below: Iterable[Sequence[str]]) -> Signs:
    names = list(map(_plain, row))
    # Files that were joined repeat their header.
    rows = [cells for each in below if (cells := list(map(_plain, each)))[: len(names)] != names]
    counts_up = _counts_up(names)
    of_header = of_data = of_names = 0
    for place, name in enumerate(names):
        column = [cells[place] for cells in rows if place < len(cells) and cells[place]]
        if name and not (counts_up and name.isdecimal()):
            weight = _difference(name, column)
            of_header, of_data = of_header + max(weight, 0), of_data + max(-weight, 0)
        if _USUAL_NAME.fullmatch(name):  # Among words or labels, it may be one of them.
            is_word = name in column or (len(row) > 2 and are_classes(column))
            of_names += usual_names(row) > 0 if is_word else _USUAL_NAME_WEIGHT
    return Signs(of_header, of_data, of_names)


def _difference(name: str, column: list[str]) -> int:
    """Positive if `name` is unlike the cells below it, negative if it is like them."""
    if column and all(map(is_number, column)):
        return 2 if not is_number(name) else 0 if _names_numbers(name, column) else -2
    if _VALUE.fullmatch(name) and column and all(map(_VALUE.fullmatch, column)):
        return -2
    if is_number(name):
        return -1
    if is_patterned(column):
        return -1 if _pattern(name) == _pattern(column[0]) else 1 if _DIGITS.search(name) else 2
    if name in column:
        if len(name) == 1 or _USUAL_NAME.fullmatch(name):  # Either may be there by chance.
            return 0
        return -2 if are_classes(column) else -1
    if are_classes(column):
        return 1
    return -1 if _is_like_sentences(name, column) else 0


def _names_numbers(name: str, column: list[str]) -> bool:
    """Whether a number is a year above other numbers, or a class above its probabilities."""
    if _YEAR.fullmatch(name):
        return not any(map(_YEAR.fullmatch, column))
    return name.isdecimal() and len(column) > 1 and all("." in cell for cell in column)


def _is_like_sentences(name: str, column: list[str]) -> bool:
    """A survey's question is a sentence too, but it addresses someone, and ends unlike the answers."""
    if not _is_sentence(name) or 2 * sum(map(_is_sentence, column)) < max(len(column), 1):
        return False
    is_abbreviation = " " not in name and name.isascii() and 3 * len(name) < min(map(len, column))
    ends_alike = _ENDINGS.get(name[-1]) in {".", *(_ENDINGS.get(cell[-1]) for cell in column)}
    return not is_abbreviation and (ends_alike or not _ADDRESS.search(name))


def names_advice(width: int) -> str:
    """A value of `names=` that works as it stands, for a table that is not too wide to list."""
    names = [f"column_{number}" for number in range(1, width + 1)]
    return f"names={names}" if width <= _NAMES_SHOWN else f"names= for its {width:,} columns"


def usual_names(row: Sequence[str]) -> int:
    """How many cells are common names of columns, or 0 if fewer than half are."""
    count = sum(bool(_USUAL_NAME.fullmatch(_plain(cell))) for cell in row)
    return count if 2 * count >= len(row) else 0


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip(" +-").replace(".", "").replace(",", "")) is not None


def are_classes(column: Sequence[str]) -> bool:
    """Whether a few values recur."""
    return 2 < 2 * len(set(column)) <= len(column)


def is_patterned(column: Sequence[str]) -> bool:
    """Whether the cells differ only in their digits, as dates and ids do."""
    return len(column) > 1 and len(set(map(_pattern, column))) == 1 and bool(_DIGITS.search(column[0]))


def _pattern(cell: str) -> str:
    return _DIGITS.sub("0", cell)


def _plain(cell: str) -> str:
    cell = cell.strip().strip('"')
    return cell if len(cell) <= _LOOKED_AT else cell[: _LOOKED_AT - 1] + cell[-1]


def _counts_up(names: list[str]) -> bool:
    """Whether the numbers are a run such as pandas' 0, 1, 2 or some years, and nothing else."""
    numbers = [int(name) for name in names if name.isdecimal()]
    if not numbers or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return False
    if numbers[0] == 0 and all(name.isdecimal() or not name for name in names):
        return True
    if numbers[0] <= 1:  # Classes, to the right of the text.
        return (
            len(numbers) > 2 and not names[0].isdecimal() and not any(map(_is_sentence, filter(None, names)))
        )
    return len(numbers) > 1 and 1900 <= numbers[0] <= 2100


def _is_sentence(cell: str) -> bool:
    is_long = len(cell.split()) >= _SENTENCE_WORDS or _UNSPACED_SENTENCE.search(cell)
    return bool(is_long or (cell[-1] in _ENDINGS and not is_number(cell)))

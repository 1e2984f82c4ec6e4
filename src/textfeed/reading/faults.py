"""How a parser reports bad bytes, and how messages show what a user's file holds."""

from collections.abc import Iterable
from itertools import islice

from textfeed.errors import DataError

_SHOWN_CHARACTERS = 60
_SHOWN_ITEMS = 20


class Fault(DataError):
    """Bad input at a byte of the buffer being parsed. Whoever filled the buffer knows the file and line."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = int(offset)
        self.cause = cause


class PlacedFault(DataError):
    """A `Fault` in some whole records, with its file and line."""

    def __init__(self, place: str, offset: int, cause: str) -> None:
        super().__init__(place, offset, cause)
        self.place, self.offset, self.cause = place, offset, cause

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def show(value: object) -> str:
    text = repr(value[:_SHOWN_CHARACTERS] if isinstance(value, str | bytes | list) else value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


def show_all(values: Iterable[object]) -> str:
    shown = [show(value) for value in islice(values, _SHOWN_ITEMS + 1)]
    if len(shown) > _SHOWN_ITEMS:
        shown[-1] = "..."
    return ", ".join(shown) or "none"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""The errors that textfeed raises on purpose, and how their messages quote users' values.

The command line prints these errors without a traceback.
"""

import reprlib
from collections.abc import Callable, Iterable
from itertools import islice
from typing import SupportsIndex, TypeVar, cast

_Choice = TypeVar("_Choice")
_SHOWN_CHARACTERS = 80
_SHOWN_ITEMS = 20
_short = reprlib.Repr()
_short.maxstring = _short.maxother = _SHOWN_CHARACTERS
_short.maxlist = _short.maxtuple = _SHOWN_ITEMS


class TextfeedError(Exception):
    """Base of every error that textfeed raises on purpose."""


class DataError(TextfeedError, ValueError):
    """The input cannot be read or encoded as asked."""


class TransferError(DataError):
    """A remote file could not be reached. Nothing is wrong with the data, so a later run may succeed."""


class UsageError(TextfeedError, ValueError):
    """An argument is wrong, or does not fit the data."""


class MissingFileError(TextfeedError, FileNotFoundError):
    """A path or pattern names nothing."""


class MissingExtraError(TextfeedError, ImportError):
    """A library is not installed, or its version is not one that textfeed was tested with."""


class DamagedError(TextfeedError):
    """A stored dataset is not what was written."""


class ClusterError(TextfeedError):
    """A cluster cannot do the work. Nothing is wrong with the data, so finished chunks are kept."""


class RowError(DataError):
    """A fault in one row of a chunk. The caller that has the chunk turns `row` into a file and a line.

    `others` lists rows that fail the same check, in order, each with the cause that it would give alone. It
    may leave out any. `skip_bad_rows` calls it, and is then spared a search for each of them.
    """

    def __init__(self, row: int, cause: str, others: Callable[[], Iterable[tuple[int, str]]] = tuple) -> None:
        super().__init__(row, cause)
        self.row = row
        self.cause = cause
        self.others = others

    def restated(self, row_of: Callable[[int], int] = int, prefix: str = "") -> "RowError":
        """The same faults, in the rows that `row_of` gives for these, and with `prefix` before each cause."""
        return type(self)(
            row_of(self.row),
            prefix + self.cause,
            lambda: ((row_of(row), prefix + cause) for row, cause in self.others()),
        )

    def __str__(self) -> str:
        return self.cause


class AmbiguityError(RowError):
    """A row that is sound, but can be read in two ways. It is never skipped as bad."""


def check_count(option: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or value.__index__() < least:
        raise UsageError(f"{option}= is a whole number of at least {least}, not {value!r}")
    return value.__index__()


def check_choice(option: str, value: _Choice, choices: tuple[object, ...]) -> _Choice:
    if value not in choices:
        *others, last = map(repr, choices)
        raise UsageError(f"{option}= is {', '.join(others)} or {last}, not {value!r}")
    return cast(_Choice, choices[choices.index(value)])  # NumPy's True is not JSON's.


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def show(value: object) -> str:
    """A short `repr`, at a cost that does not grow with the value."""
    text = _short.repr(value[: 2 * _SHOWN_CHARACTERS] if isinstance(value, bytes) else value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


def show_all(values: Iterable[object]) -> str:
    shown = [show(value) for value in islice(values, _SHOWN_ITEMS + 1)]
    if len(shown) > _SHOWN_ITEMS:
        shown[-1] = "..."
    return ", ".join(shown) or "none"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

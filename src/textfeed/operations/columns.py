"""The columns that `rename` and `drop` leave, as the present name for each name in the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from textfeed.encoding import Feature
from textfeed.errors import UsageError, show
from textfeed.reading import match_column


def names_in(asked: str | Sequence[str], columns: Sequence[str], method: str) -> list[str]:
    """The distinct columns that an argument names."""
    listed = [asked] if isinstance(asked, str) or not isinstance(asked, Iterable) else list(asked)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise UsageError(f"{method} needs at least one column, by its name, not {show(asked)}")
    return list(dict.fromkeys(match_column(str(name), columns) for name in listed))


def are_row_numbers(asked: object) -> bool:
    """Whether `select` is asked for rows, and not for columns."""
    try:
        array = np.asarray(asked)
    except ValueError:  # Lists of uneven depth.
        return False
    return isinstance(asked, range) or (array.ndim == 1 and array.dtype.kind in "iu")


def renamed(
    columns: Sequence[str], features: Mapping[str, Feature], names: Mapping[str, str]
) -> dict[str, str]:
    if not isinstance(names, Mapping) or not all(
        isinstance(each, str) and each for pair in names.items() for each in pair
    ):
        raise UsageError(f'rename takes a dict such as {{"old name": "new name"}}, not {show(names)}')
    new = {match_column(old, columns): name for old, name in names.items()}
    for old, feature in features.items():
        for its_old, its_new in zip(
            feature.companions(old), feature.companions(new.get(old, old)), strict=True
        ):
            if its_old in columns and new.setdefault(its_old, its_new) != its_new:
                raise UsageError(f"{its_old!r} belongs to {old!r}, and is renamed with it")
    result = [new.get(old, old) for old in columns]
    if twice := [name for name, count in Counter(result).items() if count > 1]:
        raise UsageError(f"two columns would be named {twice[0]!r}; drop one of them first")
    return dict(zip(result, columns, strict=True))


def without(columns: Sequence[str], features: Mapping[str, Feature], asked: str | Sequence[str]) -> list[str]:
    dropped = set(names_in(asked, columns, "drop"))
    for name, feature in features.items():
        if name in dropped:
            dropped.update(feature.companions(name))
        elif stray := sorted(dropped.intersection(feature.companions(name))):
            raise UsageError(f"{stray[0]!r} belongs to {name!r}, and is dropped with it")
    if not (kept := [name for name in columns if name not in dropped]):
        raise UsageError("drop must leave at least one column")
    return kept

"""Finding the column or key that a user means."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from textfeed.errors import UsageError, show, show_all

# From a column's name in the result to its name, or dotted path, in the input.
Selection = dict[str, str]

_MISSING = object()


def fold(name: str) -> str:
    return name.strip().casefold()


def match_column(asked: str, available: Iterable[str]) -> str:
    """`asked` if it is there, else the only name that differs from it in case and surrounding spaces."""
    names = list(available)
    found = _find(asked, names)
    if found is None:
        raise no_such_column(asked, names)
    if names.count(found) > 1:
        raise UsageError(f"more than one column is named {show(found)}")
    return found


def match_columns(asked: Iterable[str], names: Sequence[str]) -> list[int]:
    """The index of each `match_column`, in linear time."""
    indices = {name: place for place, name in enumerate(names)}
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(fold(name), []).append(name)
    return [indices[match_column(name, alike.get(fold(name), names))] for name in asked]


def no_such_column(asked: str, available: Iterable[str]) -> UsageError:
    return UsageError(f"there is no column {show(asked)}; the columns are {show_all(available)}")


def match_path(asked: str, names: Collection[str]) -> tuple[str, str] | None:
    """The name that a dotted path starts with, and the rest of the path. A name may itself hold dots."""
    end = len(asked)
    while end >= 0:
        if (found := _find(asked[:end], names)) is not None:
            return found, asked[end + 1 :]
        end = asked.rfind(".", 0, end)
    return None


def follow_path(value: Any, path: str, missing: Any = None) -> Any:
    """What a dotted path leads to in a JSON value. Over a list, it leads to a list."""
    if isinstance(value, dict):
        if path in value:
            return value[path]
        if found := match_path(path, value):
            key, rest = found
            return follow_path(value[key], rest, missing) if rest else value[key]
    elif isinstance(value, list):
        return [follow_path(item, path, missing) for item in value]
    return missing


def has_path(row: Any, path: str) -> bool:
    def is_found(value: Any) -> bool:
        if isinstance(value, list) and value:
            return any(map(is_found, value))
        return value is not _MISSING

    try:
        return is_found(follow_path(row, path, _MISSING))
    except (UsageError, RecursionError):
        return True  # Loading the row reports this, with its line.


def _find(asked: str, names: Collection[str]) -> str | None:
    if asked in names:
        return asked
    folded = fold(asked)
    close = [name for name in names if fold(name) == folded]
    if len(close) > 1:
        raise UsageError(f"{show(asked)} could mean any of the columns {show_all(close)}; name one exactly")
    return close[0] if close else None

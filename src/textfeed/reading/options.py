"""The options of `read`, and the values that they may have."""

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from textfeed.errors import UsageError, show
from textfeed.reading.tables.columns import Selection

FileLabel = str | int


class Options(NamedTuple):
    """None means that an option was not given."""

    format: str
    columns: Selection | None = None
    names: tuple[str, ...] | None = None
    encoding: str | None = None
    newline: str | None = None
    delimiter: str | None = None
    quoting: bool | None = None
    skip_lines: int | None = None
    skip_surplus: bool | None = None
    field: str | None = None
    sheet: str | int | None = None
    unit: str | None = None
    skip_blank: bool | None = None
    classes: tuple[str, ...] | None = None
    max_expansion: float | None = None
    skip_bad_rows: bool | None = None
    by_suffix: bool | None = None  # No argument says what the files' layout is, so it is checked.

    def recipe(self, content: str) -> dict[str, Any]:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        given.pop("max_expansion", None)  # It can refuse a file, but never changes a row.
        for name in given.keys() & {"names", "classes"}:
            given[name] = list(given[name])
        if self.columns is not None:
            given["columns"] = [list(pair) for pair in self.columns.items()]
        return {"content": content, **given}


def parse_options(kind: str, given: Mapping[str, Any]) -> Options:
    """Checks the values. Whether an option applies to the format is for `formats.registry` to say."""
    chosen = {name: value for name, value in given.items() if value is not None}
    for name, (is_valid, expected) in _CHECKS.items():
        if name in chosen and not is_valid(chosen[name]):
            raise UsageError(f"{name}= must be {expected}, not {show(chosen[name])}")
    for name in chosen.keys() & {"names", "classes"}:
        chosen[name] = names_from(chosen[name], name)
    if "columns" in chosen:
        chosen["columns"] = _selection(chosen["columns"])
    if "skip_blank" in chosen and chosen["unit"] != "line":
        raise UsageError("skip_blank= applies only with unit='line'")
    chosen["skip_bad_rows"] = chosen.get("skip_bad_rows") or None
    chosen.pop("label", None)  # Each file carries its own.
    return Options(kind, **chosen)


def _is_delimiter(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r'[^"\r\n\0\ud800-\udfff]+', value))


_FLAG = (lambda value: isinstance(value, bool), "True or False")
_CHECKS: dict[str, tuple[Any, str]] = {
    "newline": (lambda value: value in ("\n", "\r"), r"'\n' or '\r'"),
    "delimiter": (_is_delimiter, "one or more characters, and no quote or line end"),
    "quoting": _FLAG,
    "skip_lines": (lambda value: type(value) is int and value >= 0, "a number of lines"),
    "skip_surplus": _FLAG,
    "field": (lambda value: isinstance(value, str), "the name of a key"),
    "sheet": (
        lambda value: isinstance(value, str) or (type(value) is int and value >= 0),
        "a sheet's name, or its position from 0",
    ),
    "unit": (lambda value: value in ("line", "paragraph", "file"), "'line', 'paragraph' or 'file'"),
    "skip_blank": _FLAG,
    "skip_bad_rows": _FLAG,
    "max_expansion": (lambda value: type(value) in (int, float) and value >= 1, "a number from 1 up"),
}


def codec_name(name: Any) -> str | None:
    """The codec's own name, or None for UTF-8, which needs no decoding."""
    if name is None or name == "utf-8":
        return None
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"encoding={show(name)} is not a text encoding that Python knows") from None
    known = codecs.lookup(name).name
    return None if known in ("utf-8", "utf-8-sig") else known


def names_from(value: Any, option: str) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) else tuple(value) if isinstance(value, Sequence) else ()
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UsageError(f"{option}= must be a list of different names, not {show(value)}")
    return names


def _selection(columns: Any) -> Selection:
    if isinstance(columns, Mapping):
        names_from(list(columns), "columns")
        return {name: names_from([asked], "columns")[0] for name, asked in columns.items()}
    return {name: name for name in names_from(columns, "columns")}

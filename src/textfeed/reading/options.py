"""The options of `read`: which format takes which, and what values they may have."""

import codecs
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from textfeed.errors import UsageError, show, show_all
from textfeed.reading.tables.columns import Selection

FileLabel = str | int

_ANY = {"columns", "skip_bad_rows"}
_PACKED = _ANY | {"max_expansion"}
_DECODED = _PACKED | {"encoding", "newline"}
_DELIMITED = _DECODED | {"names", "delimiter", "quoting", "skip_lines", "skip_surplus"}
_OPTIONS_OF_FORMAT = {
    "text": _DECODED | {"unit", "skip_blank", "label"},
    "folders": _DECODED | {"unit", "skip_blank", "classes"},
    "csv": _DELIMITED,
    "tsv": _DELIMITED,
    "jsonl": _DECODED,
    "json": _DECODED | {"field"},
    "conll": _DECODED | {"names", "delimiter"},
    "conllu": _DECODED | {"names"},
    "parquet": _PACKED,
    "arrow": _PACKED,
    "tfrecord": _PACKED,
}
FORMATS = tuple(_OPTIONS_OF_FORMAT)
_OPTIONS_OF_KIND = _OPTIONS_OF_FORMAT | {"parallel": _DECODED, "memory": _ANY}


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
    unit: str | None = None
    skip_blank: bool | None = None
    classes: tuple[str, ...] | None = None
    max_expansion: float | None = None
    skip_bad_rows: bool | None = None

    def recipe(self, content: str) -> dict[str, Any]:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        given.pop("max_expansion", None)  # It can refuse a file, but never changes a row.
        for name in given.keys() & {"names", "classes"}:
            given[name] = list(given[name])
        if self.columns is not None:
            given["columns"] = [list(pair) for pair in self.columns.items()]
        return {"content": content, **given}


def check_options(kind: str, given: Mapping[str, Any]) -> Options:
    """Refuse options that are malformed or mean nothing for this kind of input."""
    chosen = {name: value for name, value in given.items() if value is not None}
    if "encoding" in chosen and (encoding := _encoding(chosen.pop("encoding"))):
        chosen["encoding"] = encoding
    for name in sorted(chosen.keys() - _OPTIONS_OF_KIND[kind]):
        takers = [format for format in FORMATS if name in _OPTIONS_OF_FORMAT[format]]
        raise UsageError(f"{name}= does not apply to {kind} input; it needs a format= of {show_all(takers)}")
    for name, (is_valid, expected) in _CHECKS.items():
        if name in chosen and not is_valid(chosen[name]):
            raise UsageError(f"{name}= must be {expected}, not {show(chosen[name])}")
    for name in chosen.keys() & {"names", "classes"}:
        chosen[name] = names_from(chosen[name], name)
    if "columns" in chosen:
        chosen["columns"] = _selection(chosen["columns"])
    if "unit" in _OPTIONS_OF_KIND[kind]:
        chosen.setdefault("unit", "file" if kind == "folders" else "line")
    if "skip_blank" in chosen and chosen["unit"] != "line":
        raise UsageError("skip_blank= applies only with unit='line'")
    chosen["skip_bad_rows"] = chosen.get("skip_bad_rows") or None
    chosen.pop("label", None)  # Each file carries its own.
    return Options(kind, **chosen)


def _is_delimiter(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n\0'


_FLAG = (lambda value: isinstance(value, bool), "True or False")
_CHECKS: dict[str, tuple[Any, str]] = {
    "newline": (lambda value: value in ("\n", "\r"), r"'\n' or '\r'"),
    "delimiter": (_is_delimiter, "one ASCII character, and no quote or line end"),
    "quoting": _FLAG,
    "skip_lines": (lambda value: type(value) is int and value >= 0, "a number of lines"),
    "skip_surplus": _FLAG,
    "field": (lambda value: isinstance(value, str), "the name of a key"),
    "unit": (lambda value: value in ("line", "paragraph", "file"), "'line', 'paragraph' or 'file'"),
    "skip_blank": _FLAG,
    "skip_bad_rows": _FLAG,
    "max_expansion": (lambda value: type(value) in (int, float) and value >= 1, "a number from 1 up"),
}


def _encoding(name: Any) -> str | None:
    """The codec's own name, or None for UTF-8, which needs no decoding."""
    if name == "utf-8":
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

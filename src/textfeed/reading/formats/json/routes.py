"""Tells a JSON object that is one row from one that holds rows, and finds the `field=` that reads those."""

from typing import Any, NamedTuple

from textfeed.errors import show, show_all
from textfeed.reading.faults import Fault
from textfeed.reading.formats.json.nested import EVERY_KEY, Row, is_table, written

_DEEPEST = 8
_RECORDS_SEARCHED = 100


class _Route(NamedTuple):
    path: list[str]
    reads: str


def check_is_one_row(document: Row) -> None:
    has_scalars = not document or not all(isinstance(value, list | dict) for value in document.values())
    # Beside a row's own values, an object may be metadata. It counts only if it is most of the file.
    routes = _routes(document, [], len(written(document)) // 2 if has_scalars else 0)
    if routes or not has_scalars:
        ways = "".join(f"field={show('.'.join(path) or '.')} to read {reads}, or " for path, reads in routes)
        raise Fault(0, f"the file is one object; pass {ways}field='' to read the object as one row")


def _routes(value: Row, path: list[str], least_bytes: int) -> list[_Route]:
    """The likeliest comes first."""
    sizes = {key: len(written(each)) for key, each in value.items()}
    keys = sorted(value, key=lambda key: -sizes[key])
    columns = [_Route(path, "its whole columns")] if is_table(value) and (path or not least_bytes) else []
    for key in keys:
        if _are_records(value[key]) and (not path or sizes[key] > least_bytes):
            return _routes_of_records(value[key], [*path, key])
    if len(value) > 1 and all(isinstance(each, dict) for each in value.values()):
        first = value[keys[0]]
        keyed = [_Route([*path, EVERY_KEY], "a row for each key")]
        if columns and all(map(str.isdecimal, first)):
            return columns + keyed
        if inner := next((key for key in first if _are_records(first[key])), None):
            keyed += _routes_of_records(first[inner], [*path, EVERY_KEY, inner])
        if inner or not all(isinstance(each, list) for each in first.values()):
            return keyed + columns
    if keys and isinstance(value[keys[0]], dict) and sizes[keys[0]] > least_bytes and len(path) < _DEEPEST:
        return _routes(value[keys[0]], [*path, keys[0]], least_bytes) or columns
    if not columns and not least_bytes and keys and all(isinstance(each, list) for each in value.values()):
        every_item = _Route([*path, EVERY_KEY, "value"], "the items of all its arrays, each with its key")
        return [every_item, _Route([*path, keys[0]], "those of one")]
    return columns


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _routes_of_records(records: list[Any], path: list[str]) -> list[_Route]:
    """One for each level. The innermost records are mostly a row's annotations, such as its answers."""
    routes = [_Route(path, f"rows with {show_all(records[0])}")]
    while len(routes) < _DEEPEST:
        items = (
            item for each in records[:_RECORDS_SEARCHED] if isinstance(each, dict) for item in each.items()
        )
        if not (inner := next((item for item in items if _are_records(item[1])), None)):
            break
        path, records = [*path, inner[0]], inner[1]
        routes.append(_Route(path, f"rows with {show_all(records[0])}"))
    return (routes[:-1] or routes)[::-1]

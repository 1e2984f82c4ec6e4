"""The arguments that say what to read: files with the reader's options, a saved dataset or a cache key."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click import Choice, Option

from textfeed import opening
from textfeed._base.files import Place, home
from textfeed._base.overwriting import inputs_of, note_inputs
from textfeed.cli.failures import refuse
from textfeed.cli.options import converted, given, names
from textfeed.dataset import Dataset
from textfeed.errors import UsageError
from textfeed.reading import FORMATS
from textfeed.reading.skipping import first_rows
from textfeed.storage.cache.entries import Cache, Entry
from textfeed.storage.cache.pruning import Prunable
from textfeed.storage.format.finding import find_saved
from textfeed.storage.rows import Rows

_Item = TypeVar("_Item", bound=Prunable)
SHORT_KEY_LENGTH = 12
_KEY = re.compile(r"[0-9a-f]{6,32}")
HEAD_BYTES = 16 << 10
_NEWLINES = {"lf": "\n", "cr": "\r"}


def _columns(value: str) -> dict[str, str]:
    parts = [name.partition("=") for name in names(value)]
    if len({new for new, _, _ in parts}) < len(parts):
        raise ValueError(f"{value!r} gives two columns the same name")
    return {new: old or new for new, _, old in parts}


def _sides(values: Sequence[str]) -> dict[str, list[str]]:
    sides: dict[str, list[str]] = {}
    for value in values:
        name, _, path = value.partition("=")
        if not name or not path:
            raise ValueError(f"{value!r} is not COLUMN=FILE")
        sides.setdefault(name, []).append(path)
    return sides


READER_OPTIONS = [
    Option(["--format"], type=Choice(list(FORMATS)), help="Read this format, whatever the suffix."),
    Option(
        ["--columns"],
        metavar="A,NEW=OLD",
        callback=converted(_columns),
        help="Read only these columns. a.b reaches into objects, and NEW=OLD renames.",
    ),
    Option(["--names"], metavar="A,B", callback=converted(names), help="Name the columns if no header does."),
    Option(["--encoding"], metavar="NAME", help="Decode the files with this encoding. The default is UTF-8."),
    Option(
        ["--newline"],
        type=Choice(list(_NEWLINES)),
        callback=converted(_NEWLINES.get),
        help="Give cr if lines end with CR alone, or lf if a CR is part of the text.",
    ),
    Option(
        ["--delimiter"],
        metavar="TEXT",
        callback=converted(lambda value: "\t" if value in ("tab", r"\t") else value),
        help="Split cells at this text, such as ';' or '_!_'. Write 'tab' for a tab.",
    ),
    Option(["--quoting/--no-quoting"], default=None, help="Say whether quotes enclose cells or are text."),
    Option(["--skip-lines"], type=int, metavar="N", help="Skip N lines above the table."),
    Option(["--field"], metavar="KEY", help="Read the rows under this key or dotted path of JSON."),
    Option(["--sheet"], metavar="NAME", help="Read this sheet of a workbook, not the first."),
    Option(
        ["--unit"], type=Choice(["line", "paragraph", "file"]), help="Choose what a row of plain text is."
    ),
    Option(["--skip-blank"], is_flag=True, default=None, help="Drop blank lines of plain text."),
    Option(["--skip-surplus"], is_flag=True, default=None, help="Ignore cells after a table's last column."),
    Option(["--skip-bad-rows"], is_flag=True, default=None, help="Leave out bad rows, and list them."),
    Option(
        ["--file-label", "label"],
        metavar="LABEL",
        multiple=True,
        callback=converted(lambda labels: labels[0] if len(labels) == 1 else labels),
        help="Give every row of plain text this label. Pass it once, or once for each of FILES.",
    ),
    Option(["--classes"], metavar="A,B", callback=converted(names), help="Read only these class folders."),
    Option(["--max-expansion"], type=float, metavar="N", help="Let compressed files expand N times."),
]
INPUT_PARAMETERS = [
    click.Argument(["files"], nargs=-1),
    Option(
        ["--parallel"],
        metavar="COLUMN=FILE",
        multiple=True,
        callback=converted(_sides),
        help="Read one side of a parallel text, in place of FILES. Repeat it for each side.",
    ),
    *READER_OPTIONS,
]


def find_input(values: Mapping[str, Any]) -> Dataset:
    """A prepared dataset, or else one that streams files."""
    files, parallel = values["files"], values["parallel"]
    if bool(files) == bool(parallel):
        raise click.UsageError("name the input with either FILES or --parallel")
    options = given(READER_OPTIONS, values)
    if len(files) == 1 and "format" not in options and (folder := find_prepared(files[0])):
        refuse(options, "does not apply to a prepared dataset")
        return open_prepared(folder)
    return opening.read(parallel or list(files), **options)


def open_prepared(folder: Place) -> Dataset:
    """Open a dataset, and record its files as inputs, so that the command never overwrites them."""
    data = opening.open(folder)
    note_inputs(*inputs_of(data.rows))
    return data


def find_prepared(name: str) -> Place | None:
    """The folder of a saved dataset or of a cache key. An existing file wins over a key."""
    if folder := find_saved(name):
        return folder
    is_key = _KEY.fullmatch(name) and not Path(name).exists()
    return entry.folder if is_key and (entry := find_entry(name)) else None


def find_entry(key: str) -> Entry | None:
    """The cache entry whose key has this prefix."""
    return find_by_key(key, Cache(home()).entries() if _KEY.fullmatch(key) else [])


def find_by_key(key: str, items: Sequence[_Item]) -> _Item | None:
    found = [item for item in items if _KEY.fullmatch(key) and item.key.startswith(key)]
    if len(found) > 1:
        raise UsageError(f"{len(found)} cache keys begin with {key}; give more of it")
    return next(iter(found), None)


def columns_of(data: Dataset) -> list[str]:
    """The column names. For files they come from the first rows, so nothing is built."""
    if isinstance(source := data._origin(), Rows):
        return data.columns
    table = first_rows(source, HEAD_BYTES)
    return list(table.column_names) if len(table) else []

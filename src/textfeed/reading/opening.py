"""From the arguments of `read` to a source. This finds files and checks options, but parses nothing."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from textfeed._base.files import StorageOptions
from textfeed._base.remote import is_url
from textfeed.errors import UsageError, show, show_all
from textfeed.reading.file_source import FileSource
from textfeed.reading.files.inputs import Files, with_members_named
from textfeed.reading.files.paths import FoundFile, find_class_files, find_files, subfolders_of
from textfeed.reading.formats.registry import FORMATS, check_options, format_of
from textfeed.reading.options import FileLabel, Options, names_from, parse_options
from textfeed.reading.skipping import Skipping
from textfeed.reading.source import Source


def open_source(
    data: Any, *, format: str | None = None, storage_options: StorageOptions = None, **given: Any
) -> Source:
    """The source for anything but a generator function. It takes the arguments of `textfeed.read`."""
    source = _open(data, format, given, storage_options)
    return Skipping(source) if given.get("skip_bad_rows") else source


def _open(data: Any, format: str | None, given: Mapping[str, Any], storage_options: StorageOptions) -> Source:
    if format not in (None, *FORMATS):
        raise UsageError(f"format={show(format)} is unknown; the formats are {show_all(FORMATS)}")
    if storage_options and not _has_url(data):
        raise UsageError("storage_options= applies only to URLs")
    if _is_in_memory(data):
        if format is not None:
            raise UsageError("format= does not apply to data in memory")
        from textfeed.reading.memory import MemorySource

        return MemorySource(data, check_options("memory", given))
    if isinstance(data, Mapping):
        return _open_parallel(data, format, given, storage_options)

    locations = _locations(data)
    if format == "folders" or (format is None and any(map(subfolders_of, locations))):
        return _open_folders(
            locations, check_options("folders", given), storage_options, was_asked_for=format is not None
        )
    entries = [
        entry if its_label is None else entry._replace(label=its_label)
        for location, its_label in zip(locations, _labels(given.get("label"), len(locations)), strict=True)
        for entry in find_files(location, storage_options)
    ]
    # The format, and so the other options, may depend on the name of an archive's only member.
    entries = with_members_named(entries, parse_options("", {"max_expansion": given.get("max_expansion")}))
    options = check_options(format or _common_format(entries), given)
    return FileSource(entries, options)


def _is_in_memory(data: Any) -> bool:
    is_list_of_rows = isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))
    return is_list_of_rows or hasattr(data, "__arrow_c_stream__") or hasattr(data, "with_format")


def _has_url(data: Any) -> bool:
    sides = [] if _is_in_memory(data) else data.values() if isinstance(data, Mapping) else [data]
    return any(is_url(location) for side in sides for location in _locations(side))


def _locations(data: Any) -> list[str]:
    if isinstance(data, Iterator):
        raise UsageError(
            f"{show(data)} is an iterator, which cannot be cached; pass the generator function itself, "
            "as in read(rows) rather than read(rows()), or a list"
        )
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise UsageError(
            "read takes a path, a pattern or a URL, a list of them, a dict of parallel files, "
            f"a list of dicts, an Arrow table or a generator function, not {show(data)}"
        )
    return [os.fsdecode(item) for item in items]


def _labels(label: Any, count: int) -> Sequence[FileLabel | None]:
    if label is None:
        return [None] * count
    labels = label if isinstance(label, list | tuple) else [label] * count
    if len(labels) != count or set(map(type, labels)) not in ({str}, {int}):
        raise UsageError(
            f"label= must be a string or an integer, or a list with one for each path, not {show(label)}"
        )
    return labels


def _format_of(entry: FoundFile) -> str:
    return format_of(entry.members or entry.name)


def _common_format(entries: list[FoundFile]) -> str:
    # Thousands of files have few different endings.
    by_ending = {
        (entry.members or entry.name).rpartition(os.sep)[2].partition(".")[2]: entry for entry in entries
    }
    examples = {_format_of(entry): entry.name for entry in by_ending.values()}
    if len(examples) > 1:
        found = ", ".join(f"{name} is {format}" for format, name in examples.items())
        raise UsageError(f"the files differ in format ({found}); narrow the pattern, or pass format=")
    return next(iter(examples))


def _open_folders(
    locations: list[str], options: Options, storage_options: StorageOptions, *, was_asked_for: bool
) -> Source:
    entries = [
        entry
        for location in locations
        for entry in find_class_files(location, options.classes, storage_options)
    ]
    if not was_asked_for and (table := next((one for one in entries if _format_of(one) != "text"), None)):
        raise UsageError(
            f"a folder of folders is read as a text file a row and a folder a class, but {table.name} is "
            f"{_format_of(table)}; name the files with a pattern, or pass format='folders'"
        )
    return FileSource(entries, options)


def _open_parallel(
    data: Mapping[str, Any], format: str | None, given: Mapping[str, Any], storage_options: StorageOptions
) -> Source:
    from textfeed.reading.parallel import ParallelSource

    if format not in (None, "text"):
        raise UsageError(f"parallel files are lines of text, so format={format!r} does not apply")
    options = check_options("parallel", given)
    sides = {}
    for name in names_from(list(data), "data"):
        entries = [
            entry for location in _locations(data[name]) for entry in find_files(location, storage_options)
        ]
        entries = with_members_named(entries, options)
        if format is None and (found := _common_format(entries)) != "text":
            raise UsageError(
                f"a dict names parallel text files, but {entries[0].name} is {found}; "
                "read each table by itself, or pass format='text'"
            )
        sides[name] = Files(entries, options)
    return ParallelSource(sides, options)

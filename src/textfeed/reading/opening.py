"""From the arguments of `read` to a source. This finds files and checks options, but parses nothing."""

import glob
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from textfeed._base.files import StorageOptions
from textfeed._base.remote import is_url
from textfeed.errors import MissingFileError, UsageError, show, show_all
from textfeed.reading.file_source import FileSource
from textfeed.reading.files.cards import split_off_cards
from textfeed.reading.files.inputs import Files, with_members_named
from textfeed.reading.files.paths import (
    FoundFile,
    compression_of,
    find_class_files,
    find_files,
    is_split,
    leaves_out_cards,
    subfolders_of,
)
from textfeed.reading.formats.registry import FORMATS, check_options, format_of
from textfeed.reading.options import FileLabel, Options, names_from, parse_options
from textfeed.reading.skipping import Skipping
from textfeed.reading.source import Source

_LAYOUT_OPTIONS = ("names", "delimiter", "quoting", "skip_lines", "field", "unit")
_FILE_NAME = re.compile(r"\S*[/\\]\S*|.*\S\.[a-z]\w{0,8}")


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
        try:
            return _open_parallel(data, format, given, storage_options)
        except MissingFileError as error:
            if not all(isinstance(side, list | tuple) for side in data.values()):
                raise
            advice = "If the lists hold the rows themselves, pass pyarrow.table(data)"
            raise MissingFileError(f"{error}. A dict of paths names parallel files. {advice}") from None

    locations = _locations(data)
    if format == "folders" or (format is None and any(map(subfolders_of, locations))):
        return _open_folders(
            locations, check_options("folders", given), storage_options, was_asked_for=format is not None
        )
    entries = [
        entry if its_label is None else entry._replace(label=its_label)
        for location, its_label in zip(locations, _labels(given.get("label"), len(locations)), strict=True)
        for entry in _data_files(location, storage_options)
    ]
    # The format, and so the other options, may depend on the name of an archive's only member.
    entries = with_members_named(entries, parse_options("", {"max_expansion": given.get("max_expansion")}))
    options = check_options(format or _common_format(entries), given)
    if format is None and all(given.get(name) is None for name in _LAYOUT_OPTIONS):
        options = options._replace(by_suffix=True)
    return FileSource(entries, options)


def _data_files(location: str, storage_options: StorageOptions) -> list[FoundFile]:
    entries = find_files(location, storage_options)
    return _without_cards(entries) if leaves_out_cards(location) else entries


def _without_cards(entries: list[FoundFile]) -> list[FoundFile]:
    entries, cards = split_off_cards(entries, lambda entry: entry.name)
    if cards:
        warnings.warn(
            f"left out {show_all(card.name for card in cards)}, since such files describe a dataset. "
            "A file that you name, or match with `**`, is always read",
            stacklevel=5,
        )
    return entries


def _is_in_memory(data: Any) -> bool:
    is_list_of_rows = isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))
    is_table = hasattr(data, "__arrow_c_stream__") or hasattr(data, "with_format")
    return is_list_of_rows or is_table or (isinstance(data, Mapping) and _holds_columns(data))


def _holds_columns(data: Mapping[str, Any]) -> bool:
    """Whether a dict has lists of values, rather than the paths of parallel files."""
    sides = [[side] if isinstance(side, str | os.PathLike) else side for side in data.values()]
    if not all(isinstance(side, list | tuple) for side in sides):
        return not any(isinstance(side, Iterator) for side in sides)
    if all(isinstance(side, str | os.PathLike) for side in data.values()):
        return False

    def is_path(item: Any) -> bool:
        if not isinstance(item, str):
            return isinstance(item, os.PathLike)
        return bool(_FILE_NAME.fullmatch(item)) or os.path.exists(item)  # noqa: PTH110 - it takes any text

    # Among strings, one file that exists is enough, so that a misspelt path never becomes a row.
    firsts = [item for side in sides for item in side[:1]]
    if all(isinstance(item, str | os.PathLike) for item in firsts) and any(map(os.path.isfile, firsts)):
        return False
    return not all(side and all(map(is_path, side)) for side in sides)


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
            f"a list of dicts, a dict of lists, an Arrow table or a generator function, not {show(data)}"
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
        table = next(name for format, name in examples.items() if format != "text")
        raise UsageError(
            f"the files differ in format ({found}); narrow the pattern, as in {_pattern_for(table)!r}, "
            "or pass format= if they are alike"
        )
    return next(iter(examples))


def _pattern_for(path: str) -> str:
    """Matches the files beside this one that have its suffix."""
    folder, name = os.path.split(path)
    suffixes = name.split(".")[1:][-2 if compression_of(name) else -1 :]
    return os.path.join(glob.escape(folder), ".".join(["*", *suffixes]))  # noqa: PTH118 - it may be a URL


def _check_are_classes(folder: str, entries: list[FoundFile]) -> None:
    """Refuses to take a dataset's splits, or its only subfolder, for classes."""
    names = sorted({str(entry.label) for entry in entries})
    splits = list(filter(is_split, names))
    trains = [name for name in splits if name.lower().startswith("train")]
    inner = {tuple(subfolders_of(os.path.join(folder, name))) for name in names}  # noqa: PTH118
    loose = sorted(glob.glob("*.*", root_dir=os.path.expanduser(folder)))  # noqa: PTH111, PTH207
    if not splits and (beside := next((each for each in loose if is_split(each.partition(".")[0])), None)):
        example = _pattern_for(os.path.join(folder, beside))  # noqa: PTH118
        raise UsageError(
            f"{folder} has the folders {show_all(names)}, but its data seems to lie beside them, in "
            f"{beside!r}; name the files, as in {example!r}, or pass format='folders' for a class each"
        )
    if len(names) == 1:
        cause = "it would be the only class"
    elif splits == names or (trains and len(splits) > 1):
        cause = "they seem to be splits, not classes"
    elif len(inner) == 1 and len(inner.pop()) > 1:
        cause = "the classes seem to be the folders in each of them"
    else:
        return
    example = os.path.join(folder, (trains or names)[0])  # noqa: PTH118
    raise UsageError(
        f"{folder} has its text in {show_all(names)}, and {cause}; read one folder, as in {example!r}, "
        "or pass format='folders' for a class each"
    )


def _open_folders(
    locations: list[str], options: Options, storage_options: StorageOptions, *, was_asked_for: bool
) -> Source:
    entries = [
        entry
        for location in locations
        for entry in _without_cards(find_class_files(location, options.classes, storage_options))
    ]
    if not was_asked_for and (table := next((one for one in entries if _format_of(one) != "text"), None)):
        raise UsageError(
            f"a folder of folders is read as a text file a row and a folder a class, but {table.name} is "
            f"{_format_of(table)}; name the files with a pattern, as in {_pattern_for(table.name)!r}, "
            "or pass format='folders'"
        )
    if not was_asked_for and options.classes is None and len(locations) == 1:
        _check_are_classes(locations[0], entries)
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
            entry for location in _locations(data[name]) for entry in _data_files(location, storage_options)
        ]
        entries = with_members_named(entries, options)
        if format is None and (found := _common_format(entries)) != "text":
            raise UsageError(
                f"a dict names parallel text files, but {entries[0].name} is {found}; "
                "read each table by itself, or pass format='text'"
            )
        sides[name] = Files(entries, options)
    return ParallelSource(sides, options)

"""From the paths, patterns and URLs that a user gives to the files that they name."""

# A Path per file is slow for folders of small files.
# ruff: noqa: PTH109, PTH110, PTH111, PTH112, PTH113, PTH118, PTH206, PTH207

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, NamedTuple, Union

from textfeed._base.files import StorageOptions
from textfeed._base.remote import is_url, split_query, without_secrets
from textfeed.errors import MissingFileError, UsageError, show_all
from textfeed.reading.files.hidden import is_hidden
from textfeed.reading.options import FileLabel

if TYPE_CHECKING:
    from textfeed.reading.files.urls import RemoteInput

Location = Union[str, "RemoteInput"]  # A local path, or a file behind a URL.

COMPRESSIONS = {".gz": "gzip", ".tgz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}

# An archive is named like a folder: `corpus.zip/train/*.txt`.
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz|zstd?))?)(?=$|[/\\])", re.IGNORECASE)
CLASS_FILES = "*/**"
_SPLIT = re.compile(
    r"(train(ing)?|test(ing)?|dev|val|valid|validation|eval)([-_ ]?(set|data))?", re.IGNORECASE
)


class FoundFile(NamedTuple):
    """A file, or some members of an archive. Members are looked for only when they are read."""

    location: Location
    name: str
    members: str | None = None  # A pattern. It is empty where an archive was named as a whole.
    label: FileLabel | None = None

    @property
    def is_zip(self) -> bool:
        return suffix_of(self.name) == ".zip"

    @property
    def plain_path(self) -> Location | None:
        """The location, if any process can read byte ranges of the content directly."""
        path = self.location
        is_packed = self.members is not None or compression_of(self.name)
        return path if not is_packed and (isinstance(path, str) or path.has_ranges) else None

    def open(self) -> IO[bytes]:
        return open_location(self.location)


def open_location(location: Location) -> IO[bytes]:
    return open(location, "rb") if isinstance(location, str) else location.open()  # noqa: PTH123


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def compression_of(name: str) -> str | None:
    return COMPRESSIONS.get(suffix_of(name))


def is_split(folder_name: str) -> bool:
    return _SPLIT.fullmatch(folder_name) is not None


def leaves_out_cards(pattern: str) -> bool:
    """A search through a whole tree, as of repositories, is after their READMEs too."""
    return "**" not in pattern.removesuffix(CLASS_FILES)


def find_files(given: str, storage_options: StorageOptions = None) -> list[FoundFile]:
    """What one path, pattern or URL names, sorted. A folder stands for the files directly in it."""
    if is_url(given):
        from textfeed.reading.files.urls import find_remote_inputs

        url, members = _split_url_at_archive(given)
        files = find_remote_inputs(url, storage_options)
        return [_entry(file, file.name, members) for file in files]
    outer, members = _split_at_archive(os.path.expanduser(given), 0)
    here = os.getcwd()
    return [_entry(os.path.join(here, path), path, members) for path in _find_files(outer)]


def _entry(location: Location, name: str, members: str | None) -> FoundFile:
    if members is None and _ARCHIVE.search(name[-len(".tar.zstd") :]):
        members = ""
    return FoundFile(location, name, members)


def _split_url_at_archive(url: str) -> tuple[str, str | None]:
    address, query = split_query(url)
    host_end = address.find("/", address.rfind("://") + 3)
    outer, members = _split_at_archive(address, max(host_end, 0))
    return outer + query, members


def _split_at_archive(location: str, start: int) -> tuple[str, str | None]:
    for found in _ARCHIVE.finditer(location, start):
        if not os.path.isdir(outer := location[: found.end()]):
            return outer, location[found.end() :].replace("\\", "/").strip("/")
    return location, None


def _find_files(pattern: str) -> list[str]:
    if os.path.isfile(pattern):
        return [pattern]
    if os.path.isdir(pattern):
        paths = _glob(os.path.join(glob.escape(pattern), "*"))
    elif os.path.exists(pattern):
        raise UsageError(f"{pattern} is not a regular file; a pipe or a device cannot be read twice")
    elif re.search(r"[*?\[]", pattern):
        paths = _glob(pattern)
    else:
        raise MissingFileError(f"{pattern} does not exist")
    if not paths:
        raise MissingFileError(f"no file matches {pattern}")
    return paths


def _glob(pattern: str) -> list[str]:
    folders, last = os.path.split(pattern)
    if glob.has_magic(last) and "**" not in pattern:
        paths = {
            path for folder in (glob.glob(folders) if folders else [""]) for path in _files_in(folder, last)
        }
    else:
        paths = set(filter(os.path.isfile, glob.iglob(pattern, recursive=True)))
    split = sorted(path.split(os.sep) for path in paths)
    return [os.sep.join(names) for names in split if last[:1] == "." or not is_hidden(names[-1])]


def _files_in(folder: str, pattern: str) -> list[str]:
    """A folder's listing tells which names are files, which saves a system call for each."""
    with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as items:  # As `glob` does.
        named, prefix = {item.name: item for item in items}, os.path.join(folder, "")
        return [prefix + name for name in fnmatch.filter(named, pattern) if _is_file(named[name])]
    return []


def _is_file(item: os.DirEntry[str]) -> bool:
    return os.path.isfile(item) if item.is_symlink() else item.is_file()  # A link's target may be forbidden.


def subfolders_of(given: str) -> list[str]:
    folder = os.path.expanduser(given)
    if not os.path.isdir(folder):
        return []
    with os.scandir(folder) as items:
        return sorted(item.name for item in items if item.is_dir() and not is_hidden(item.name))


def check_classes(name: str, found: Sequence[str], classes: Sequence[str] | None) -> None:
    if not found:
        raise MissingFileError(f"{name} holds no folders with files, so it has no classes")
    if absent := [one for one in classes or () if one not in found]:
        raise MissingFileError(f"{name} has no folder {show_all(absent)}; its folders are {show_all(found)}")


def find_class_files(
    given: str, classes: Sequence[str] | None, storage_options: StorageOptions = None
) -> list[FoundFile]:
    """The files below each subfolder, labelled with its name."""
    folder = os.path.expanduser(given)
    if is_url(given) and _split_url_at_archive(given)[1] is None:
        from textfeed.reading.files.urls import find_remote_classes

        files = find_remote_classes(given, storage_options)
        check_classes(without_secrets(given), sorted({label for label, _ in files}), classes)
        return [
            FoundFile(file, file.name, label=label)
            for label, file in files
            if classes is None or label in classes
        ]
    if not os.path.isdir(folder):
        archives = find_files(given, storage_options)
        if any(entry.members is None for entry in archives):
            raise UsageError(f"{archives[0].name} is not a folder or an archive, as format='folders' needs")
        return [entry._replace(members=f"{entry.members}/{CLASS_FILES}".lstrip("/")) for entry in archives]
    found = subfolders_of(folder)
    check_classes(folder, found, classes)
    here = os.getcwd()
    entries = [
        FoundFile(os.path.join(here, path), path, label=label)
        for label in found
        if classes is None or label in classes
        for path in _glob(os.path.join(glob.escape(os.path.join(folder, label)), "**"))
    ]
    check_classes(folder, sorted({str(entry.label) for entry in entries}), classes)
    return entries

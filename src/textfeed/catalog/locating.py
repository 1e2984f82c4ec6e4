"""Where a split's files are: among the downloads, or in a folder that the user names."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from textfeed._base.files import expanded
from textfeed._base.identity.digests import FilePath, digest_files
from textfeed._base.identity.user_code import files_in
from textfeed.catalog.downloads import Download, fetch
from textfeed.catalog.entry import Entry, FileSpec
from textfeed.errors import MissingFileError, UsageError, show, show_all
from textfeed.storage.options import Build

# `data_dir` may be shared with TFDS, whose dataset folders never have a hyphen in their names.
_FOLDER_IN_DATA_DIR = "textfeed-cache"
_INSIDE_ARCHIVE = re.compile(r"(.*?\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz|zst))?))/(.+)")

# What `textfeed.read` takes: one path, perhaps into an archive, or the files that a pattern matched.
Location = str | list[str]


def data_folder(data_dir: FilePath | None = None, build: Build = Build()) -> Path:  # noqa: B008
    """The folder for downloads and prepared rows. It has the same layout as textfeed's cache.

    Args:
        data_dir: The result is `textfeed-cache` below this folder, or by default below `TFDS_DATA_DIR`.
            With neither, it is textfeed's usual cache.
        build: Its `cache=` may name the folder instead.
    """
    if not isinstance(build, Build):
        raise UsageError(f"build= takes a textfeed.Build(...), not {show(build)}")
    has_own_cache = not isinstance(build.cache, bool)
    if data_dir is not None and has_own_cache:
        raise UsageError("data_dir= and Build(cache=) both name the folder for the data; give one of them")
    chosen = data_dir or (None if has_own_cache else os.environ.get("TFDS_DATA_DIR"))
    if chosen and "://" in os.fspath(chosen):
        raise UsageError("data_dir= and TFDS_DATA_DIR name a local folder, not a URL")
    return expanded(chosen).absolute() / _FOLDER_IN_DATA_DIR if chosen else build.cache_folder


def tfds_folder(data_dir: FilePath | None) -> Path:
    """Where TFDS keeps the datasets that it has prepared."""
    return expanded(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def manual_folder(manual_dir: FilePath) -> Path:
    if not (folder := expanded(manual_dir).absolute()).is_dir():
        raise MissingFileError(f"manual_dir= names {folder}, which is not a folder")
    return folder


class Input(NamedTuple):
    """One of a split's `files`. The members are functions, because a call may download or hash the file."""

    # JSON that changes with the content. A download with a known checksum is not fetched for this.
    identity: Callable[[], Any]
    location: Callable[[], Location]
    # Whether the file has the checksum that the entry declares.
    is_official: Callable[[], bool]


class Downloads:
    """Finds an entry's files among its downloads. Each is fetched and verified at most once."""

    def __init__(self, entry: Entry, folder: Path, build: Build, *, allowed: bool, force: bool) -> None:
        self._entry, self._folder, self._progress = entry, folder, build.progress
        self._allowed, self._force = allowed, force
        self._paths: dict[str, Path] = {}

    def find(self, spec: FileSpec) -> Input:
        download, members = _download_of(self._entry, spec)
        if download is None or not download.urls:
            advice = f" {self._entry.manual_instructions}".rstrip()
            raise MissingFileError(
                f"{self._entry.label} cannot download {_names(spec)[0].partition('/')[0]}; "
                f"pass the folder that holds it as manual_dir=.{advice}"
            )

        def identity() -> Any:
            content = download.checksum or digest_files([self._fetched(download)])
            return ["download", content, download.name, members]

        return Input(
            identity, lambda: _within(self._fetched(download), members), lambda: download.checksum is not None
        )

    def _fetched(self, download: Download) -> Path:
        if download.name not in self._paths:
            self._paths[download.name] = fetch(
                download, self._folder, allowed=self._allowed, force=self._force, progress=self._progress
            )
        return self._paths[download.name]

    @property
    def size(self) -> int:
        paths = [(each.size, each.path_in(self._folder)) for each in self._entry.downloads]
        return sum(size or (path.stat().st_size if path.exists() else 0) for size, path in paths)


class ManualFolder:
    """Finds an entry's files in `manual_dir`, which holds the downloads, packed or unpacked."""

    size = 0

    def __init__(self, entry: Entry, folder: FilePath) -> None:
        self._entry, self._folder = entry, manual_folder(folder)

    def find(self, spec: FileSpec) -> Input:
        download, official_members = _download_of(self._entry, spec)
        candidates = list(dict.fromkeys(each for name in _names(spec) for each in _candidates(name)))
        for pattern, members in candidates:
            matches = glob.glob(pattern, root_dir=self._folder)  # noqa: PTH207 - a Path per file is slow
            if len(matches) > 1 and members:
                raise UsageError(f"{self._folder} holds {show_all(sorted(matches))}; leave one of them there")
            if matches:
                original = download if members == official_members else None
                is_list = not members and glob.has_magic(pattern)
                return self._input(sorted(matches, key=_archive_order), members, is_list, original)
        raise MissingFileError(
            f"{self._entry.label} needs one of these in {self._folder}: "
            + ", ".join(dict.fromkeys(pattern for pattern, _ in candidates))
        )

    def _input(self, names: list[str], members: str, is_list: bool, original: Download | None) -> Input:
        """`original` is the download that the files in `names` may be a copy of."""
        folder = self._folder
        paths = [f"{folder}/{name}" for name in names]

        def identity() -> Any:
            # Names are included, because they can decide a file's format, and a row's key and label.
            files = [each for name in names for each in _files_at(folder, name)]
            content = digest_files([f"{folder}/{name}" for name in files])
            return ["manual", content, files, members, original and original.checksum]

        def is_official() -> bool:
            path = Path(paths[0])
            return original is not None and not is_list and path.is_file() and original.is_verified_by(path)

        return Input(identity, lambda: paths if is_list else _within(paths[0], members), is_official)


def _within(path: FilePath, members: str) -> str:
    return f"{path}/{members}" if members else str(path)


def _files_at(folder: Path, name: str) -> list[str]:
    path = folder / name
    return [(Path(name) / each).as_posix() for each in files_in(path)] if path.is_dir() else [name]


def _names(spec: FileSpec) -> tuple[str, ...]:
    return (spec,) if isinstance(spec, str) else spec


def _download_of(entry: Entry, spec: FileSpec) -> tuple[Download | None, str]:
    name, _, members = _names(spec)[0].partition("/")
    return next((each for each in entry.downloads if each.name == name), None), members


def _candidates(name: str) -> list[tuple[str, str]]:
    """Where `manual_dir` may hold a file, as pairs of a glob and the archive members to read from its match.

    For `CoLA.zip/CoLA/train.tsv`, that is `CoLA/train.tsv`, then the archive, then `train.tsv`.
    """
    inside = _INSIDE_ARCHIVE.fullmatch(name)
    unpacked = inside[2] if inside else name
    packed = [(inside[1], inside[2])] if inside else []
    return [(unpacked, ""), *packed, (unpacked.split("/", 1)[-1], "")]


def _archive_order(name: str) -> list[Any]:
    return name.split(os.sep)  # noqa: PTH206

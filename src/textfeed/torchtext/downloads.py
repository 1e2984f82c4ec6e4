"""Where a dataset's files are: under the program's `root`, or else among the catalog's downloads."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from textfeed._base.files import expanded
from textfeed.errors import MissingFileError
from textfeed.reading import Source
from textfeed.reading.files.paths import compression_of, find_files
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed.catalog import Download, Entry


def located(entry: Entry, folder: Path, member: str) -> str:
    """A path for `textfeed.read` to `member`, which is a download's name and perhaps a path inside it.

    A copy of that download in `folder` is preferred to the catalog's.
    """
    from textfeed.catalog.locating import Downloads, data_folder

    if (folder / member.partition("/")[0]).is_file():
        return str(folder / member)
    if member.partition("/")[0] not in (each.name for each in entry.downloads):
        advice = f" {entry.manual_instructions}".rstrip()
        raise MissingFileError(f"{folder} lacks {member}, which cannot be downloaded.{advice}")
    return str(Downloads(entry, data_folder(), Build(), allowed=True, force=False).find(member).location())


def stored_rows(rows: Callable[..., Any], paths: Sequence[Any]) -> Source:
    """The rows that one of the catalog's row functions makes of files in one folder, cached."""
    from textfeed import catalog

    whole = [expanded(path).absolute() for path in paths]
    folder = next(parent for parent in whole[0].parents if parent.is_dir())
    files = [path.relative_to(folder).as_posix() for path in whole]
    entry = catalog.Entry(name="torchtext", order="file", splits={"rows": catalog.Split(rows, files)})
    return catalog.prepare(entry, manual_dir=folder).split("rows").rows


def file_name_in(url: str) -> str:
    """Without the query, which may hold a secret and would hide the suffix."""
    return urlsplit(url).path.rstrip("/").rpartition("/")[2]


def fetch_to(download: Download, target: Path) -> None:
    """Download a file to exactly this path."""
    from textfeed.catalog import fetch

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        fetch(download, scratch, advice=f"If you have it, save it as {target}").replace(target)


def is_packed(path: Path) -> bool:
    [found] = find_files(str(path))
    return not path.is_dir() and (found.members is not None or compression_of(path.name) is not None)


def unpack(packed: Path, folder: Path, overwrite: bool) -> list[str]:
    """Unpack into `folder`, and return the files' names in the archive's order.

    Nothing is moved there before the whole archive has proved sound. A file that is merely compressed is
    always unpacked again, as in torchtext.
    """
    from textfeed.catalog import extract
    from textfeed.catalog.extraction import members_of

    if find_files(str(packed))[0].members is None:
        names, overwrite = [packed.stem], True
    else:
        with members_of(packed) as members:
            names = [member.name for member in members]
    missing = [
        name for name in names if overwrite or ".." in Path(name).parts or not (folder / name).exists()
    ]
    if missing:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            unpacked = extract(packed, scratch)
            source = unpacked if unpacked.is_dir() else unpacked.parent
            for name in dict.fromkeys(map(os.path.normpath, missing)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).replace(folder / name)
    return names


def provide(downloads: Mapping[str, Download], folder: Path, dirname: str, check: Any) -> None:
    """`Dataset.download`: unless that has been done, fetch each file that `folder` lacks, and unpack them.

    torchtext does nothing once `folder` exists. We go on if it holds only downloads, or all of them but
    not `dirname`.
    """
    if check is not None:
        is_done = os.path.isdir(check)  # noqa: PTH112 - for pathlib, "" is the current folder
    else:
        held = {path.name for path in folder.glob("[!.]*")}
        is_done = bool(held - downloads.keys()) and (
            (folder / dirname).is_dir() or not held >= downloads.keys()
        )
    if is_done:
        return
    paths = []
    for name, download in downloads.items():
        path, in_root = folder / name, folder.parent / name
        if not path.is_file() and in_root.is_file() and is_packed(in_root):
            path = in_root
        elif not path.is_file():
            fetch_to(download, path)
        paths.append(path)
    for path in filter(is_packed, paths):
        unpack(path, folder, overwrite=True)

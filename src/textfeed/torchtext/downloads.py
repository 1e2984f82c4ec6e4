"""Where a dataset's files are: under the program's `root`, or else among the catalog's downloads."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textfeed._base.files import expanded
from textfeed.errors import MissingFileError
from textfeed.reading import Source
from textfeed.storage.options import Build

if TYPE_CHECKING:
    from textfeed.catalog import Entry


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


def fetch_urls(urls: Iterable[Any], folder: Path) -> None:
    """Download and unpack files into `folder`, once all have arrived. A URL may come with a file name."""
    from textfeed import catalog

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        for each in urls:
            url, name = each if isinstance(each, tuple) else (each, "")
            unpacked = catalog.extract(catalog.fetch(catalog.Download(url, name=name), scratch), scratch)
            for path in list(unpacked.iterdir()) if unpacked.is_dir() else [unpacked]:
                _merge(path, draft / path.name)
        _merge(draft, folder)


def _merge(source: Path, target: Path) -> None:
    if target.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        source.replace(target)

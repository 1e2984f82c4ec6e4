"""Unpacking, for code that needs files on disk. The catalog itself reads archives in place."""

import shutil
from pathlib import Path
from typing import IO, Any

from textfeed._base.files import expanded, temporary_name
from textfeed._base.identity.digests import FilePath, digest_files, digest_json
from textfeed.errors import DataError, show
from textfeed.reading.files import entries
from textfeed.reading.files.compression import Allowance, Unpacked, unpacking

# An empty file takes room too.
_BYTES_PER_FILE = 4096


def extract(path: FilePath, folder: FilePath, *, max_expansion: float | None = None) -> Path:
    """What a file unpacks to, below `folder`: a folder for an archive, a file for `.gz` and the like.

    Any other file is returned as it is. Links and devices are left out. The result appears whole or not at
    all, and is kept under the digest of the file.
    """
    path = expanded(path).absolute()
    if path.is_dir():
        return path
    [entry] = entries.find_entries(str(path))
    is_archive = entry.members is not None
    if not is_archive and not entries.compression_of(path.name):
        return path
    target = Path(folder) / "extracted" / digest_json([digest_files([path]), path.name])
    if not target.exists():
        allowance = Allowance(path.name, path.stat().st_size, max_expansion)
        draft = temporary_name(target)
        draft.mkdir(parents=True)
        try:
            if is_archive:
                _write_members(entry, allowance, draft)
            else:
                with path.open("rb") as file:
                    stream: Any = Unpacked(file, entries.compression_of(path.name), path.name, allowance)
                    _write(stream, draft / path.stem)
            _publish(draft, target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return target if is_archive else target / path.stem


def _write_members(entry: entries.Entry, allowance: Allowance, folder: Path) -> None:
    from textfeed.reading.files.archives import all_members

    # A tar archive pays as it is read; a zip archive never gives more than a member's stated size.
    is_zip = entries.suffix_of(entry.name) == ".zip"
    with all_members(entry, allowance) as members:
        for member in members:
            target = (folder / member.name).resolve()
            if folder.resolve() not in target.parents:
                raise DataError(f"{entry.name} holds {show(member.name)}, which would leave its folder")
            allowance.spend(_BYTES_PER_FILE + (member.size if is_zip else 0))
            with unpacking(entry.name):
                _write(member.open(), target)


def _write(stream: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)


def _publish(draft: Path, target: Path) -> None:
    try:
        draft.rename(target)
    except OSError:
        if not target.is_dir():  # Else another process was first.
            raise

"""Unpacking, for code that needs files on disk. The catalog itself reads archives in place."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from textfeed._base.files import expanded, temporary_name
from textfeed._base.identity.digests import FilePath, digest_files, digest_json
from textfeed.errors import DataError, show
from textfeed.reading.files import paths
from textfeed.reading.files.compression import Allowance, Unpacked, unpacking

if TYPE_CHECKING:
    from textfeed.reading.files.archives import Member

# Counted against the size limit for each member, since even an empty file takes up disk space.
_BYTES_PER_FILE = 4096


def extract(path: FilePath, folder: FilePath, *, max_expansion: float | None = None) -> Path:
    """Unpack an archive or a compressed file, unless an earlier call has unpacked the same content.

    Links and devices in an archive are skipped. The result appears atomically.

    Args:
        path: The file to unpack.
        folder: The folder below which the result is kept.
        max_expansion: How many times its own size a large file may unpack to, as in `read`.

    Returns:
        A folder for an archive, a file for `.gz` and the like, and `path` itself for anything else.
    """
    path = expanded(path).absolute()
    if path.is_dir():
        return path
    [entry] = paths.find_files(str(path))
    is_archive = entry.members is not None
    if not is_archive and not paths.compression_of(path.name):
        return path
    target = Path(folder) / "extracted" / digest_json([digest_files([path]), path.name])
    if not target.exists():
        allowance = Allowance(path.name, path.stat().st_size, max_expansion)
        temporary = temporary_name(target)
        temporary.mkdir(parents=True)
        try:
            if is_archive:
                _write_members(path, allowance, temporary)
            else:
                with path.open("rb") as file:
                    stream: Any = Unpacked(file, paths.compression_of(path.name), path.name, allowance)
                    _write(stream, temporary / path.stem)
            temporary.rename(target)
        except OSError:
            if not target.is_dir():  # If it is, another process has unpacked the file meanwhile.
                raise
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
    return target if is_archive else target / path.stem


def members_of(archive: Path, allowance: Allowance | None = None) -> AbstractContextManager[Iterator[Member]]:
    """The files in the archive's own order. Open each before taking the next."""
    from textfeed.reading.files.archives import all_members

    [found] = paths.find_files(str(archive))
    return all_members(found, allowance or Allowance(archive.name, archive.stat().st_size, None))


def _write_members(archive: Path, allowance: Allowance, folder: Path) -> None:
    # A tar archive's bytes are counted as they are decompressed. A zip member is counted by its stated size,
    # which reading never exceeds.
    is_zip = paths.suffix_of(str(archive)) == ".zip"
    with members_of(archive, allowance) as members:
        for member in members:
            target = (folder / member.name).resolve()
            if folder.resolve() not in target.parents:
                raise DataError(f"{archive} holds {show(member.name)}, which would leave its folder")
            allowance.spend(_BYTES_PER_FILE + (member.size if is_zip else 0))
            with unpacking(str(archive)):
                _write(member.open(), target)


def _write(stream: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)

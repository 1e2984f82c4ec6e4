"""Which format an export has, and which files it becomes."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from textfeed._base.files import Place
from textfeed._base.overwriting import Listing, refuse_inputs
from textfeed.errors import UsageError, check_choice

_SUFFIXES = {
    ".idx": "megatron",
    ".bin": "bin",
    ".tfrecord": "tfrecord",
    ".tfrecords": "tfrecord",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
}
FORMATS = tuple(dict.fromkeys(_SUFFIXES.values()))


def format_named_by(path: Place) -> str | None:
    return _SUFFIXES.get(PurePosixPath(path.name.lower().removesuffix(".gz")).suffix)


@dataclass(frozen=True)
class Target:
    format: str
    files: tuple[Place, ...]
    overwrite: bool

    @classmethod
    def at(cls, path: Place, format: str | None, overwrite: bool, inputs: Iterable[Listing] = ()) -> Target:
        """Megatron's two files are named by their common prefix, or by either of them."""
        format = format_named_by(path) if format is None else check_choice("format", format, FORMATS)
        if format is None:
            raise UsageError(
                f"the suffix of {path} names no format; pass format=, one of {', '.join(FORMATS)}"
            )
        if path.suffix.lower() == ".gz" and format not in ("tfrecord", "jsonl"):
            raise UsageError(f"{path} ends in .gz, but only tfrecord and jsonl can be compressed")
        _refuse_folder(path)
        files = (_beside(path, ".bin"), _beside(path, ".idx")) if format == "megatron" else (path,)
        refuse_inputs(files, inputs)
        target = cls(format, files, overwrite)
        target.check_free()
        return target

    @property
    def holds_only_ids(self) -> bool:
        return self.format in ("megatron", "bin")

    @property
    def is_local(self) -> bool:
        return isinstance(self.files[0], Path)

    def check_free(self) -> None:
        for file in self.files:
            _refuse_folder(file)
            if not self.overwrite and file.exists():
                raise UsageError(f"{file} exists; to replace it, pass overwrite=True")
        first = self.files[0]
        if self.format == "bin" and first.suffix == ".bin" and (index := _beside(first, ".idx")).exists():
            raise UsageError(
                f"{index} would not fit a new {first.name}; export to {index.name} to write both"
            )

    def spool(self) -> IO[bytes]:
        """A temporary file beside a local export, since the system's temporary folder may be in memory."""
        return tempfile.TemporaryFile(dir=str(self.files[0].parent) if self.is_local else None)


def _beside(path: Place, suffix: str) -> Place:
    prefix = path.name.removesuffix(path.suffix) if path.suffix in (".bin", ".idx") else path.name
    return path.with_name(prefix + suffix)


def _refuse_folder(path: Place) -> None:
    if isinstance(path, Path) and path.is_dir():
        raise UsageError(f"{path} is a folder; name a file in it")

"""Digests of the files, folders and environment variables that a function has read, to detect changes."""

import contextlib
import glob
import itertools
import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from textfeed._base.identity.digests import digest_files, digest_json, stamp

# A digest for each name, such as "file stop.txt" or "variable LANG". A path stays as the function wrote it.
Reads = dict[str, str]
READS = "reads"  # Their key in a manifest's recipe.

_MOST_NAMED = 2000
_MOST_FOLDERS = 16
_LONGEST_NAME = 1024


def _file(path: str) -> object:
    return digest_files([path]) if stat.S_ISREG(Path(path).stat().st_mode) else None


def _path(name: str) -> object:
    """What a function can learn from `stat`, `access` and `readlink`."""
    path = Path(name)
    status = path.is_file() and path.stat()
    target = path.is_symlink() and str(path.readlink())
    return target, path.exists(), status and (status.st_size, status.st_mtime_ns)


def _matches(pattern: str) -> object:
    """The names, sizes and times of the files that a pattern matches. They may be too large to hash."""
    paths = filter(os.path.isfile, glob.glob(pattern, recursive=True))  # noqa: PTH207
    return {path: stamp(path)[:3] for path in paths}


_KINDS: dict[str, Any] = {
    "file": _file,
    "files": _matches,
    "path": _path,
    "folder": lambda path: sorted(os.listdir(path)),  # noqa: PTH208
    "entries": lambda path: {name: _path(f"{path}/{name}") for name in os.listdir(path)},  # noqa: PTH208
    "variable": lambda name: os.environ.get(name),
    "variables": lambda _: sorted(os.environ),
}


def digest_of(name: str) -> str:
    kind, _, subject = name.partition(" ")
    with contextlib.suppress(OSError, ValueError, KeyError):
        return digest_json(_KINDS[kind](subject))
    return "missing"


def changed_in(reads: Mapping[str, str]) -> Reads:
    """The reads that have changed since, with their present digests."""
    return {name: now for name, then in reads.items() if (now := digest_of(name)) != then}


def is_stream(path: str) -> bool:
    """Whether reading it twice need not give the same: a device, a pipe or one of the kernel's files."""
    with contextlib.suppress(OSError, ValueError):
        mode = Path(path).stat().st_mode
        return path.startswith(("/proc/", "/sys/")) or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return False


def named_files(values: Sequence[Any]) -> Reads:
    """The files whose paths are among these values, whole or as a folder and a name.

    Compiled libraries, such as Arrow, open files without an audit event. So these count as read.
    """
    small = (each for each in values if type(each) in (tuple, list, dict) and len(each) <= 64)
    members = itertools.chain.from_iterable(each.values() if type(each) is dict else each for each in small)
    texts = [os.fspath(each) for each in values if issubclass(type(each), os.PathLike | str)]
    texts += itertools.islice((each for each in members if type(each) is str), _MOST_NAMED)
    names = sorted({text for text in texts if type(text) is str and 1 < len(text) < _LONGEST_NAME})
    folders = list(filter(os.path.isdir, names))[:_MOST_FOLDERS]
    below = [f"{folder}/{name.lstrip('/')}" for folder in folders for name in names]
    files = [path for path in [*names, *below] if os.path.isfile(path) and not is_stream(path)]  # noqa: PTH113
    return {f"file {path}": digest_of(f"file {path}") for path in files}

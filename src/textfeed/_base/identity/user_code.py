"""A user's function, with its `version=` and `depends_on=`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from textfeed._base.identity.digests import FilePath, digest_files, digest_json
from textfeed.errors import MissingFileError, UsageError

Dependencies = FilePath | Sequence[FilePath]


class NotCachedWarning(UserWarning):
    """A function keeps state or cannot be identified, so its results are computed anew in each run."""


class UserCode:
    def __init__(
        self, function: Callable[..., Any], version: str | int | None, depends_on: Dependencies
    ) -> None:
        if not callable(function):
            raise UsageError(f"expected a function, not {function!r}")
        self.function = function
        named = function.func if isinstance(function, partial) else function
        self.name: str = getattr(named, "__name__", type(named).__name__)
        self.version = version
        self.is_known_pure = False
        """Its bytecode matches a known function without state, so it need not be watched."""
        paths = [depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on
        self.dependencies = [Path(path).absolute() for path in paths]

    def declared(self) -> dict[str, Any]:
        return {"version": self.version, "depends_on": list(map(_digest_of, self.dependencies))}


Call = tuple[UserCode, Any]  # A function and its argument.
# Calls a function with an argument, and returns the result in a form that no later call can modify.
Apply = Callable[[Any, Any], Any]


def files_in(folder: Path) -> list[str]:
    """The names of all files below it, in the same order on every system."""
    return sorted(each.relative_to(folder).as_posix() for each in folder.rglob("*") if each.is_file())


def _digest_of(path: Path) -> str:
    if not path.exists():
        raise MissingFileError(f"depends_on= names {path}, which does not exist")
    if not path.is_dir():
        return digest_files([path])
    names = files_in(path)  # A file's name or folder can be its label.
    return digest_json([names, digest_files([f"{path}/{name}" for name in names])])

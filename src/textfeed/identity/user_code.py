"""A user's function with all that the cache needs to know of it."""

import contextlib
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from textfeed.errors import MissingFileError, UsageError
from textfeed.identity.digests import FilePath, digest_files, digest_json

# A recipe that holds this key describes work whose result must not be reused.
NOT_REUSABLE = "not reusable"

Dependencies = FilePath | Sequence[FilePath]


class NotCachedWarning(UserWarning):
    """A function could not be identified, so its results are computed anew in each run."""


class UserCode:
    def __init__(
        self, function: Callable[..., Any], version: str | int | None, depends_on: Dependencies
    ) -> None:
        if not callable(function):
            raise UsageError(f"expected a function, not {function!r}")
        self.function = function
        self._version = version
        paths = [depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on
        self._dependencies = [Path(path).absolute() for path in paths]
        self.is_portable = False
        self.may_remember = True

    def recipe(self) -> dict[str, Any]:
        from textfeed.identity.functions import Unidentifiable, identify

        recipe: dict[str, Any] = {
            "version": self._version,
            "depends_on": list(map(_digest_of, self._dependencies)),
        }
        try:
            identity = identify(self.function)
        except Unidentifiable as reason:
            self.is_portable, self.may_remember = False, True
            if self._version is not None:
                return recipe
            name = getattr(self.function, "__name__", type(self.function).__name__)
            warnings.warn(
                f"The results of {name} are not cached: {reason}. "
                'To cache them, pass version="1", and change that whenever the function changes.',
                NotCachedWarning,
                stacklevel=2,
            )
            return {NOT_REUSABLE: str(reason)}
        # Declared state is state that Python cannot show, and so cannot send to another process.
        self.is_portable = identity.portable and not self._dependencies
        self.may_remember = identity.may_remember
        return recipe | identity.parts

    def pack(self) -> bytes | None:
        """The function for another process, unless it might compute something else there."""
        from textfeed.identity.functions import pack

        return pack(self.function) if self.is_portable else None

    def for_trial(self) -> Callable[..., Any] | None:
        """The function, or a copy where trying it on a few rows could change what it does with the rest."""
        from textfeed.identity.functions import pack

        if not self.may_remember:
            return self.function
        with contextlib.suppress(Exception):  # Pickling runs the user's code, which may raise anything.
            copy: Callable[..., Any] = pickle.loads(pack(self.function))
            return copy
        return None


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

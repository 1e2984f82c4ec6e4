"""A user's function with all that the cache needs to know of it."""

import contextlib
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from textfeed.errors import MissingFileError, UsageError
from textfeed.identity.digests import FilePath, digest_files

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

        recipe: dict[str, Any] = {"version": self._version, "depends_on": self._digest_dependencies()}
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

    def _digest_dependencies(self) -> list[str]:
        for path in self._dependencies:
            if not path.exists():
                raise MissingFileError(f"depends_on= names {path}, which does not exist")
        return [
            digest_files(sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])
            for path in self._dependencies
        ]

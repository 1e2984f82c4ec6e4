"""The progress bar of a build."""

import sys
import time
from typing import Any, Self

_QUIET_SECONDS = 0.5


class Progress:
    """With `show` None, a bar appears only on a terminal, and only once the build has taken a while."""

    def __init__(self, name: str, total: int, show: bool | None) -> None:
        self._name = name
        self._total = total
        self._done = 0
        self._bar: Any = None
        self._stays = bool(show)
        is_watched = show is None and sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + (0 if show else _QUIET_SECONDS if is_watched else float("inf"))

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, size: int) -> None:
        self._done += size
        if self._bar is not None:
            self._bar.update(size)
        elif time.monotonic() >= self._due:
            from tqdm import tqdm

            options = {"total": self._total, "initial": self._done, "leave": self._stays}
            self._bar = tqdm(desc=repr(self._name)[1:-1], unit="B", unit_scale=True, **options)

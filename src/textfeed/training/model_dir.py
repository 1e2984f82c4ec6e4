"""A run's folder, local or behind a URL: its checkpoints, summaries and settings."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textfeed._base.files import Place, write_whole, writing
from textfeed._base.temporary import temporary_folder
from textfeed.errors import DamagedError

# This file is written last and removed first, so it marks a complete checkpoint.
_STATE = "state.json"
_SUMMARIES = "metrics.jsonl"
_COPY_BYTES = 8 << 20


@dataclass(frozen=True)
class ModelDir:
    place: Place

    def __str__(self) -> str:
        return str(self.place)

    def __truediv__(self, name: str) -> ModelDir:
        return ModelDir(self.place / name)

    def names(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return [each.name for each in self.place.iterdir()]
        return []

    def write(self, name: str, text: str) -> None:
        self.place.mkdir(parents=True, exist_ok=True)
        write_whole(self.place / name, text.encode())

    def _read(self, name: str) -> list[Any]:
        try:
            return list(map(json.loads, (self.place / name).read_bytes().strip().split(b"\n")))
        except ValueError as error:
            raise DamagedError(f"{self.place / name} is damaged: {error}") from None

    def summarise(self, row: Mapping[str, float]) -> None:
        """Add or replace a step's metrics. Object stores cannot append, so the file is rewritten."""
        rows = {each["step"]: each for each in (self._read(_SUMMARIES) if _SUMMARIES in self.names() else [])}
        rows[row["step"]] = row
        self.write(_SUMMARIES, "".join(json.dumps(rows[step]) + "\n" for step in sorted(rows)))

    @contextlib.contextmanager
    def fetched(self, pattern: str) -> Iterator[Path]:
        """Yield a local folder with the files that match `pattern`, downloading them if they are remote."""
        if isinstance(self.place, Path):
            yield self.place
            return
        with _local_folder() as folder:
            for name in filter(re.compile(pattern).fullmatch, self.names()):
                (self.place / name).download(str(folder / name))
            yield folder

    # Checkpoints

    def _steps(self) -> list[int]:
        """The steps of all checkpoints, the latest first."""
        found = (re.fullmatch(r"ckpt-([1-9][0-9]*)", name) for name in self.names())
        return sorted((int(each[1]) for each in found if each), reverse=True)

    def checkpoint(self, step: int) -> ModelDir:
        return self / f"ckpt-{step}"

    def _is_complete(self, step: int) -> bool:
        return _STATE in self.checkpoint(step).names()

    def latest(self) -> int:
        """The step of the last complete checkpoint, or 0."""
        return next(filter(self._is_complete, self._steps()), 0)

    def state(self) -> dict[str, Any]:
        return dict(self._read(_STATE)[0])

    @contextlib.contextmanager
    def saving(self, step: int, state: Mapping[str, Any], keep: int) -> Iterator[Path]:
        """Yield a local folder whose files become a checkpoint on exit. Only `keep` checkpoints remain."""
        target = self.checkpoint(step)
        with _local_folder() as folder:
            yield folder
            target._remove()
            target.place.mkdir(parents=True, exist_ok=True)
            for path in folder.iterdir():
                with path.open("rb") as source, writing(target.place / path.name) as copy:
                    shutil.copyfileobj(source, copy, _COPY_BYTES)
        target.write(_STATE, json.dumps(state))
        others = [each for each in self._steps() if each != step]
        for other in set(others) - set(list(filter(self._is_complete, others))[: keep - 1]):
            self.checkpoint(other)._remove()

    def _remove(self) -> None:
        for name in sorted(self.names(), key=lambda name: name != _STATE):
            (self.place / name).unlink(missing_ok=True)
        if isinstance(self.place, Path):
            shutil.rmtree(self.place, ignore_errors=True)


@contextlib.contextmanager
def _local_folder() -> Iterator[Path]:
    """Not `tempfile`'s folder: if this run is killed, a later run must clean up the large files in it."""
    folder = temporary_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)

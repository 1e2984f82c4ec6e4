"""What a state remembers of a run's changes. docs/storage.md describes the format."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from textfeed.errors import UsageError, check_count
from textfeed.planning.course import Course, unused_in

Settings = Mapping[str, Any]
_MOST_BYTES = 1 << 26


class Edition(NamedTuple):
    """A source at some time: its rows, what sized its blocks, and the settings that dropped rows, if any."""

    rows: int
    mean_length: float
    dropping: Settings | None


class Source(NamedTuple):
    """A source keeps its index in `History.sources`, which seeds its order, whatever becomes of the mix."""

    name: str
    identity: Settings
    editions: tuple[Edition, ...]
    date: str = ""
    # For each time that it grew: its rows before, and the ranges that the new rows had then.
    growths: tuple[tuple[int, list[tuple[int, int]]], ...] = ()
    # The rows and tokens by which earlier passes differed from those of the latest edition.
    credit: tuple[int, int] = (0, 0)
    resting: Course | None = None  # While it is not in the mix.


class Stage(NamedTuple):
    """The run from one change to the next. The change came at `step` of `epoch`, after `done` units."""

    numbers: tuple[int, ...]
    courses: tuple[Course, ...]
    origins: tuple[int, ...]
    quotas: tuple[int, ...]
    epoch: int
    step: int
    done: int

    @classmethod
    def parse(cls, stored: Any) -> Stage | None:
        if stored is None:
            return None
        numbers, courses, origins, quotas, *rest = stored
        return cls(tuple(numbers), tuple(map(Course.parse, courses)), tuple(origins), tuple(quotas), *rest)


class UsedWindow(NamedTuple):
    """All that is needed to plan a partly used window again: `state` is a state without a history."""

    state: Settings
    stage: Stage | None
    parts: int
    ranges: list[tuple[int, int]]


class History(NamedTuple):
    """`parts` is the number of steps that each batch of the plan is cut into."""

    parts: int = 1
    stage: Stage | None = None
    sources: tuple[Source, ...] = ()
    windows: Mapping[int, UsedWindow] = {}

    def pruned(self) -> History:
        """Without the windows that no piece to come depends on."""
        courses = [*(self.stage.courses if self.stage else ()), *(each.resting for each in self.sources)]
        needed: dict[int, UsedWindow] = {}
        while courses:
            for number in _windows_of(courses.pop()):
                if number not in needed:
                    window = needed[number] = self.windows[number]
                    courses.extend(window.stage.courses if window.stage else ())
        return self._replace(windows=needed)

    def packed(self) -> str:
        if self.parts == 1 and self.stage is None:
            return ""
        stored = json.dumps([*self[:3], sorted(self.windows.items())], separators=(",", ":"))
        return base64.b64encode(zlib.compress(stored.encode(), 9)).decode()

    @classmethod
    def unpacked(cls, text: str) -> History:
        if not text:
            return cls()
        try:
            content = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), _MOST_BYTES)
            parts, stage, sources, windows = json.loads(content)
            return cls(
                check_count("a count in the state", parts, least=1),
                Stage.parse(stage),
                tuple(_source(*each) for each in sources),
                {
                    number: UsedWindow(state, Stage.parse(own), *rest)
                    for number, (state, own, *rest) in windows
                },
            )
        except (zlib.error, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"the state is damaged: its history has {error!r}") from None


def _windows_of(course: Course | None) -> Iterator[int]:
    return (each.window for each in unused_in(course.stretches if course else ()))


def _source(name: str, identity: Settings, editions: Any, *rest: Any) -> Source:
    date, *_, growths, credit, resting = rest
    editions, resting = tuple(map(Edition._make, editions)), resting and Course.parse(resting)
    return Source(name, identity, editions, date, tuple(growths), tuple(credit), resting)


def saved_sources(settings: Settings) -> dict[str, Settings]:
    """The identity of each source in a state's settings, by name."""
    if "mix" not in settings:
        return {"data": settings["dataset"]}
    return {name: settings[f"source {name!r}"] for name in settings["mix"]["names"]}


def without_sources(settings: Settings) -> dict[str, Any]:
    return {
        key: each for key, each in settings.items() if key not in ("dataset", "mix") and key[:7] != "source "
    }


def saved_columns(settings: Settings) -> dict[str, Any]:
    return {key: each for key, each in settings.items() if key.startswith("column ")}

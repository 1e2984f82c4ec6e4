"""What a job is made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS = "textfeed"


def version_of(distribution: str) -> str | None:
    from importlib import metadata  # Not at the top, where timed processes would pay for it.

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return version_of("tensorflow-cpu") if distribution == "tensorflow" else None


@dataclass(frozen=True)
class Side:
    """One way to do a job: `function(run, **options)` in a fresh process. See `child.Run`."""

    name: str
    function: Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    # The distribution that `--peers` picks this side by. Our own sides have none.
    peer: str | None = None
    needs: Sequence[str] = ()
    # `setup(run)` runs once for each file, untimed, and leaves its work in `run.kept`.
    setups: Sequence[Callable[..., Any]] = ()
    # In place of the job's file.
    file: Path | None = None
    # For a peer that calls outside addresses by itself: its processes get a network of loopback alone.
    loopback_only: bool = False

    @property
    def libraries(self) -> list[str]:
        return [self.peer, *self.needs] if self.peer else list(self.needs)

    @property
    def label(self) -> str:
        version = self.peer and version_of(self.peer)
        return f"{self.name} ({version})" if version else self.name


@dataclass(frozen=True)
class Ratio:
    """How many times as fast as `peer` our side is. It is given only if their digests are equal."""

    peer: str
    must: float | None = None
    goal: float | None = None
    ours: str = OURS


@dataclass(frozen=True)
class Limit:
    """A bound on one of a side's figures, or on that figure divided by the same one of `relative_to`."""

    side: str
    figure: str
    must: float
    is_floor: bool = False
    relative_to: str | None = None


@dataclass(frozen=True)
class Job:
    title: str
    file: Path
    # "s", or the unit of a rate: the sides' `amount` for each second.
    unit: str
    sides: Sequence[Side]
    targets: Sequence[Ratio | Limit] = ()
    # Options for all sides and setups.
    options: Mapping[str, Any] = field(default_factory=dict)
    # A job that times nothing runs once.
    is_timed: bool = True
    # False where each side warms itself up before it starts its clock, so that no extra run is needed.
    warms_up: bool = True


PREPARING_MEMORY = Limit(OURS, "memory MB", 600)
# What "flat in the data's size" allows, for ten or a hundred times the data.
FLAT = 1.25

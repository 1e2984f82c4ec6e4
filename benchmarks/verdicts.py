"""Holds a job's measurements against its targets."""

from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.job import Job, Limit, Ratio
from benchmarks.runner import Measured


@dataclass(frozen=True)
class Verdict:
    name: str
    # None where the two sides' results differ.
    value: float | None
    must: float | None
    goal: float | None = None
    is_floor: bool = True

    def meets(self, bound: float | None) -> bool | None:
        if bound is None or self.value is None:
            return None
        return self.value >= bound if self.is_floor else self.value <= bound


def judge(job: Job, measured: list[Measured]) -> list[Verdict]:
    """A verdict for each target whose sides ran."""
    sides = {each.side.name: each for each in measured if each.runs}
    verdicts = (
        _ratio(each, sides) if isinstance(each, Ratio) else _limit(each, sides) for each in job.targets
    )
    return [verdict for verdict in verdicts if verdict]


def _ratio(target: Ratio, sides: Mapping[str, Measured]) -> Verdict | None:
    if target.ours not in sides or target.peer not in sides:
        return None
    ours, peer = sides[target.ours], sides[target.peer]
    digests = ours.digests | peer.digests
    value = _speed(ours) / _speed(peer) if len(digests) == 1 and None not in digests else None
    return Verdict(f"{target.ours}: times as fast as {peer.side.label}", value, target.must, target.goal)


def _speed(measured: Measured) -> float:
    figures = measured.figures
    return figures["rate"] if "rate" in figures else 1 / figures["seconds"]


def _limit(target: Limit, sides: Mapping[str, Measured]) -> Verdict | None:
    figures = {
        name: each.figures[target.figure] for name, each in sides.items() if target.figure in each.figures
    }
    if target.side not in figures or (target.relative_to and target.relative_to not in figures):
        return None
    name, value = f"{target.side}: {target.figure}", figures[target.side]
    if target.relative_to:
        name, value = f"{name} / that of {target.relative_to}", value / figures[target.relative_to]
    return Verdict(name, value, target.must, is_floor=target.is_floor)

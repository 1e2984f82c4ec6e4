"""A loader's position in its plan, and the state that stores it. docs/storage.md describes the format."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from textfeed._base.identity.differences import differences
from textfeed.errors import TextfeedError, UsageError, check_count
from textfeed.planning.stream import Cursor
from textfeed.planning.window import PLAN_VERSION, Division

FORMAT = "textfeed loader"
# A state with a history has this version, and that of its plan under "plan". Others have their plan's.
HISTORY_VERSION = 3
_OPTIONAL = ("dates", "swap", "skipped", "history")


@dataclass(frozen=True)
class Position:
    """Where a loader is.

    Attributes:
        epoch: The epoch's number.
        cursor: Where the current window begins, or None when the epoch is over.
        step: How many batches of the epoch are done.
        within: How many of those are in the current window.
        division: The number of ranks that a token budget's batches were cut for.
        first_step: The step at which the first of a DataLoader's workers began.
        version: The version of the plan that the run began with.
        dates: The date that each source's chat template showed when the run began.
        swap: Two batches of the window that are exchanged, so that repeated looks show different ones.
        skipped: How many later epochs were used up by loops nested in this one.
        history: How the run was changed, as `History.packed` gives it. Empty if it never was.
    """

    epoch: int
    cursor: Cursor | None
    step: int = 0
    within: int = 0
    division: Division = Division()  # noqa: RUF009 - it is frozen
    first_step: int | None = None
    version: int = PLAN_VERSION
    dates: tuple[str, ...] = ()
    swap: tuple[int, int] | None = None
    skipped: int = 0
    history: str = ""

    @property
    def is_among_looks(self) -> bool:
        return self.swap is not None and self.swap[0] == self.within

    def at(self, epoch: int, cursor: Cursor | None) -> Position:
        """Another position of the same run."""
        division = Division(self.division.ranks)
        return Position(
            epoch, cursor, division=division, version=self.version, dates=self.dates, history=self.history
        )

    def at_end(self) -> Position:
        return dataclasses.replace(self.at(self.epoch, None), skipped=self.skipped)

    def among(self, ranks: int) -> Position:
        """The same position for another number of ranks, each of which must stay within a token budget."""
        division = self.division
        if self.first_step is not None:  # Each worker stands elsewhere, so they would cut different batches.
            raise UsageError(
                f"with max_tokens=, a state that a DataLoader's workers saved on {division.ranks} rank(s) "
                f"cannot go on with {ranks} in this way; give it to the Loader's continue_from"
            )
        if self.swap and not self.is_among_looks:
            raise UsageError(
                f"with max_tokens=, a state that was saved on {division.ranks} rank(s) just after "
                f"several looks in a row cannot go on with {ranks}; a later one can"
            )
        earlier = (*division.earlier, (division.ranks, self.within)) if self.within else division.earlier
        return dataclasses.replace(self, within=0, division=Division(ranks, earlier), swap=None)

    def to_state(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        place = {key: each for key, each in dataclasses.asdict(self).items() if each or key not in _OPTIONAL}
        place |= {"version": HISTORY_VERSION, "plan": self.version} if self.history else {}
        return as_json({"format": FORMAT, **place, "settings": settings})

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], settings: Callable[[Position], Mapping[str, Any]], sources: int
    ) -> Position:
        """`settings` gives the loader's own, in the run that a position belongs to."""
        with reading_state(state, "load_state_dict"):
            run, saved = cls.run_of(state, sources), state["settings"]
            refusal = "the state is from another loader: {}. To go on with other settings, use continue_from"
            if changes := run.differences(saved, settings(run.unchanged)):
                raise UsageError(refusal.format("; ".join(changes)))
            return run.parse(state, sources)

    @classmethod
    def run_of(cls, state: Mapping[str, Any], sources: int) -> Position:
        """What all positions of a state's run have in common."""
        version = check_count("the state's version", state["version"], least=1)
        if version == HISTORY_VERSION and "history" in state:
            version = check_count("the state's plan", state["plan"], least=1)
        if version > PLAN_VERSION:
            raise UsageError("the state is from a later textfeed; upgrade it")
        dates = tuple(day and date.fromisoformat(day).isoformat() for day in state.get("dates", ()))
        history = str(state.get("history", ""))
        return cls(0, None, version=version, dates=dates if len(dates) == sources else (), history=history)

    @property
    def unchanged(self) -> Position:
        return dataclasses.replace(self, history="")

    def differences(self, saved: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
        """Between two loaders' settings."""
        saved, own = as_json(saved), as_json(own)
        if self.version == 1:
            saved, own = _without_inputs(saved), _without_inputs(own)
        return differences(saved, own)

    def parse(self, state: Mapping[str, Any], sources: int) -> Position:
        def count(value: Any, least: int = 0) -> int:
            if (number := check_count("a count in the state", value, least=least)) >= 2**62:
                raise UsageError(f"the state is damaged: the count {number} is too large")
            return number

        cursor, division, first_step = state["cursor"], state["division"], state["first_step"]
        if cursor is not None:
            rows, units = (
                tuple(count(cursor[key][source]) for source in range(sources)) for key in ("rows", "units")
            )
            cursor = Cursor(rows, units, count(cursor["offset"]))
        earlier = tuple((count(ranks, 1), count(used)) for ranks, used in division["earlier"])
        swap = state.get("swap")
        return Position(
            count(state["epoch"]),
            cursor,
            count(state["step"]),
            count(state["within"]),
            Division(count(division["ranks"], 1), earlier),
            None if first_step is None else count(first_step),
            self.version,
            self.dates,
            None if swap is None else (count(swap[0]), count(swap[1], swap[0])),
            count(state.get("skipped", 0)),
            self.history,
        )


class NextPass(NamedTuple):
    position: Position
    is_restored: bool = False
    # A finished epoch is normally skipped. If `set_epoch` asked for it, the next loop is empty instead.
    is_asked_for: bool = False


@contextlib.contextmanager
def reading_state(state: object, asker: str) -> Iterator[None]:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise UsageError(f"{asker} takes what a Loader's state_dict returned")
    try:
        yield
    except TextfeedError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"the state is damaged: {error!r}") from None


def _without_inputs(settings: Any) -> Any:
    """A named dataset's digest of its inputs has changed since version 1. Rows and content still tell."""
    if not isinstance(settings, Mapping):
        return settings
    return {key: _without_inputs(each) for key, each in settings.items() if key != "input files"}


def as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(value)))

"""A loader's place in its plan, and the state that stores it. docs/storage.md describes the format."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from textfeed.errors import UsageError, check_count
from textfeed.identity.differences import differences
from textfeed.planning.stream import Cursor
from textfeed.planning.window import PLAN_VERSION, Division

FORMAT = "textfeed loader"


@dataclass(frozen=True)
class Position:
    """`step` batches of the epoch are done, `within` of them in the window at `cursor`.

    The cursor is None when the epoch is over. Among a DataLoader's workers, the first took `first_step`.
    A run keeps the `version` of the plan that it began with.
    """

    epoch: int
    cursor: Cursor | None
    step: int = 0
    within: int = 0
    division: Division = Division()  # noqa: RUF009 - it is frozen
    first_step: int | None = None
    version: int = PLAN_VERSION

    def among(self, ranks: int) -> Position:
        """The same place, for ranks that must each stay within a token budget."""
        division = self.division
        if division.ranks % ranks == 0:
            return self
        if self.first_step is not None:  # Each worker stands elsewhere, so they would cut different batches.
            raise UsageError(
                f"with max_tokens=, a state that a DataLoader's workers saved on {division.ranks} rank(s) "
                f"cannot go on with {ranks}; that of a Loader without workers can"
            )
        earlier = (*division.earlier, (division.ranks, self.within)) if self.within else division.earlier
        return dataclasses.replace(self, within=0, division=Division(ranks, earlier))

    def to_state(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return _as_json({"format": FORMAT, **dataclasses.asdict(self), "settings": settings})

    @classmethod
    def from_state(
        cls, state: Mapping[str, Any], settings: Callable[[int], Mapping[str, Any]], sources: int
    ) -> Position:
        """`settings` gives the loader's own, as a version of the state has them."""
        if not isinstance(state, Mapping) or state.get("format") != FORMAT:
            raise UsageError("load_state_dict takes what a Loader's state_dict returned")
        try:
            if check_count("the state's version", state["version"], least=1) > PLAN_VERSION:
                raise UsageError("the state is from a later textfeed; upgrade it")
            if changes := differences(state["settings"], _as_json(settings(state["version"]))):
                raise UsageError(f"the state is from another loader: {'; '.join(changes)}")
            return cls._parse(state, sources)
        except UsageError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"the state is damaged: {error!r}") from None

    @classmethod
    def _parse(cls, state: Mapping[str, Any], sources: int) -> Position:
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
        return cls(
            count(state["epoch"]),
            cursor,
            count(state["step"]),
            count(state["within"]),
            Division(count(division["ranks"], 1), earlier),
            None if first_step is None else count(first_step),
            int(state["version"]),
        )


def _as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(value)))

"""The loader's state within that of torchdata's `StatefulDataLoader`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from textfeed.errors import UsageError
from textfeed.loading.position import reading_state


def loader_state_in(state: Any) -> Any:
    """What a Loader without workers would have saved. Any other kind of state is returned as it is."""
    if not isinstance(state, Mapping):
        return state
    if "_snapshot" not in state:
        return state.get("dataset_state", state)
    try:
        states = [each["dataset_state"] for each in state["_snapshot"]["_worker_snapshots"].values()]
        first, is_current = states[0], not state["_steps_since_snapshot"]
    except (LookupError, TypeError, AttributeError):
        return state
    with reading_state(first, "continue_from"):
        # Workers take the steps in turn, so the one that is furthest stands where the run does.
        states.sort(key=lambda each: each["step"], reverse=True)
        last = states[0]
        steps = [max(last["step"] - behind, last["first_step"] or 0) for behind in range(len(states))]
        if not is_current or [each["step"] for each in states] != steps:
            raise UsageError(
                "this StatefulDataLoader's state does not tell which batches were taken. Save one with its "
                "defaults, in_order=True and snapshot_every_n_steps=1"
            )
        return {**last, "first_step": None}

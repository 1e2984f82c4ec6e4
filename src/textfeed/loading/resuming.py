"""What a trainer does with a checkpoint's state, when batch size and accumulation may have been traded."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from textfeed.errors import UsageError
from textfeed.loading.history import History
from textfeed.loading.position import Position, reading_state
from textfeed.planning.padded import Padded

_SIZE = "global batch size"


def resume(loader: Any, state: Mapping[str, Any], accumulation: int) -> int:
    """Returns the number of batches that each update is to have."""
    with reading_state(state, "a trainer"):
        run, saved = Position.run_of(state, len(loader._data.names)), state["settings"]
        own, earlier = loader._settings(run), int(state.get("accumulation", 1))
        changes, before, now = run.differences(saved, own), saved[_SIZE], own[_SIZE]
    if not changes:
        loader.load_state_dict(state)
    elif len(changes) == 1 and before and now and before * earlier == now * accumulation:
        is_cut = before * History.unpacked(run.history).parts % now == 0
        if is_cut or loader.allow_changes or _keeps_order(loader):
            loader.continue_from(state)
            return accumulation
        if before % loader.world_size:
            raise UsageError(
                f"batches of {now} would put other rows into each update, and the saved ones of {before} "
                f"do not divide among {loader.world_size} ranks. To go on, use Loader(allow_changes=True)"
            )
        warnings.warn(
            f"the run goes on with {earlier} batches of {before} in each update, as it was saved, since "
            f"batches of {now} would put other rows into it. To take those, use Loader(allow_changes=True)",
            stacklevel=2,
        )
        loader._resize(before)
        loader.load_state_dict(state)
        return earlier
    elif loader.allow_changes:
        loader.continue_from(state)
    else:
        raise UsageError(
            f"the state is from another loader: {'; '.join(changes)}. To go on with other settings, as "
            "continue_from does, make the Loader with allow_changes=True"
        )
    return accumulation


def _keeps_order(loader: Any) -> bool:
    """Whether the rows come in the same order, whatever the batch size."""
    layout = loader._feed.layout
    is_plain = isinstance(layout, Padded) and layout.known_steps(layout.stream.first_epoch) is not None
    return is_plain and not layout.batching.bucket and len(layout.stream.orders) == 1

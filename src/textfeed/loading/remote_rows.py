"""Fetching a remote dataset's blocks some way ahead of the batches that need them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from textfeed._base.threads import Threads
from textfeed.batching.fields import Field
from textfeed.batching.share import Share, locate
from textfeed.planning.joined import segment_rows

_Plan = TypeVar("_Plan")
# About 32 million tokens: enough to reach into a shuffle's next region while half of this one is left.
GROUPS_AHEAD = 32
_FETCHERS = 4


def fetch_rows(share: Share, fields: Sequence[Field]) -> None:
    """Every row that the share's lines are made of. Segments may lie in other rows than their span's own."""
    if share.window.notes is None:
        sources, rows = share.spans.sources, share.spans.rows
    else:
        sources, rows = np.hstack([segment_rows(share.notes, side) for side in (0, 1)])
    for field in fields:
        locate(share.sources, field.column, sources, rows)


def fetched_ahead(plans: Iterator[_Plan], fetch: Callable[[_Plan], None]) -> Iterator[_Plan]:
    """Yields the same plans, fetching the rows of later ones. Taking only the first fetches nothing.

    A failed fetch is not reported: whoever needs those blocks tries again, and fails in its turn.
    """
    yield from itertools.islice(plans, 1)
    planner, fetchers = Threads(1), Threads(_FETCHERS)

    def start_fetching(plan: _Plan) -> _Plan:
        fetchers.submit(fetch, plan)
        return plan

    try:
        yield from planner.prefetch(map(start_fetching, plans), GROUPS_AHEAD)
    finally:
        planner.close(wait=False)
        fetchers.close(wait=False)

"""What the loader makes of the first split: the padding of a whole epoch, from its own plan."""

from __future__ import annotations

from typing import Literal

import numpy as np

from textfeed.batching.task import Columns, Task, VectorizedTask
from textfeed.dataset import Dataset
from textfeed.encoding import Text
from textfeed.errors import DataError, UsageError
from textfeed.inspection.figures import Batches, Plan
from textfeed.inspection.samples import first_epoch, sample_of
from textfeed.loading import Loader
from textfeed.loading.feed import Feed
from textfeed.planning.packed import Packed

# The sample batch is padded to its longest row, so its size is capped to bound memory.
_SAMPLE_CELLS = 1 << 22


def plan_batches(data: Dataset, task: Task | None, batch_size: int, longest: int) -> Batches:
    seq_length = getattr(task, "seq_length", None) if isinstance(task, VectorizedTask) else None
    arguments = f"(seq_length={seq_length})" if seq_length else ""
    name = None if task is None else type(task).__name__ + arguments
    if not len(data):
        return Batches(name, batch_size, 0, [], None)

    def loader(size: int, bucket: bool) -> Loader:
        return Loader(
            data, size, shuffle=True, bucket=bucket, task=task, rank=0, world_size=1, prefetch=False
        )

    feed = loader(batch_size, bucket=False)._feed
    limits = [field.limit for field in feed.fields]
    width = seq_length or (max(filter(None, limits)) if all(limits) else longest)
    sample_size = min(batch_size, _SAMPLE_CELLS // (width + 1) + 1)

    def plan(order: Literal["shuffled", "bucketed", "packed"]) -> Plan:
        bucket = order == "bucketed"
        batches, cells, tokens = _count_epoch(loader(batch_size, bucket)._feed)
        return Plan(order, batches, cells, tokens, sample_of(loader(sample_size, bucket)) if batches else [])

    try:
        plans = [plan("packed")] if isinstance(feed.layout, Packed) else [plan("shuffled"), plan("bucketed")]
        truncated = _truncated(feed) if seq_length or any(limits) else 0
        return Batches(name, batch_size, truncated, plans, None, feed.num_dropped)
    except (UsageError, DataError) as error:  # A row does not suit the task. The other figures still hold.
        return Batches(name, batch_size, 0, [], str(error))


def _count_epoch(feed: Feed) -> tuple[int, int, int]:
    """Count an epoch's batches, their positions, and the positions that are not padding."""
    texts = [isinstance(feed.schema.features[field.column], Text) for field in feed.fields]
    chosen = np.flatnonzero(texts) if isinstance(feed.task, Columns) else slice(None)
    batches = cells = tokens = 0
    for window in first_epoch(feed):
        batches += len(window)
        cells += int(window.widths[chosen].sum(axis=0) @ np.diff(window.batches))
        tokens += int(window.spans.lengths[chosen].sum())
    return batches, cells, tokens


def _truncated(feed: Feed) -> int:
    shares = (feed.share(window, np.arange(len(window)), 0, 1) for window in first_epoch(feed))
    return sum(int(feed.task.truncated(share, feed.fields).sum()) for share in shares)

"""How often a token budget repeats each source of a mix."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from textfeed.batching.screening import scan
from textfeed.batching.task import Task
from textfeed.dataset import Dataset
from textfeed.errors import UsageError
from textfeed.inspection.figures import MixedSource, Mixing
from textfeed.loading import Loader, Mix
from textfeed.planning.stream import Proportions


def measure_mixing(
    sources: Mapping[str, Dataset], proportions: Proportions, task: Task | None, budget: int | None
) -> Mixing:
    """Tokens are counted as the loader's plan counts them. Without a budget, that of one epoch is taken."""
    data = Mix(tuple(sources), tuple(sources.values()), proportions)
    stream = Loader(data, 1, task=task, rank=0, world_size=1)._feed.layout.stream
    rows = np.array([order.size for order in stream.orders])
    tokens = np.array(
        [
            sum(int(order.measure(order.kept(part)).sum()) for part in scan(order.size))
            for order in stream.orders
        ]
    )
    if not tokens.all():
        raise UsageError(f"the mix's source {data.names[int(tokens.argmin())]!r} has no tokens")
    sizes = tokens if proportions.unit == "tokens" else rows
    # The sources advance at these speeds, in passes, until an epoch ends or under "continue" each one does.
    weights = np.array(stream.proportions.weights)
    speeds = weights / weights.sum() / sizes
    in_epoch = {
        "repeat": speeds * (proportions.length or sizes.sum()),
        "stop": speeds / speeds.max(),
        "continue": np.ones(len(sizes)),
    }[proportions.exhausted]
    budget = budget or round(in_epoch @ tokens)
    epochs, rest = divmod(budget, in_epoch @ tokens)
    ends = np.append(0, np.sort(in_epoch / speeds))
    time = np.interp(rest, [np.minimum(speeds * end, in_epoch) @ tokens for end in ends], ends)
    passes = epochs * in_epoch + np.minimum(speeds * time, in_epoch)
    found = zip(data.names, tokens.tolist(), passes.tolist(), strict=True)
    return Mixing(budget, {name: MixedSource(own, round(own * times), times) for name, own, times in found})

"""The rows that a split string selects, as a dataset."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from textfeed._base.identity.digests import digest_json
from textfeed.catalog.split_grammar import Shards, SplitSpec, spans_of
from textfeed.dataset import Dataset
from textfeed.reading import Chunk
from textfeed.storage.rows import Rows


def selected(label: str, spec: SplitSpec, shards: Shards, rows_of: Callable[[str], Rows]) -> Dataset:
    views = []
    for name, run in itertools.groupby(spans_of(spec, shards), lambda span: span.split):
        ranges = [(span.start, span.stop) for span in run]
        chosen = slice(*ranges[0]) if len(ranges) == 1 else np.concatenate([np.arange(*r) for r in ranges])
        views.append(rows_of(name).select(chosen))
    return Dataset(views[0] if len(views) == 1 else _Joined(f"{label} {spec}", views))


@dataclass(frozen=True)
class _Joined:
    """A source that concatenates rows of several splits."""

    name: str
    views: list[Rows]

    @property
    def size(self) -> int:
        return sum(view.size for view in self.views)

    def recipe(self) -> dict[str, Any]:
        return {"content": digest_json([view.recipe() for view in self.views])}

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        return itertools.chain.from_iterable(view.chunks(chunk_bytes) for view in self.views)

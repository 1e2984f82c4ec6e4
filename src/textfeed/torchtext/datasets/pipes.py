"""A stored split as one of PyTorch's datapipes, as the datasets of torchtext 0.12 and later are."""

from __future__ import annotations

import copy
import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from textfeed._base.extras import require
from textfeed._base.json_values import python_values
from textfeed._base.kernels import I64
from textfeed.errors import MissingExtraError
from textfeed.storage.rows import Rows

require("torch", "a dataset that takes split=")

from torch.utils.data import IterDataPipe  # noqa: E402
from torch.utils.data.datapipes.iter import IterableWrapper, ShardingFilter  # noqa: E402
from torch.utils.data.graph import traverse_dps  # noqa: E402
from torch.utils.data.graph_settings import get_all_graph_pipes  # noqa: E402

_ROWS_AT_A_TIME = 2048
# The calls that torchdata's last datapipes have for examples, as opposed to files.
_TORCHDATA_CALLS = (
    *("add_index", "bucketbatch", "cycle", "drop", "enumerate", "flatmap", "flatten", "fullsync"),
    *("in_batch_shuffle", "in_memory_cache", "map_batches", "max_token_bucketize", "prefetch"),
    *("random_split", "repeat", "set_length", "slice", "to_map_datapipe", "unzip"),
)


class _Blocks:
    """Iterates outside the datapipe class, whose metaclass would add a check to every row.

    The check forbids two iterators at once, which do no harm here.
    """

    _blocks: Callable[[], Iterator[Iterable[Any]]]
    _cursor: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._blocks())

    def __next__(self) -> Any:
        """Up to torchtext 0.11, a dataset was its own iterator."""
        if self._cursor is None:
            self._cursor = iter(self)
        return next(self._cursor)


class SplitPipe(_Blocks, IterDataPipe):  # type: ignore[misc]
    """Like torchtext's, it shuffles when a `DataLoader` asks, and gives each worker and rank its share.

    `shape` is called with a list of values for each of `columns`, and returns the examples.
    """

    def __init__(
        self, name: str, rows: Rows, columns: Sequence[str], shape: Callable[..., Iterable[Any]]
    ) -> None:
        self.share = ShardingFilter(range(len(rows)))  # A `DataLoader` finds this, and tells it the worker.
        self.description, self.num_lines = name, len(rows)
        self._rows, self._columns, self._shape = rows, list(columns), shape
        self._shuffles = False
        self._seed: int | None = None

    def __len__(self) -> int:
        return self.num_lines if self.share is None else len(self.share)

    @property
    def apply_sharding(self) -> Callable[..., None]:
        """Not a method, or PyTorch would take this pipe for a second sharding filter."""
        return partial(ShardingFilter.apply_sharding, self.share)

    def set_shuffle(self, shuffle: bool = True) -> Self:
        self._shuffles = shuffle
        return self

    def set_seed(self, seed: int) -> Self:
        self._seed = seed
        return self

    def _order(self) -> I64:
        if not self._shuffles:
            return np.arange(self.num_lines)
        # PyTorch's own shuffler, so that a seed gives the order that it gave with torchtext.
        shuffler = IterableWrapper(range(self.num_lines), deepcopy=False).shuffle().set_seed(self._seed)
        self._seed = None
        return np.fromiter(shuffler, np.int64)

    def _blocks(self) -> Iterator[Iterable[Any]]:
        order = self._order()
        if self.share is not None:
            order = order[self.share.instance_id :: self.share.num_of_instances].copy()
        for start in range(0, len(order), _ROWS_AT_A_TIME):
            table = self._rows.take(order[start : start + _ROWS_AT_A_TIME], self._columns)
            yield self._shape(*(python_values(table[name]) for name in self._columns))

    def __getstate__(self) -> Any:
        return {name: value for name, value in super().__getstate__().items() if name != "_cursor"}

    def __str__(self) -> str:
        return self.description


class _Step(IterDataPipe):  # type: ignore[misc]
    """A step that keeps the number of items."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __len__(self) -> int:
        return len(self.source)


class _Columns(_Step):
    def __init__(self, source: Any, column_names: Sequence[str] | None = None) -> None:
        super().__init__(source)
        self.column_names = column_names or []

    def __iter__(self) -> Iterator[dict[str, list[Any]]]:
        for batch in self.source:
            columns: dict[str, list[Any]] = {}
            for row in batch:
                names = self.column_names[: len(row)]  # An unlabelled row leaves a name over.
                for name, value in row.items() if isinstance(row, dict) else zip(names, row, strict=True):
                    columns.setdefault(name, []).append(value)
            yield columns


class _Head(_Step):
    def __init__(self, source: Any, limit: int | None = 10) -> None:
        super().__init__(source)
        self.limit = limit

    def __iter__(self) -> Iterator[Any]:
        yield from itertools.islice(self.source, self.limit)

    def __len__(self) -> int:
        return len(self.source) if self.limit is None else min(len(self.source), self.limit)


def _sharding_filter(source: Any, *args: Any, **kwargs: Any) -> Any:
    """`pipe.sharding_filter()`, which programs for torchtext 0.12 call since its datasets did not shard.

    PyTorch refuses to shard twice, so the filter gets a copy of the pipeline in which our splits do not.
    """

    def splits_in(pipe: Any) -> list[SplitPipe]:
        return [each for each in get_all_graph_pipes(traverse_dps(pipe)) if isinstance(each, SplitPipe)]

    if splits_in(source):
        for split in splits_in(source := copy.deepcopy(source)):
            split.share = None
    return ShardingFilter(source, *args, **kwargs)


def _from_torchdata(name: str, source: Any, *args: Any, **kwargs: Any) -> Any:
    if name not in IterDataPipe.functions:
        try:
            importlib.import_module("torchdata.datapipes")
        except ImportError as error:
            message = (
                f"{name} is one of torchdata's datapipes, which end with 0.9: pip install torchdata==0.9.0"
            )
            raise MissingExtraError(message) from error
    return IterDataPipe.functions[name](source, *args, **kwargs)


def _add_torchdata_calls(**steps: Callable[..., Any]) -> None:
    """torchtext's programs got these calls by its import of torchdata, which has since dropped datapipes.

    They are set as attributes, because an older torchdata cannot be imported once the names are registered.
    """
    for name, step in steps.items():
        if name not in IterDataPipe.functions:
            setattr(IterDataPipe, name, lambda *args, _step=step, **kwargs: _step(*args, **kwargs))


_add_torchdata_calls(rows2columnar=_Columns, header=_Head)
_add_torchdata_calls(**{name: partial(_from_torchdata, name) for name in _TORCHDATA_CALLS})
IterDataPipe.register_function("sharding_filter", _sharding_filter)

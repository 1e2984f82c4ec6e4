"""Iterators: the order of the examples, their batches, and the position within an epoch."""

from __future__ import annotations

import itertools
import math
import warnings
from collections import abc
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from, ranges
from textfeed.errors import TextfeedError, UsageError
from textfeed.torchtext.data.batch import Batch, header_of
from textfeed.torchtext.data.collate import Collator, SharedIds
from textfeed.torchtext.data.dataset import Dataset
from textfeed.torchtext.data.devices import device_of
from textfeed.torchtext.data.keys import Key, Ranks, ranks_of, stable_order
from textfeed.torchtext.data.sheet import Examples, Sheet, selection_of
from textfeed.torchtext.data.utils import RandomShuffler

SizeFunction = abc.Callable[[Any, int, Any], Any] | None

_BATCHES_IN_POOL = 100
_ROWS_AT_A_TIME = 4096


def batch(
    data: abc.Iterable[Any], batch_size: int, batch_size_fn: SizeFunction = None
) -> abc.Iterator[list[Any]]:
    """Group examples into lists. `batch_size_fn(newest, count, size before)` gives a list's size."""
    measure = batch_size_fn or (lambda newest, count, size: count)
    members: list[Any] = []
    size = 0
    for example in data:
        size = measure(example, len(members) + 1, size)
        if size > batch_size:
            if members:
                yield members
            members, size = [example], measure(example, 1, 0)
            continue
        members.append(example)
        if size == batch_size:
            yield members
            members, size = [], 0
    if members:
        yield members


def pool(
    data: abc.Iterable[Any],
    batch_size: int,
    key: Key,
    batch_size_fn: SizeFunction = None,
    random_shuffler: Any = None,
    shuffle: bool = False,
    sort_within_batch: bool = False,
) -> abc.Iterator[list[Any]]:
    """Lists of examples with similar keys, as a `BucketIterator` makes them."""
    sheet, rows = selection_of(data)
    plan = Plan(sheet, rows, _borders(sheet, rows, _BATCHES_IN_POOL * batch_size, batch_size_fn))
    ranks = ranks_of(key, sheet, rows) if shuffle or sort_within_batch else None
    shuffler = (random_shuffler or RandomShuffler()) if shuffle else None
    return _bucketed(plan, ranks, batch_size, batch_size_fn, shuffler)._left


@dataclass(frozen=True)
class Plan:
    """An epoch's batches: batch `i` is `rows[borders[i]:borders[i + 1]]` of the sheet.

    Iterating gives lists of examples, for users' code that reads `iterator.batches`. The iterator itself
    works on the rows, and makes no examples.
    """

    sheet: Sheet
    rows: I64
    borders: I64

    def __len__(self) -> int:
        return len(self.borders) - 1

    def __iter__(self) -> Plan:
        return self

    def __next__(self) -> list[Any]:
        return next(self._left)

    @cached_property
    def _left(self) -> abc.Iterator[list[Any]]:
        return (self.sheet.examples(self.rows[a:b]) for a, b in itertools.pairwise(self.borders.tolist()))

    def sorted_rows(self, ranks: Ranks | None, first: int, stop: int) -> I64:
        """The rows of the batches from `first` to `stop`, each batch in the order of its rows' ranks."""
        part = slice(self.borders[first], self.borders[stop])
        if ranks is None:
            return self.rows[part]
        batches = np.arange(stop - first, dtype=np.min_scalar_type(stop - first))
        return self.rows[part][
            stable_order(batches.repeat(np.diff(self.borders[first : stop + 1])), ranks[part])
        ]


def _whole(size: float, rows: int) -> int:
    """`size` as an integer. Programs also give sizes such as `64 / 2` and infinity."""
    return int(min(size, rows + 1))


def _borders(sheet: Sheet, rows: I64, size: int, measure: SizeFunction) -> I64:
    if measure is None:
        return np.append(np.arange(0, len(rows), _whole(size, len(rows))), len(rows))
    return offsets_from(np.fromiter(map(len, batch(Examples.of(sheet, rows), size, measure)), np.int64))


def _bucketed(pools: Plan, ranks: Ranks | None, size: int, measure: SizeFunction, shuffler: Any) -> Plan:
    """Sort each pool, cut it into batches, and shuffle those."""
    rows = pools.sorted_rows(ranks, 0, len(pools))
    starts, sizes = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for start, stop in itertools.pairwise(pools.borders.tolist()):
        borders = start + _borders(pools.sheet, rows[start:stop], size, measure)
        order = slice(None) if shuffler is None else shuffler(range(len(borders) - 1))
        starts.append(borders[:-1][order])
        sizes.append(np.diff(borders)[order])
    heights = np.concatenate(sizes)
    return Plan(pools.sheet, rows[ranges(np.concatenate(starts), heights)], offsets_from(heights))


class Iterator:
    """Gives the batches of a dataset.

    Args:
        dataset: The dataset.
        batch_size: The number of examples in a batch, or the limit for `batch_size_fn`.
        sort_key: A function of an example. The default is the dataset's, or else the texts' lengths.
        device: Where the tensors go.
        batch_size_fn: Gives a batch's size from its newest example, its number of examples and its size
            before. Use it for batches of a fixed number of tokens.
        train: Sets the defaults: shuffling for training, and otherwise sorting.
        repeat: Whether to go on from epoch to epoch without end.
        shuffle: Whether each epoch has a new random order.
        sort: Whether to sort the whole dataset by `sort_key`.
        sort_within_batch: Whether each batch is in descending order of `sort_key`, as packed sequences
            need. The default is `sort`.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        sort_key: Key | None = None,
        device: Any = None,
        batch_size_fn: SizeFunction = None,
        train: bool = True,
        repeat: bool = False,
        shuffle: bool | None = None,
        sort: bool | None = None,
        sort_within_batch: bool | None = None,
    ) -> None:
        if batch_size < 1:
            raise UsageError(f"batch_size is at least 1, not {batch_size!r}")
        self.dataset, self.batch_size, self.batch_size_fn = dataset, batch_size, batch_size_fn
        self.train, self.repeat = train, repeat
        self.shuffle = train if shuffle is None else shuffle
        self.sort = not train if sort is None else sort
        self.sort_within_batch = self.sort if sort_within_batch is None else sort_within_batch
        self.sort_key = sort_key or getattr(dataset, "sort_key", None) or _by_lengths(dataset)
        self.device = device_of(device)
        self.random_shuffler = RandomShuffler()
        self.iterations = self._iterations_this_epoch = 0
        self._random_state_this_epoch = self.random_shuffler.random_state
        self._is_restored = False
        self._ranked: Ranks | None = None
        self._latest: tuple[Sheet, I64] | None = None
        self._served: list[I64] = []

    @classmethod
    def splits(
        cls, datasets: abc.Sequence[Any], batch_sizes: abc.Sequence[int] | None = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """An iterator for each dataset. Only the first has `train=True`.

        Args:
            datasets: The datasets, with the one for training first.
            batch_sizes: A size for each. Without it, pass `batch_size`.
            **kwargs: Passed to the class's constructor.
        """
        sizes = [kwargs.pop("batch_size")] * len(datasets) if batch_sizes is None else batch_sizes
        return tuple(
            cls(dataset, batch_size=sizes[index], train=index == 0, **kwargs)
            for index, dataset in enumerate(datasets)
        )

    def __len__(self) -> int:
        if self.batch_size_fn is not None:
            raise _NoLength("with batch_size_fn, the number of batches differs from epoch to epoch")
        return math.ceil(len(self.dataset) / _whole(self.batch_size, len(self.dataset)))

    @property
    def epoch(self) -> int:
        return self.iterations // len(self)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_ranked": None, "_latest": None, "batches": ()}
        if getattr(self.sort_key, "__module__", None) == __name__:  # The default key, which is rebuilt.
            state.pop("sort_key", None)
        return state

    @cached_property
    def sort_key(self) -> Key:
        return _by_lengths(self.dataset)

    # The order

    def _current_rows(self) -> tuple[Sheet, I64]:
        dataset = self.dataset
        if not isinstance(dataset, Dataset) or type(dataset).__getitem__ is not Dataset.__getitem__:
            self._latest = selection_of(dataset[index] for index in range(len(dataset)))
        else:
            self._latest = dataset.current_rows()
        return self._latest

    def _ranks(self, sheet: Sheet, rows: I64) -> Ranks:
        """The rows' ranks by `sort_key`, which is called at most once an epoch for each example."""
        own_sheet, own_rows = self._latest or (None, rows)
        if sheet is not own_sheet:
            return ranks_of(self.sort_key, sheet, rows)
        if self._ranked is None:
            ranks = ranks_of(self.sort_key, sheet, own_rows)
            self._ranked = np.zeros(sheet.count, ranks.dtype)
            self._ranked[slice(None) if own_rows is sheet.all_rows else own_rows] = ranks
        return self._ranked.take(rows)

    def data(self) -> Any:
        """The examples in this epoch's order."""
        sheet, rows = self._current_rows()
        self._ranked = None
        if self.sort:
            rows = rows[stable_order(self._ranks(sheet, rows))]
        elif self.shuffle:
            order = self.random_shuffler.order(len(rows))
            rows = order if rows is sheet.all_rows else rows.take(order)
        return Examples.of(sheet, rows)

    def _plan(self, size: int) -> Plan:
        sheet, rows = selection_of(self.data())
        return Plan(sheet, rows, _borders(sheet, rows, size, self.batch_size_fn))

    def create_batches(self) -> None:
        """A subclass may set `batches` to any iterable of lists of examples."""
        self.batches: abc.Iterable[list[Any]] = self._plan(self.batch_size)

    def init_epoch(self) -> None:
        if self._is_restored:
            self.random_shuffler.random_state = self._random_state_this_epoch
        else:
            self._random_state_this_epoch = self.random_shuffler.random_state
            self._iterations_this_epoch = 0
            self.iterations *= bool(self.repeat)
        self._is_restored = False
        self.create_batches()

    # The batches

    def __iter__(self) -> abc.Iterator[Batch]:
        while True:
            self.init_epoch()
            is_empty = not self._iterations_this_epoch
            for made in self._epoch(self._iterations_this_epoch):
                self.iterations += 1
                self._iterations_this_epoch += 1
                is_empty = False
                yield made
            if is_empty or not self.repeat:
                return

    def _epoch(self, done: int) -> abc.Iterator[Batch]:
        self._served = []
        if isinstance(self.batches, Plan):
            return self._collated(self.batches, done)
        return map(self._batch_of, itertools.islice(self.batches, done, None))

    def _batch_of(self, examples: list[Any]) -> Batch:
        if self.sort_within_batch:
            examples = examples[::-1] if self.sort else sorted(examples, key=self.sort_key, reverse=True)
        return Batch(examples, self.dataset, self.device)

    def _collated(self, plan: Plan, done: int) -> abc.Iterator[Batch]:
        sheet, borders, descending = plan.sheet, plan.borders, None
        if self.sort_within_batch:
            ranks = np.arange(len(plan.rows)) if self.sort else self._ranks(sheet, plan.rows)
            descending = ranks.max(initial=0) - ranks
        indices, index_of_row = np.empty_like(plan.rows), sheet.all_rows
        if self._latest is not None and self._latest[0] is sheet:
            if self._latest[1] is not sheet.all_rows:
                index_of_row = np.empty(sheet.count, np.int64)
                index_of_row[self._latest[1]] = np.arange(len(self._latest[1]))
            skipped = plan.sorted_rows(descending, 0, min(done, len(plan)))
            indices[: len(skipped)] = index_of_row[skipped]
            self._served = [indices]
        header = header_of(self.dataset)
        fields = {name: field for name, field in self.dataset.fields.items() if field is not None}
        shared: SharedIds = {}
        collators = [
            Collator(field, sheet.column(name), self.device, shared) for name, field in fields.items()
        ]
        while done < len(plan):
            stop = min(int(np.searchsorted(borders, borders[done] + _ROWS_AT_A_TIME)), len(plan))
            group, rows = borders[done : stop + 1], plan.sorted_rows(descending, done, stop)
            indices[group[0] : group[-1]] = index_of_row[rows]
            parts = [collate(rows, group - group[0]) for collate in collators]
            for (first, last), *values in zip(itertools.pairwise(group.tolist()), *parts, strict=True):
                made = Batch.__new__(Batch)
                made.__dict__ = {
                    **header,
                    "batch_size": last - first,
                    "rows": indices[first:last] if self._served else None,
                }
                made.__dict__.update(zip(fields, values, strict=True))
                yield made
            done = stop

    def restore_order(self, outputs: abc.Iterable[Any]) -> list[Any]:
        """Put the outputs of the latest epoch back in the dataset's order.

        Args:
            outputs: One for each example, in the order in which the batches had them.
        """
        if not self._served:
            raise UsageError("restore_order follows an epoch whose batches this iterator chose")
        if len(outputs := list(outputs)) != len(self._served[0]):
            raise UsageError(f"the epoch had {len(self._served[0]):,} examples, not {len(outputs):,}")
        return [outputs[index] for index in np.argsort(self._served[0]).tolist()]

    def state_dict(self) -> dict[str, Any]:
        """The position in the current epoch, and the RNG state that gives its order."""
        return {
            "iterations": self.iterations,
            "iterations_this_epoch": self._iterations_this_epoch,
            "random_state_this_epoch": self._random_state_this_epoch,
        }

    def load_state_dict(self, state_dict: abc.Mapping[str, Any]) -> None:
        """Make the next iteration continue from a saved position.

        Args:
            state_dict: What `state_dict` returned.
        """
        if len(state_dict["random_state_this_epoch"]) != 2:
            raise UsageError("torchtext saved this state, and its shuffled order cannot be continued")
        self.iterations = state_dict["iterations"]
        self._iterations_this_epoch = state_dict["iterations_this_epoch"]
        self._random_state_this_epoch = state_dict["random_state_this_epoch"]
        self._is_restored = True


class _NoLength(NotImplementedError, TypeError):
    """torchtext raises NotImplementedError, while `list` and progress bars expect a TypeError."""


def _by_lengths(dataset: Any) -> Key:
    names = tuple(name for name, field in dataset.fields.items() if getattr(field, "sequential", False))
    return lambda example: [len(getattr(example, name)) for name in names]


class BucketIterator(Iterator):
    """An `Iterator`, with the same arguments, that batches examples of similar length to save padding.

    It sorts pools of 100 batches by `sort_key`, cuts them into batches and shuffles those. If it is told
    neither to shuffle nor to sort, the examples keep their order.
    """

    def create_batches(self) -> None:
        if self.sort:
            return super().create_batches()
        pools = self._plan(_BATCHES_IN_POOL * self.batch_size)
        ranks = self._pool_ranks(pools) if self.shuffle or self.sort_within_batch else None
        shuffler = self.random_shuffler if self.shuffle else None
        self.batches = _bucketed(pools, ranks, self.batch_size, self.batch_size_fn, shuffler)
        return None

    def _pool_ranks(self, pools: Plan) -> Ranks:
        try:
            return self._ranks(pools.sheet, pools.rows)
        except Exception as error:
            if self.sort_within_batch or isinstance(error, TextfeedError):
                raise
            # torchtext would not call the key here, so a working program may have a broken one.
            warnings.warn(f"sort_key raised {error!r}; bucketing by the texts' lengths", stacklevel=2)
            return ranks_of(_by_lengths(self.dataset), pools.sheet, pools.rows)

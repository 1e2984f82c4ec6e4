"""`Chain`: a `Dataset` with the methods of `tf.data`."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np

from textfeed._base.observing import NeedsOrder
from textfeed._base.ragged import is_string
from textfeed._base.trees import map_leaves
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, check_choice, check_count, show
from textfeed.reading import match_column
from textfeed.storage.build.row_jobs import NotColumnsError
from textfeed.tfds.chains import steps
from textfeed.tfds.chains.functions import ElementFunction
from textfeed.tfds.chains.stacking import Padding
from textfeed.tfds.chains.steps import Pass, Step
from textfeed.tfds.chains.view import View

# As in `tf.data`.
AUTOTUNE = INFINITE = -1
UNKNOWN = -2
_ELEMENTS_AT_A_TIME = 8192


class UnknownLengthError(UsageError, TypeError):
    """`list` asks for a length first, and takes a `TypeError` for no answer."""


class _Passes:
    """Shared by chains made from one another, so that one rebuilt for each epoch still gets a new order."""

    begun = 0


class Chain(Dataset):
    """Elements are NumPy values and strings: alone, or in dicts and tuples. Each `for` is a new pass.

    Whatever a `Dataset` does with rows, such as `encode`, an index or a `Loader`, takes them in one fixed
    order. With `merges`, `map` updates a dict as `Dataset.map` does; without, it replaces it.
    """

    _copy = None

    def __init__(self, step: Step, *, merges: bool = False, passes: _Passes | None = None) -> None:
        self._step, self._merges, self._passes = step, merges, passes or _Passes()
        self.report = None

    @classmethod
    def of(cls, dataset: Dataset, structure: Any = None, *, merges: bool = False) -> Chain:
        """`structure` is a column's name, or a tuple or dict of them. By default, a dict of all."""
        chain = cls(steps.Stored(View((dataset,), structure)), merges=merges)
        chain.report = dataset.report
        return chain

    def _then(self, step: Step) -> Chain:
        return Chain(step, merges=self._merges, passes=self._passes)

    def _has(self, *kinds: type[Step]) -> bool:
        return any(isinstance(step, kinds) for step in self._step.lineage())

    def __repr__(self) -> str:
        names = [type(step).__name__.lower() for step in self._step.lineage()[1:]]
        view = self._step.lineage()[0].view
        assert view is not None
        return f"Chain({view.parts[0]!r}{''.join(f', {name}' for name in names)})"

    def _repr_html_(self) -> str | None:
        """A whole dataset shows its table. Otherwise None asks for the plain repr, so that no step runs."""
        view = self._step.view if isinstance(self._step, steps.Stored) else None
        if view is None or len(view.parts) > 1 or view.chosen is not None or view.structure is not None:
            return None
        return view.parts[0]._repr_html_()  # type: ignore[attr-defined, no-any-return]

    # Passes

    def __iter__(self) -> Iterator[Any]:
        self._passes.begun += 1
        return self._step.elements(Pass().round(self._passes.begun - 1))

    def as_numpy_iterator(self) -> Iterator[Any]:
        return iter(self)

    def cardinality(self) -> int:
        """The number of elements; -1 if they never end, and -2 if only a pass would tell."""
        count = self._step.count
        return UNKNOWN if count is None else INFINITE if count == math.inf else int(count)

    def __len__(self) -> int:
        if (count := self.cardinality()) >= 0:
            return count
        if count == UNKNOWN and "_view" in vars(self):
            return len(self._view)
        raise UnknownLengthError("only a pass would tell this chain's length, or it has no end")

    def __bool__(self) -> bool:
        return self.cardinality() != 0

    def to_tf_dataset(self) -> Any:
        """A `tf.data.Dataset` of the same elements. The first values decide the types; no length is fixed."""
        from textfeed.loading.frameworks.tf_adapter import from_generator, infer_signature

        signature, count = infer_signature(self._step.elements(Pass())), self.cardinality()
        return from_generator(self.__iter__, signature, None if count == UNKNOWN else count, resumable=False)

    # Steps

    def take(self, count: int) -> Chain:
        return self._cut(0, _count_or_all("count", count))

    def skip(self, count: int) -> Chain:
        return self._cut(_count_or_all("count", count), math.inf)

    def _cut(self, start: float, stop: float) -> Chain:
        step = self._step
        cut = steps.Cut(step, start, stop)
        if isinstance(step, steps.Shuffle) and step.reshuffles is None:
            return self._then(steps.Shuffle(cut, step.window, step.seed, None, keeps_first=True))
        return self._then(cut)

    def repeat(self, count: int | None = None) -> Chain:
        return self._then(steps.Repeat(self._step, _count_or_all("count", -1 if count is None else count)))

    def shuffle(
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = None,
    ) -> Chain:
        """Stored rows are shuffled all together, and what functions made in windows of `buffer_size`.

        By default each pass has a new order, but a `take` or `skip` after this always gets the same elements,
        so that two parts never overlap. `reshuffle_each_iteration=True` lets them change too.
        """
        window = None if buffer_size in (None, UNKNOWN) else check_count("buffer_size", buffer_size, least=1)
        passes = self._passes if seed is None else _Passes()  # A seed gives the same orders each time.
        seed = 0 if seed is None else check_count("seed", seed, least=0)
        check_choice("reshuffle_each_iteration", reshuffle_each_iteration, (True, False, None))
        step = steps.Shuffle(self._step, window, seed, reshuffle_each_iteration)
        return Chain(step, merges=self._merges, passes=passes)

    def concatenate(self, dataset: Dataset) -> Chain:
        if not isinstance(dataset, Dataset):
            raise UsageError(f"concatenate takes a dataset, not {show(dataset)}")
        other = dataset if isinstance(dataset, Chain) else Chain.of(dataset)
        return self._then(steps.Concatenate(self._step, other._step))

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Chain:
        size = check_count("batch_size", batch_size, least=1)
        return self._then(steps.Batch(self._step, size, drop_remainder, Padding()))

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> Chain:
        """Pads to the batch's longest, with 0, `""` or an encoded text's pad id, unless told otherwise."""
        size = check_count("batch_size", batch_size, least=1)
        padding = Padding(True, padded_shapes, padding_values)
        return self._then(steps.Batch(self._step, size, drop_remainder, padding))

    def unbatch(self) -> Chain:
        return self._then(steps.Unbatch(self._step))

    def cache(self, filename: str = "") -> Chain:
        """Keep the first whole pass in memory. Stored rows cost only their numbers."""
        if filename:
            raise UsageError("cache keeps elements in memory; to keep rows in a folder, use save(path)")
        return self._then(steps.Cache(self._step))

    def prefetch(self, buffer_size: int) -> Chain:
        """Run the functions of `map` and `filter` ahead, on a thread. Other steps cost less than that."""
        size = 2 if buffer_size == AUTOTUNE else check_count("buffer_size", buffer_size, least=0)
        if not size or not self._has(steps.Map, steps.Filter):
            return self
        return self._then(steps.Prefetch(self._step, size))

    def apply(self, transformation_func: Callable[[Chain], Any]) -> Any:
        return transformation_func(self)

    def map(
        self,
        change: Callable[..., Any],
        *build: Any,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        **identity: Any,
    ) -> Chain:
        """The function gets a tuple's members as arguments. It runs in order, one call at a time, which
        satisfies any `num_parallel_calls` and `deterministic`."""
        function = ElementFunction(change)
        if self._is_plain and (build or identity):
            return self._like(self._dataset.map(change, *build, **identity))
        if self._is_plain and self._gives_dicts(change):
            with contextlib.suppress(NotColumnsError):
                return self._like(self._dataset.map(change))
        _refuse_build_options(build, identity)
        return self._then(steps.Map(self._step, function, self._merges))

    def _gives_dicts(self, change: Callable[..., Any]) -> bool:
        from textfeed._base.observing.trial import trial

        try:
            return not self or isinstance(trial(change, self._dataset[0]), Mapping)
        except NeedsOrder:  # Only a real call can tell.
            return True
        except Exception:  # It may need NumPy's values. If it is at fault, a pass shows that.
            return False

    def filter(self, keep: Callable[..., Any], *build: Any, **identity: Any) -> Chain:
        if self._is_plain:
            return self._like(self._dataset.filter(keep, *build, **identity))
        _refuse_build_options(build, identity)
        return self._then(steps.Filter(self._step, ElementFunction(keep)))

    @property
    def _is_plain(self) -> bool:
        """Whether `Dataset`'s own cached `map` and `filter` apply: to the same dicts in each pass."""
        if not self._merges or self._has(steps.Repeat, steps.Filter) or (view := self._step.view) is None:
            return False
        shuffles = [step for step in self._step.lineage() if isinstance(step, steps.Shuffle)]
        return view.is_dict and all(step.reshuffles is False for step in shuffles)

    # As a `Dataset`

    @cached_property
    def _view(self) -> View:
        step = self._step
        if isinstance(step, steps.Stored):
            return step.view
        if steps.may_be_endless(step):
            raise UsageError(
                "an endless chain has no rows to store; a Loader runs a new epoch for each `for`"
            )
        if step.view is not None:
            return step.view.pick(np.concatenate([np.empty(0, np.int64), *step.blocks(Pass())]))
        kinds = [type(each) for each in step.lineage()]
        if kinds.count(steps.Batch) > kinds.count(steps.Unbatch):
            raise UsageError(
                "this chain holds batches, not rows; encode it or give it to a Loader before `batch`"
            )
        blocks = steps.regrouped(step.blocks(Pass()), itertools.repeat(_ELEMENTS_AT_A_TIME))
        before = next(each.view for each in reversed(step.lineage()) if each.view is not None)
        return View.of_elements(blocks, before)

    @cached_property
    def _dataset(self) -> Dataset:
        return self._view.dataset()

    @cached_property
    def _source(self) -> Any:  # type: ignore[override]
        return self._dataset.rows

    @cached_property
    def _features(self) -> dict[str, Any]:  # type: ignore[override]
        return self._view.features

    @property
    def columns(self) -> list[str]:
        return list(self._view.columns)

    @property
    def text_columns(self) -> list[str]:
        """The columns that hold a string in each row."""
        first = self._view.glance()
        return [name for name in self._view.columns if is_string(first[name].type)]

    def _like(self, dataset: Dataset) -> Chain:
        view = self._view
        return Chain.of(dataset, None if view.is_dict else view.structure, merges=self._merges)

    def __getitem__(self, index: Any) -> Any:
        """An element by its number, a column by its name, or a chain by a slice, row numbers or a mask."""
        view = self._view
        if isinstance(index, str):
            column = View(view.parts, match_column(index, view.columns), view.chosen)
            return column.elements(np.arange(len(view)))
        if isinstance(index, SupportsIndex) and not np.ndim(index):  # type: ignore[arg-type]
            return view.elements(np.array([self._position(index.__index__())]))[0]
        is_slice = isinstance(index, slice)
        positions = np.arange(*index.indices(len(view))) if is_slice else self._positions(np.asarray(index))
        return self._then(steps.Stored(view.pick(positions)))

    def encode(self, /, *arguments: Any, **features: Any) -> Chain:
        """The members of tuples that `map` made are the columns `"0"`, `"1"` and so on."""
        return self._like(self._dataset.encode(*arguments, **features))

    def select(self, columns: Any, *build: Any) -> Chain:
        return Chain.of(self._dataset.select(columns, *build), merges=self._merges)

    def split(self, ratios: Any, **options: Any) -> Any:
        return map_leaves(self._like, self._dataset.split(ratios, **options))


def _count_or_all(option: str, count: int) -> float:
    return math.inf if count == -1 else check_count(option, count, least=0)


def _refuse_build_options(build: tuple[Any, ...], identity: dict[str, Any]) -> None:
    if build or identity:
        given = next(iter(identity), None) or show(build[0])
        raise UsageError(
            f"{given} does not apply here: the function runs in each pass, and nothing is cached"
        )

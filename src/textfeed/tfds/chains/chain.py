"""`Chain`: a `Dataset` with the methods of `tf.data`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from textfeed._base.identity.user_code import Dependencies
from textfeed._base.kernels import I64
from textfeed._base.ragged import is_string
from textfeed.dataset import Dataset
from textfeed.errors import UsageError, check_choice, check_count, show
from textfeed.reading import match_column
from textfeed.storage.build.choosing import Select
from textfeed.storage.build.jobs import Job
from textfeed.storage.options import Build
from textfeed.tfds.chains import steps
from textfeed.tfds.chains.functions import ElementFunction
from textfeed.tfds.chains.stacking import Padding
from textfeed.tfds.chains.steps import Pass, Step
from textfeed.tfds.chains.storing import dataset_of
from textfeed.tfds.chains.view import View

if TYPE_CHECKING:
    from pyarrow.compute import Expression

    from textfeed.cleaning.steps import Cleaned

# As in `tf.data`.
AUTOTUNE = INFINITE = -1
UNKNOWN = -2
_ELEMENTS_AT_A_TIME = 8192
_DEFAULT_BUILD = Build()


class UnknownLengthError(UsageError, TypeError):
    """Also a `TypeError`, because `list(chain)` calls `len` first and goes on only after that error."""


class _PassCounter:
    """Chains derived from one another share it, so a chain that is rebuilt each epoch still reshuffles."""

    begun = 0


class Chain(Dataset):
    """A dataset with the lazy methods of `tf.data`, as `textfeed.tfds` returns it.

    An element is a NumPy value or a string, or a dict or tuple of those. Each method returns a new chain,
    and each `for` loop runs its steps again.

    A chain is also a `Dataset`. `encode`, `save`, an index and a `Loader` take its elements as rows, in one
    fixed order. So do `dedup`, `sort`, `rename` and the other methods of `Dataset`, which return chains.

    Example:
        ```python
        from textfeed import tfds

        lines = tfds.TextLineDataset("examples/data/train.jsonl")
        for words in lines.map(str.split).shuffle(1000).padded_batch(4).take(2):
            print(words.shape)
        ```
    """

    _copy = None

    def __init__(self, step: Step, passes: _PassCounter | None = None) -> None:
        self._step, self._passes = step, passes or _PassCounter()
        self.report = None

    @classmethod
    def of(cls, dataset: Dataset, structure: Any = None) -> Chain:
        """A chain over a dataset's rows.

        Args:
            dataset: The rows.
            structure: The form of an element: a column's name, or a tuple or dict of names. By default, an
                element is a dict of all the columns.
        """
        chain = cls(steps.Stored(View((dataset,), structure)))
        chain.report = dataset.report
        return chain

    def _then(self, step: Step) -> Chain:
        return Chain(step, self._passes)

    def __repr__(self) -> str:
        source, *later = self._step.lineage()
        assert source.view is not None
        names = [type(step).__name__.lower() for step in later]
        return f"Chain({', '.join([repr(source.view.parts[0]), *names])})"

    def _repr_html_(self) -> str | None:
        """A whole dataset shows its table. Otherwise None asks for the plain repr, so that no step runs."""
        view = self._step.view if isinstance(self._step, steps.Stored) else None
        if view is None or len(view.parts) > 1 or view.chosen is not None or view.structure is not None:
            return None
        return view.parts[0]._repr_html_()  # type: ignore[attr-defined, no-any-return]

    # Iteration

    def __iter__(self) -> Iterator[Any]:
        self._passes.begun += 1
        return self._step.elements(Pass().round(self._passes.begun - 1))

    def as_numpy_iterator(self) -> Iterator[Any]:
        """Start a pass. This is the same as `iter(chain)`, since elements are NumPy values already."""
        return iter(self)

    def cardinality(self) -> int:
        """The number of elements: -1 if the chain is endless, and -2 if it is unknown, as after `filter`."""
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
        """Convert the chain to a `tf.data.Dataset`, for example for Keras.

        The first elements decide the types, and a later one that does not fit them is an error. Every axis
        has the length None in the signature.

        Example:
            ```python
            from textfeed import tfds

            lines = tfds.TextLineDataset("examples/data/train.jsonl")
            dataset = lines.map(str.split).padded_batch(4).to_tf_dataset()
            ```
        """
        from textfeed.loading.frameworks.tf_adapter import from_generator, infer_signature

        signature, count = infer_signature(self._step.elements(Pass())), self.cardinality()
        return from_generator(self.__iter__, signature, None if count == UNKNOWN else count, resumable=False)

    # Steps

    def take(self, count: int) -> Chain:
        """Keep only the first elements.

        Args:
            count: How many to keep, or -1 for all.

        Example:
            ```python
            from textfeed import tfds

            lines = tfds.TextLineDataset("examples/data/train.jsonl")
            shuffled = lines.shuffle(seed=0)
            test, train = shuffled.take(10), shuffled.skip(10)
            ```
        """
        return self._cut(0, _count_or_all("count", count))

    def skip(self, count: int) -> Chain:
        """Leave out the first elements.

        Args:
            count: How many to leave out, or -1 for all.
        """
        return self._cut(_count_or_all("count", count), math.inf)

    def _cut(self, start: float, stop: float) -> Chain:
        step = self._step
        cut = steps.Cut(step, start, stop)
        if isinstance(step, steps.Shuffle) and step.reshuffles is None:
            # The cut fixes which elements it gets, so a second shuffle must vary their order.
            return self._then(steps.Shuffle(cut, step.window, step.seed, None, keeps_first=True))
        return self._then(cut)

    def repeat(self, count: int | None = None) -> Chain:
        """Run the chain several times over. A `shuffle` before this gives each round a new order.

        Args:
            count: The number of rounds. With None or -1 they never end.
        """
        return self._then(steps.Repeat(self._step, _count_or_all("count", -1 if count is None else count)))

    def shuffle(  # type: ignore[override]  # As in `tf.data`, the seed comes second.
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = None,
    ) -> Chain:
        """Shuffle the elements, in a new order for each pass.

        Unlike in `tf.data`, a `take` or `skip` after this gets the same elements in every pass, so a test set
        never leaks into a training set.

        Args:
            buffer_size: After `map` or `batch`, the number of consecutive elements that are shuffled
                together; by default all. Stored rows are always shuffled all together. 1 keeps the order.
            seed: Selects the orders. Even without one, each run of a program gets the same orders.
            reshuffle_each_iteration: False gives every pass the same order. True also lets the elements of a
                later `take` or `skip` change.

        Example:
            ```python
            from textfeed import tfds

            lines = tfds.TextLineDataset("examples/data/train.jsonl")
            shuffled = lines.shuffle(1000, seed=1)
            assert list(shuffled) != list(shuffled)
            ```
        """
        window = None if buffer_size in (None, UNKNOWN) else check_count("buffer_size", buffer_size, least=1)
        passes = self._passes if seed is None else _PassCounter()  # A seed gives the same orders each time.
        seed = 0 if seed is None else check_count("seed", seed, least=0)
        check_choice("reshuffle_each_iteration", reshuffle_each_iteration, (True, False, None))
        step = steps.Shuffle(self._step, window, seed, reshuffle_each_iteration)
        return Chain(step, passes)

    def concatenate(self, dataset: Dataset) -> Chain:
        """Append another dataset's elements.

        Args:
            dataset: A chain, or a `Dataset`, whose rows become dicts. A column that both have must be encoded
                with the same ids.
        """
        if not isinstance(dataset, Dataset):
            raise UsageError(f"concatenate takes a dataset, not {show(dataset)}")
        other = dataset if isinstance(dataset, Chain) else Chain.of(dataset)
        return self._then(steps.Concatenate(self._step, other._step))

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Chain:
        """Stack consecutive elements into arrays. For lists of different lengths, use `padded_batch`.

        Args:
            batch_size: The number of elements in a batch.
            drop_remainder: Whether to drop the last batch if it is short.
        """
        size = check_count("batch_size", batch_size, least=1)
        return self._then(steps.Batch(self._step, size, drop_remainder, Padding()))

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> Chain:
        """Stack consecutive elements into arrays, and pad their lists to one length.

        A stored column that is encoded with `Text` gets its start and end tokens and its `max_length`, as in
        a `Loader`. What `map` returned is batched as it is.

        Args:
            batch_size: The number of elements in a batch.
            padded_shapes: The shape to pad each value to, in a dict or tuple like the elements. None or -1
                stands for the longest in the batch, which is the default. A longer value is an error.
            padding_values: One value for everything, or a dict or tuple like the elements. The default is 0,
                `""` or an encoded text's pad id.
            drop_remainder: Whether to drop the last batch if it is short.

        Example:
            ```python
            from textfeed import tfds

            lines = tfds.TextLineDataset("examples/data/train.jsonl")
            batches = lines.map(lambda line: line.split()[:8]).padded_batch(4, [8], "<pad>")
            assert next(iter(batches)).shape == (4, 8)
            ```
        """
        size = check_count("batch_size", batch_size, least=1)
        padding = Padding(True, padded_shapes, padding_values)
        return self._then(steps.Batch(self._step, size, drop_remainder, padding))

    def unbatch(self) -> Chain:
        """Split each element along its first axis. Padding stays."""
        return self._then(steps.Unbatch(self._step))

    def cache(self, filename: str = "") -> Chain:
        """Keep the first complete pass in memory, so that the steps before this run only once.

        For stored rows, only the row numbers are kept.

        Args:
            filename: Must be empty. To keep rows on disk, use `save`.
        """
        if filename:
            raise UsageError("cache keeps elements in memory; to keep rows in a folder, use save(path)")
        return self._then(steps.Cache(self._step))

    def prefetch(self, buffer_size: int) -> Chain:
        """Run the functions of `map` and `filter` ahead, on a thread.

        A chain without such functions is returned as it is, since a thread would cost more than it saves.

        Args:
            buffer_size: How many elements to prepare at a time. `AUTOTUNE` means 2, and 0 starts no thread.
        """
        size = 2 if buffer_size == AUTOTUNE else check_count("buffer_size", buffer_size, least=0)
        if not size or not any(isinstance(step, steps.Map | steps.Filter) for step in self._step.lineage()):
            return self
        return self._then(steps.Prefetch(self._step, size))

    def apply(self, transformation_func: Callable[[Chain], Any]) -> Any:
        """Call a function on the whole chain, and return its result.

        Args:
            transformation_func: Takes the chain, and usually returns another.
        """
        return transformation_func(self)

    def map(
        self,
        change: Callable[..., Any],
        build: Build = _DEFAULT_BUILD,
        *,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> Chain:
        """Replace each element with a function's result, as `tf.data` does.

        Unlike in `Dataset.map`, the function runs in every pass, and nothing is cached. Its outer variables
        keep the values that they have now.

        Args:
            change: Takes an element, or the members of a tuple as separate arguments.
            build: An error here. It belongs to the caching of `Dataset.map`.
            num_parallel_calls: A hint for `tf.data`. The calls are always made one at a time.
            deterministic: A hint for `tf.data`. The results always keep their order.
            version: An error here, like `build`.
            depends_on: An error here, like `build`.

        Example:
            ```python
            from textfeed import tfds

            lines = tfds.TextLineDataset("examples/data/train.jsonl")
            pairs = lines.map(lambda line: (line, len(line)))
            sizes = pairs.map(lambda line, size: size)
            ```
        """
        _refuse_caching_options(build, version, depends_on)
        return self._then(steps.Map(self._step, ElementFunction(change)))

    def filter(
        self,
        keep: Callable[..., Any] | Expression,
        build: Build = _DEFAULT_BUILD,
        *,
        version: str | int | None = None,
        depends_on: Dependencies = (),
    ) -> Chain:
        """Keep the elements for which a function is true. As in `map`, it runs in every pass.

        Args:
            keep: Takes an element, or the members of a tuple as separate arguments. An Arrow expression
                chooses among the stored rows instead, and is cached as in `Dataset.filter`.
            build: An error with a function. It belongs to the caching of `Dataset.filter`.
            version: An error here, like `build`.
            depends_on: An error here, like `build`.

        Example:
            ```python
            from textfeed import tfds

            lines = tfds.TextLineDataset("examples/data/train.jsonl")
            short = lines.filter(lambda line: len(line) < 80)
            ```
        """
        if not callable(keep):
            return self._like(self._dataset.filter(keep, build, version=version, depends_on=depends_on))
        _refuse_caching_options(build, version, depends_on)
        return self._then(steps.Filter(self._step, ElementFunction(keep)))

    # As a `Dataset`

    @cached_property
    def _view(self) -> View:
        """The elements of the first pass, as stored rows."""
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
        dataset, structure = dataset_of(blocks, before.features, before.table(np.empty(0, np.int64)).schema)
        kept = dataset.stored_features
        # The features come from one view, but after `concatenate` some elements come from others.
        for view in (each.view for each in step.lineage() if isinstance(each, steps.Stored)):
            view.check_same_ids({name: each for name, each in kept.items() if name in view.features})
        return View((dataset,), structure)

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
        first = self._view.first_rows()
        return [name for name in self._view.columns if is_string(first[name].type)]

    def _like(self, dataset: Dataset) -> Chain:
        view = self._view
        return Chain.of(dataset, None if view.is_dict else view.structure)

    def _prepared(self, job: Job, build: Build) -> Chain:
        """The elements keep their form, unless the job sets the columns. Then they become dicts."""
        dataset = self._dataset._prepared(job, build)
        keeps_form = not isinstance(job, Select) and set(dataset.columns) == set(self._dataset.columns)
        return self._like(dataset) if keeps_form else Chain.of(dataset)

    def _cleaned(self, step: Callable[[Dataset], Cleaned], build: Build) -> Chain:
        return self._like(self._dataset._cleaned(step, build))

    def _chosen(self, positions: slice | I64) -> Chain:
        view = self._view
        if isinstance(positions, slice):
            positions = np.arange(*positions.indices(len(view)))
        chain = self._then(steps.Stored(view.pick(positions)))
        chain.report = self.report
        return chain

    def __getitem__(self, index: Any) -> Any:
        """An element by its number, a column by its name, or a chain by a slice, row numbers or a mask."""
        view = self._view
        if isinstance(index, str):
            column = View(view.parts, match_column(index, view.columns), view.chosen)
            return column.elements(np.arange(len(view)))
        if isinstance(index, SupportsIndex) and not np.ndim(index):  # type: ignore[arg-type]
            return view.elements(np.array([self._position(index.__index__())]))[0]
        return self._chosen(index if isinstance(index, slice) else self._positions(np.asarray(index)))

    def encode(self, /, *arguments: Any, **features: Any) -> Chain:
        """As `Dataset.encode`. The members of tuples that `map` made are the columns `"0"`, `"1"`, ..."""
        return self._like(self._dataset.encode(*arguments, **features))


def _count_or_all(option: str, count: int) -> float:
    return math.inf if count == -1 else check_count(option, count, least=0)


def _refuse_caching_options(build: object, version: object, depends_on: object) -> None:
    if build is not _DEFAULT_BUILD or version is not None or depends_on:
        given = "version" if version is not None else "depends_on" if depends_on else show(build)
        raise UsageError(
            f"{given} does not apply here: the function runs in each pass, and nothing is cached"
        )

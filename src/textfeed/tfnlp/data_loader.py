"""What all the loaders share: `load`, and the batches that it gives."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, get_args

import numpy as np

from textfeed.batching.frameworks import Framework, converted
from textfeed.batching.share import Share
from textfeed.batching.task import Task, Values
from textfeed.dataset import Dataset
from textfeed.errors import DataError, MissingExtraError, UsageError, check_choice
from textfeed.extras import require
from textfeed.loading import Loader
from textfeed.tfnlp.config_definitions import DataConfig, Paths
from textfeed.tfnlp.ranks import InputContext, open_loader
from textfeed.tfnlp.sources import open_sources, read_files

_Config = TypeVar("_Config", bound=DataConfig)


def library_of(to: str) -> Any:
    try:
        return require(check_choice("to", to, get_args(Framework)), f"to={to!r}")
    except MissingExtraError as error:
        advice = '. For batches without it, pass to="numpy", "torch" or "jax"' * (to == "tensorflow")
        raise MissingExtraError(f"{error}{advice}") from None


def without_filler(values: Values, share: Share, keep_wide: Sequence[str] = ()) -> Values:
    """TF-NLP's batches hold only real examples, and their integers have 32 bits."""

    def narrow(key: str, lines: Any) -> Any:
        is_integer = isinstance(lines, np.ndarray) and lines.dtype.kind in "iu" and key not in keep_wide
        return lines.astype(np.int32, copy=False) if is_integer else lines

    counts = share.real_lines.tolist()
    return {
        key: [narrow(key, lines[:count]) for lines, count in zip(steps, counts, strict=True)]
        for key, steps in values.items()
    }


class DataLoader(ABC):
    """The base of a loader of your own."""

    @abstractmethod
    def load(self, input_context: Any = None) -> Any: ...


@dataclass(frozen=True)
class Recipe:
    """What a built-in loader makes of its config. `prepare` gives each source's cached rows."""

    columns: list[str] | None
    prepare: Callable[[Dataset], Dataset]
    task: Task
    lengths: Sequence[int] | bool = False
    cuts_rows: bool = False
    # The keys whose second axis differs between batches.
    varying: Sequence[str] = ()


class BuiltInLoader(DataLoader, Generic[_Config]):
    def __init__(self, params: _Config) -> None:
        params.check()
        if params.tfds_as_supervised:
            raise UsageError(
                f"{type(self).__name__} finds features by name, so tfds_as_supervised must be false"
            )
        self._params = copy.deepcopy(params)

    @abstractmethod
    def _recipe(self) -> Recipe: ...

    def _arrange(self, batch: dict[str, Any]) -> Any:
        return batch

    def load(self, input_context: Any = None, *, to: Framework = "tensorflow") -> Any:
        """A `tf.data.Dataset`, or else an iterable. Each has `state_dict` and `load_state_dict`."""
        library, params, context = library_of(to), self._params, InputContext.of(input_context)
        rows, recipe = context.get_per_replica_batch_size(params.global_batch_size), self._recipe()

        def of_files(paths: Paths) -> Dataset:
            return read_files(paths, params.get("file_type", "tfrecord"), recipe.columns)

        datasets = {name: recipe.prepare(each) for name, each in open_sources(params, of_files).items()}
        loader = open_loader(
            params, datasets, recipe.task, context, rows * context.own_replicas,
            bucket=recipe.lengths, cuts_rows=recipe.cuts_rows,
        )  # fmt: skip
        if (first := next(iter(loader.at_epoch(0)), None)) is None:
            raise _too_few(params)
        batches = partial(Batches, loader, params, context.own_replicas, self._arrange)
        if to != "tensorflow":
            return batches(to)
        specs = _specs(library, first, rows if params.drop_remainder else None, recipe.varying)
        return _tf_dataset(library, batches("numpy"), self._arrange(specs))


def _too_few(params: DataConfig) -> DataError:
    advice = "" if params.is_training else ", or set drop_remainder to false"
    return DataError(
        f"the data does not fill one batch of {params.global_batch_size:,}; make it smaller{advice}"
    )


class Batches:
    """Without end when training, where each `for` begins a new epoch. Otherwise each `for` gives the same."""

    def __init__(
        self, loader: Loader, params: DataConfig, replicas: int, arrange: Callable[[Any], Any], to: str
    ) -> None:
        self._loader, self._params, self._replicas, self._arrange = loader, params, replicas, arrange
        self._to = to
        self._is_within_step = False

    def __iter__(self) -> Iterator[Any]:
        if not self._params.is_training:
            self._loader.set_epoch(0)
        while True:
            batch = None
            for batch in self._loader:
                yield from self._for_replicas(batch)
            if not self._params.is_training:
                return
            if batch is None:  # Short sequences and pairs make epochs differ in length.
                raise _too_few(self._params)

    def _for_replicas(self, batch: Mapping[str, Any]) -> Iterator[Any]:
        lines = len(next(iter(batch.values())))
        for replica in range(self._replicas):
            part = slice(-(-lines * replica // self._replicas), -(-lines * (replica + 1) // self._replicas))
            values = converted({key: [value[part]] for key, value in batch.items()}, self._to)
            self._is_within_step = replica + 1 < self._replicas
            yield self._arrange({key: value for key, (value,) in values.items()})

    def state_dict(self) -> dict[str, Any]:
        """The place after the last step that was taken. It is JSON-safe, and the same on all ranks."""
        if self._is_within_step:
            raise UsageError(
                f"a step is {self._replicas} batches here, one for each replica; take them all first"
            )
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loader.load_state_dict(state)
        self._is_within_step = False


def _specs(tf: Any, batch: Mapping[str, Any], rows: int | None, varying: Sequence[str]) -> dict[str, Any]:
    specs = {}
    for key, value in batch.items():
        if isinstance(value, np.ndarray):
            widths = [None if key in varying else width for width in value.shape[1:]]
            specs[key] = tf.TensorSpec([rows, *widths], value.dtype)
        elif all(isinstance(cell, str) for cell in value):
            specs[key] = tf.TensorSpec([rows], tf.string)
        else:
            raise UsageError(f'the feature {key!r} is neither a number nor text; load it with to="numpy"')
    return specs


def _tf_dataset(tf: Any, batches: Batches, specs: Any) -> Any:
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False  # The state counts what was taken.
    dataset = tf.data.Dataset.from_generator(batches.__iter__, output_signature=specs).with_options(options)
    dataset.state_dict, dataset.load_state_dict = batches.state_dict, batches.load_state_dict
    return dataset

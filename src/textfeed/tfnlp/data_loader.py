"""The base classes of the loaders. A built-in loader only turns its config into a `Recipe`."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args

import numpy as np

from textfeed._base.extras import require
from textfeed._base.kernels import scratch
from textfeed.batching.frameworks import Framework
from textfeed.batching.share import Share
from textfeed.batching.task import Task, Values
from textfeed.dataset import Dataset
from textfeed.errors import MissingExtraError, UsageError, check_choice
from textfeed.loading.frameworks.tf_adapter import Spec, as_array, from_generator
from textfeed.tfnlp.batches import Batches, too_few
from textfeed.tfnlp.config_definitions import DataConfig, Paths
from textfeed.tfnlp.input_context import InputContext
from textfeed.tfnlp.sources import open_loader, open_sources, read_files

_Config = TypeVar("_Config", bound=DataConfig)


def check_installed(to: str) -> None:
    """Refuse a framework that is unknown or not installed."""
    try:
        require(check_choice("to", to, get_args(Framework)), f"to={to!r}")
    except MissingExtraError as error:
        advice = '. For batches without it, pass to="numpy", "torch" or "jax"' * (to == "tensorflow")
        raise MissingExtraError(f"{error}{advice}") from None


def without_filler(values: Values, share: Share, keep_wide: Sequence[str] = ()) -> Values:
    """Drop the filler rows, and cast integers to int32 except under `keep_wide`, as TF-NLP's batches need."""

    def narrow(key: str, lines: Any) -> Any:
        is_integer = isinstance(lines, np.ndarray) and lines.dtype.kind in "iu" and key not in keep_wide
        if not is_integer or lines.dtype == np.int32:
            return lines
        narrowed = scratch(lines.size, np.int32).reshape(lines.shape)
        narrowed[...] = lines
        return narrowed

    counts = share.real_lines.tolist()
    return {
        key: [narrow(key, lines[:count]) for lines, count in zip(steps, counts, strict=True)]
        for key, steps in values.items()
    }


class DataLoader(ABC):
    """The base class for a loader of your own. `register_data_loader_cls` ties it to a config."""

    @abstractmethod
    def load(self, input_context: Any = None) -> Any: ...


@dataclass(frozen=True)
class Recipe:
    """How a built-in loader reads, encodes and batches its data.

    Attributes:
        columns: The columns to read from files, or None for all.
        prepare: Checks or encodes one source, and returns its cached rows.
        task: Makes the batches.
        buckets: The lengths that batches are padded to, as in `Loader(bucket=)`.
        cuts_rows: Whether one row may give any number of sequences.
        varying: The keys whose second axis differs between batches.
        earlier_tasks: Tasks that earlier versions used. A state that one of them saved goes on with it.
    """

    columns: list[str] | None
    prepare: Callable[[Dataset], Dataset]
    task: Task
    buckets: Sequence[int] | bool = False
    cuts_rows: bool = False
    varying: Sequence[str] = ()
    earlier_tasks: Sequence[Task] = ()


class BuiltInLoader(DataLoader, Generic[_Config]):
    """The base class of the BERT loaders, which `get_data_loader` returns.

    Args:
        params: The loader's config. It is checked and copied.
    """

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
        """The form in which the model gets a batch, such as `(inputs, labels)`."""
        return batch

    def load(
        self,
        input_context: Any = None,
        *,
        to: Framework = "tensorflow",
        steps_done: Callable[[], int] | None = None,
    ) -> Any:
        """Read and check the data, or find it in the cache, and return its batches.

        Args:
            input_context: Which input pipeline this is, as a `tf.distribute.InputContext` or an
                `InputContext`. By default, the running process group decides.
            to: The kind of arrays: `"tensorflow"`, `"numpy"`, `"torch"` or `"jax"`.
            steps_done: For a trainer that saves its step but no state of the data. Each loop over training
                data calls it first, and goes on after that many global batches.

        Returns:
            A `tf.data.Dataset` for TensorFlow, and otherwise an iterable. Both have `state_dict` and
            `load_state_dict`.

        Raises:
            DataError: A record does not match the config, or the data does not fill one batch.
        """
        check_installed(to)
        params, context = self._params, InputContext.of(input_context)
        rows, recipe = context.get_per_replica_batch_size(params.global_batch_size), self._recipe()

        def of_files(paths: Paths) -> Dataset:
            return read_files(paths, params.file_type, recipe.columns)

        datasets = {name: recipe.prepare(each) for name, each in open_sources(params, of_files).items()}
        options: dict[str, Any] = {"bucket": recipe.buckets, "cuts_rows": recipe.cuts_rows}
        loaders = [
            open_loader(params, datasets, task, context, rows * context.own_replicas, **options)
            for task in (recipe.task, *recipe.earlier_tasks)
        ]
        if (first := next(iter(loaders[0].at_epoch(0)), None)) is None:
            raise too_few(params)
        batches = Batches(loaders, params, context.own_replicas, self._arrange, to, steps_done)
        if to != "tensorflow":
            return batches
        signature = _signature(first, rows if params.drop_remainder else None, recipe.varying)
        dataset = from_generator(batches.__iter__, self._arrange(signature), resumable=True)
        dataset.state_dict, dataset.load_state_dict = batches.state_dict, batches.load_state_dict
        return dataset


def _signature(batch: dict[str, Any], rows: int | None, varying: Sequence[str]) -> dict[str, Spec]:
    signature = {}
    for key, value in batch.items():
        if not isinstance(value, np.ndarray) and not all(isinstance(cell, str) for cell in value):
            raise UsageError(f'the feature {key!r} is neither a number nor text; load it with to="numpy"')
        array = as_array(value)
        signature[key] = Spec.of(array, (rows,) if key in varying else (rows, *array.shape[1:]))
    return signature

"""`InputReader`: a `Loader` shuffles and shards the rows, and a program's own functions do the rest."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from textfeed._base.ragged import offsets_from
from textfeed._base.trees import map_leaves
from textfeed.batching.fields import Field, Schema
from textfeed.batching.frameworks import Framework, converted
from textfeed.batching.share import Share
from textfeed.batching.task import Columns, Values
from textfeed.dataset import Dataset
from textfeed.errors import UsageError
from textfeed.loading import Loader
from textfeed.tfds.chains import AUTOTUNE, Chain
from textfeed.tfds.chains.steps import Block, Pass, Step, Stored
from textfeed.tfds.chains.view import View
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import check_installed
from textfeed.tfnlp.dataset_fn import open_files, pick_dataset_fn
from textfeed.tfnlp.input_context import InputContext
from textfeed.tfnlp.sources import match_files, open_loader, open_sources

__all__ = ["InputReader", "match_files"]

Hook = Callable[..., Any] | None
_RECORDS_AT_A_TIME = 256


class InputReader:
    """Reads, shuffles, shards and repeats a config's data, and passes it through your functions.

    The functions are optional, and are applied in the order of the arguments. For TensorFlow, `tf.data`
    traces them. For the other frameworks they are plain Python, and the datasets that they get are chains.

    Args:
        params: The data and its batching.
        dataset_fn: How files are read: `tf.data.TFRecordDataset`, `tf.data.TextLineDataset`, a result of
            `pick_dataset_fn`, or a function from a list of paths to a textfeed dataset. By default,
            `params.file_type` decides.
        decoder_fn: Maps each record, which is bytes for TensorFlow and otherwise a dict of its features.
        combine_fn: Turns a dict of the named sources into one dataset. Without it, they are mixed by
            `params.mix_weights`.
        sample_fn: Turns the dataset into another.
        parser_fn: Maps each element.
        filter_fn: Says whether to keep an element.
        transform_and_batch_fn: Takes the dataset and the input context, and returns batches. Without it,
            elements are stacked into batches of one replica's size.
        postprocess_fn: Maps each batch.

    Example:
        ```python
        from textfeed import tfnlp

        path = "examples/data/train.jsonl"
        config = tfnlp.DataConfig(input_path=path, file_type="jsonl", global_batch_size=4)
        reader = tfnlp.InputReader(config, parser_fn=lambda record: len(record["text"]))
        assert next(iter(reader.read(to="numpy"))).shape == (4,)
        ```
    """

    def __init__(
        self,
        params: DataConfig,
        dataset_fn: Any = None,
        decoder_fn: Hook = None,
        combine_fn: Hook = None,
        sample_fn: Hook = None,
        parser_fn: Hook = None,
        filter_fn: Hook = None,
        transform_and_batch_fn: Hook = None,
        postprocess_fn: Hook = None,
    ) -> None:
        params.check()
        if combine_fn and params.mix_weights:
            raise UsageError("combine_fn and mix_weights each mix the sources; give one of them")
        self._params = copy.deepcopy(params)
        self._dataset_fn = dataset_fn or pick_dataset_fn(params.file_type)
        self._decoder_fn, self._combine_fn, self._sample_fn = decoder_fn, combine_fn, sample_fn
        self._parser_fn, self._filter_fn = parser_fn, filter_fn
        self._transform_and_batch_fn, self._postprocess_fn = transform_and_batch_fn, postprocess_fn

    def read(self, input_context: Any = None, dataset: Any = None, *, to: Framework = "tensorflow") -> Any:
        """Build the pipeline of batches.

        Args:
            input_context: Which input pipeline this is, as a `tf.distribute.InputContext` or an
                `InputContext`. By default, the running process group decides.
            dataset: Data to use in place of the config's, or a dict of datasets for `combine_fn`. It is
                shuffled for training, but neither sharded nor repeated.
            to: The kind of arrays: `"tensorflow"`, `"numpy"`, `"torch"` or `"jax"`.

        Returns:
            A `tf.data.Dataset` for TensorFlow, and otherwise a `Chain`.
        """
        check_installed(to)
        params, context = self._params, InputContext.of(input_context)
        sources = self._sources(context, to) if dataset is None else map_leaves(self._shuffled, dataset)
        data = map_leaves(partial(self._decoded, to), sources)
        if isinstance(data, dict):
            data = self._combined(data, to)
        data = data.apply(self._sample_fn) if self._sample_fn else data
        data = data.map(self._parser_fn, num_parallel_calls=AUTOTUNE) if self._parser_fn else data
        data = data.filter(self._filter_fn) if self._filter_fn else data
        if self._transform_and_batch_fn:
            is_alone = input_context is None and context.num_input_pipelines == 1
            data = self._transform_and_batch_fn(data, None if is_alone else input_context or context)
        else:
            size = context.get_per_replica_batch_size(params.global_batch_size)
            data = data.batch(size, drop_remainder=params.drop_remainder)
        data = data.map(self._postprocess_fn, num_parallel_calls=AUTOTUNE) if self._postprocess_fn else data
        data = data.map(partial(_as_tensors, to)) if to in ("torch", "jax") else data
        return data.prefetch(params.prefetch_buffer_size or AUTOTUNE)

    def _sources(self, context: InputContext, to: str) -> Chain | dict[str, Chain]:
        params = self._params
        chains = open_sources(params, partial(open_files, self._dataset_fn, to == "tensorflow"))
        if self._combine_fn and params.has_named_sources:
            return {name: _planned(params, {name: chain}, context) for name, chain in chains.items()}
        return _planned(params, chains, context)

    def _shuffled(self, dataset: Any) -> Any:
        if isinstance(dataset, Dataset) and not isinstance(dataset, Chain):
            dataset = Chain.of(dataset)
        if not self._params.is_training:
            return dataset
        return dataset.shuffle(self._params.shuffle_buffer_size, seed=self._params.seed)

    def _decoded(self, to: str, data: Any) -> Any:
        if to == "tensorflow" and isinstance(data, Chain):
            # Each element costs a call from TensorFlow into Python, so strings are passed in batches.
            if isinstance(next(data._step.elements(Pass()), None), str | bytes):
                data = data.batch(_RECORDS_AT_A_TIME).to_tf_dataset().unbatch()
            else:
                data = data.to_tf_dataset()
        elif to != "tensorflow" and not isinstance(data, Chain):
            raise UsageError(f"with to={to!r}, dataset= takes a textfeed Dataset")
        return data.map(self._decoder_fn, num_parallel_calls=AUTOTUNE) if self._decoder_fn else data

    def _combined(self, sources: dict[str, Any], to: str) -> Any:
        if self._combine_fn is None:
            raise UsageError("a dict in dataset= needs a combine_fn")
        combined = self._combine_fn(sources)
        if to == "tensorflow" or isinstance(combined, Chain):
            return combined
        return Chain(_Combined(self._combine_fn, sources))


def _as_tensors(to: str, *members: Any) -> Any:
    def convert(value: Any) -> Any:
        is_text = isinstance(value, np.ndarray) and value.dtype == object
        return value if is_text else converted({"the batch": [value]}, to)["the batch"][0]

    return map_leaves(convert, members[0] if len(members) == 1 else members)


def _planned(params: DataConfig, chains: Mapping[str, Any], context: InputContext) -> Chain:
    """This pipeline's share of the mixed sources, in the order that a `Loader` gives them."""
    views: list[View] = [chain._view for chain in chains.values()]
    whole: View | None = views[0]
    for view in views[1:]:
        whole = whole and whole.followed_by(view)
    if whole is None:
        raise UsageError("the sources have different features, so only a combine_fn can mix them")
    # The program's functions may filter rows, so the remainder is known only after they have run.
    every_row = params.replace(drop_remainder=False)
    rows = max(params.global_batch_size // context.num_input_pipelines, 1)
    loader = open_loader(every_row, chains, _RowNumbers(), context, rows)
    chain = Chain(_Planned(whole, list(map(len, views)), loader, bool(params.is_training)))
    return chain.repeat() if params.is_training else chain


class _RowNumbers(Columns):
    """A task that reads no column. Its batches hold only the source and the number of each row."""

    def fields(self, schema: Schema) -> list[Field]:
        return []

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        numbers = {"sources": share.spans.sources, "rows": share.spans.rows}
        return {key: np.split(each, share.first_spans[1:-1]) for key, each in numbers.items()}


class _Planned(Stored):
    """A chain's source step, in which each pass gives this rank's rows of one of the loader's epochs."""

    def __init__(self, view: View, sizes: list[int], loader: Loader, reshuffles: bool) -> None:
        super().__init__(view)
        self._offsets, self._loader, self._reshuffles = offsets_from(np.array(sizes)), loader, reshuffles

    @property
    def count(self) -> int:
        loader = self._loader
        if self._reshuffles:
            return len(loader) * len(next(iter(loader.at_epoch(0)))["rows"])
        return len(range(loader.rank, loader.num_rows, loader.world_size))

    def blocks(self, now: Pass) -> Iterator[Block]:
        for batch in self._loader.at_epoch(sum(now.rounds) if self._reshuffles else 0):
            yield self._offsets[batch["sources"]] + batch["rows"]


class _Combined(Step):
    """The elements of a `combine_fn` that returns a plain iterable. It is called again for each pass."""

    view = count = None

    def __init__(self, combine: Callable[..., Any], sources: dict[str, Chain]) -> None:
        super().__init__(next(iter(sources.values()))._step)
        self._combine, self._sources = combine, sources

    def blocks(self, now: Pass) -> Iterator[Block]:
        return ([element] for element in self._combine(self._sources))

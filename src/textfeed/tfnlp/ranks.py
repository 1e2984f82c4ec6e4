"""A `DataConfig`'s datasets as one input pipeline's `Loader`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textfeed.batching.task import Task
from textfeed.dataset import Dataset
from textfeed.errors import DataError, UsageError, check_count
from textfeed.loading import Loader, mix
from textfeed.loading.ranks import checked_ranks, group_ranks, launcher_ranks
from textfeed.tfnlp.config_definitions import DataConfig


@dataclass(frozen=True)
class InputContext:
    """Like `tf.distribute.InputContext`. By default, each pipeline feeds one replica."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 0

    def __post_init__(self) -> None:
        checked_ranks(self.input_pipeline_id, self.num_input_pipelines)
        object.__setattr__(
            self, "num_replicas_in_sync", self.num_replicas_in_sync or self.num_input_pipelines
        )

    @classmethod
    def of(cls, given: Any) -> InputContext:
        """Without a context, the running process group decides."""
        if given is None:
            rank, ranks = group_ranks() or launcher_ranks()
            return cls(ranks, rank)
        pipelines = given.num_input_pipelines
        # TensorFlow's default is one replica, however many pipelines there are.
        context = cls(pipelines, given.input_pipeline_id, given.num_replicas_in_sync)
        if context.num_replicas_in_sync > pipelines and context.num_replicas_in_sync % pipelines:
            raise UsageError(
                f"{context.num_replicas_in_sync} replicas do not divide among {pipelines} pipelines"
            )
        return context

    @property
    def own_replicas(self) -> int:
        return max(self.num_replicas_in_sync // self.num_input_pipelines, 1)

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, rest = divmod(
            check_count("global_batch_size", global_batch_size, least=1), self.num_replicas_in_sync
        )
        if rest:
            raise UsageError(
                f"global_batch_size={global_batch_size} does not divide among "
                f"{self.num_replicas_in_sync} replicas"
            )
        return size


def open_loader(
    params: DataConfig,
    datasets: Mapping[str, Dataset],
    task: Task,
    context: InputContext,
    rows: int,
    *,
    bucket: Sequence[int] | bool = False,
    cuts_rows: bool = False,
) -> Loader:
    """Batches of `rows` lines. With `cuts_rows`, a row gives any number of lines."""
    for name, dataset in datasets.items():
        if not len(dataset):
            which = f"the source {name!r}" if params.has_named_sources else "the data"
            raise DataError(f"{which} has no examples: {dataset.rows.name}")
    rank, ranks, seed = context.input_pipeline_id, context.num_input_pipelines, params.seed or 0
    if not (params.sharding or params.enable_tf_data_service):
        rank, ranks, seed = 0, 1, rank if params.seed is None else seed
    weights = params.mix_weights
    if not params.is_training:
        data = mix(datasets, weights, exhausted="continue")
    elif cuts_rows:
        data = mix(datasets, weights, unit="tokens" if weights else "examples")
    else:
        # An epoch borrows from the next to fill its last batch, so that training loses no example.
        total = sum(map(len, datasets.values()))
        data = mix(datasets, weights, length=total + -total % (rows * ranks))
    return Loader(
        data,
        rows,
        shuffle=bool(params.is_training) and params.shuffle_buffer_size > 1,
        seed=seed,
        bucket=bucket,
        drop_last=bool(params.is_training) or params.drop_remainder,
        rank=rank,
        world_size=ranks,
        task=task,
    )

"""Which input pipeline this is, and how many replicas it feeds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from textfeed.errors import UsageError, check_count
from textfeed.loading.ranks import checked_ranks, group_ranks, launcher_ranks


@dataclass(frozen=True)
class InputContext:
    """Says which share of the data a process loads. It stands in for `tf.distribute.InputContext`.

    Args:
        num_input_pipelines: The number of processes that load data.
        input_pipeline_id: Which of them this is, from 0.
        num_replicas_in_sync: The number of model replicas, over all processes. The default, 0, means one for
            each pipeline.

    Example:
        ```python
        from textfeed import tfnlp

        context = tfnlp.InputContext(num_input_pipelines=4, input_pipeline_id=0)
        assert context.get_per_replica_batch_size(512) == 128
        ```
    """

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 0

    def __post_init__(self) -> None:
        checked_ranks(self.input_pipeline_id, self.num_input_pipelines)
        if not self.num_replicas_in_sync:
            object.__setattr__(self, "num_replicas_in_sync", self.num_input_pipelines)

    @classmethod
    def of(cls, given: Any) -> InputContext:
        """A checked copy of our context or TensorFlow's. For None, the running process group decides."""
        if given is None:
            rank, ranks = group_ranks() or launcher_ranks()
            return cls(ranks, rank)
        pipelines, replicas = given.num_input_pipelines, given.num_replicas_in_sync
        context = cls(pipelines, given.input_pipeline_id, replicas)
        # Fewer replicas than pipelines are allowed, because TensorFlow's default is always one.
        if replicas > pipelines and replicas % pipelines:
            raise UsageError(f"{replicas} replicas do not divide among {pipelines} pipelines")
        return context

    @property
    def own_replicas(self) -> int:
        """The number of replicas that this pipeline feeds."""
        return max(self.num_replicas_in_sync // self.num_input_pipelines, 1)

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """One replica's share of a batch.

        Args:
            global_batch_size: The size over all replicas. It must divide evenly among them.
        """
        size = check_count("global_batch_size", global_batch_size, least=1)
        if size % (replicas := self.num_replicas_in_sync):
            raise UsageError(f"global_batch_size={size} does not divide among {replicas} replicas")
        return size // replicas

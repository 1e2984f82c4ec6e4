"""`ReadConfig`."""

from dataclasses import dataclass, replace
from typing import Any, Self

from textfeed.errors import UsageError, check_count
from textfeed.tfds.chains import AUTOTUNE

_INTERLEAVED = 16


@dataclass(kw_only=True)
class ReadConfig:
    """Options for reading a split, passed as `read_config=`.

    Args:
        shuffle_seed: The seed for `shuffle_files=True`.
        shuffle_reshuffle_each_iteration: As `reshuffle_each_iteration` in `Chain.shuffle`.
        input_context: An object with `num_input_pipelines` and `input_pipeline_id`. Each pipeline gets its
            part from `even_splits`.
        repeat_filenames: Repeat the rows without end.
        enable_ordering_guard: If False, allow shuffling and interleaving for a dataset whose order matters.
        try_autocache: Tunes TFDS's reader and changes no element, so it has no effect here.
        skip_prefetch: End a `tf.data.Dataset` without `prefetch`. A chain never has one.
        assert_cardinality: If False, a `tf.data.Dataset` does not know its length. A chain always does.
        num_parallel_calls_for_decode: As `try_autocache`.
        num_parallel_calls_for_interleave_files: As `try_autocache`.
        override_buffer_size: As `try_autocache`.
        options: The `tf.data.Options` of a `tf.data.Dataset`. For a chain it must be None.
        add_tfds_id: Must be False, because those ids name TFDS's shard files.
        interleave_cycle_length: How many slices or shards are read in turn. By default 16, as in TFDS, or 1
            if the dataset is not stored in hashed order. With 1 they come one after the other. `AUTOTUNE`
            gives the default, so that the order does not depend on the machine.
        interleave_block_length: How many rows each gives in its turn, by default 16.
        experimental_interleave_sort_fn: Must be None.
    """

    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool | None = None
    input_context: Any = None
    repeat_filenames: bool = False
    enable_ordering_guard: bool = True

    try_autocache: bool = True
    skip_prefetch: bool = False
    assert_cardinality: bool = True
    num_parallel_calls_for_decode: int | None = None
    num_parallel_calls_for_interleave_files: int | None = None
    override_buffer_size: int | None = None

    options: Any = None
    add_tfds_id: bool = False
    interleave_cycle_length: int | None = None
    interleave_block_length: int | None = None
    experimental_interleave_sort_fn: Any = None

    def replace(self, **changes: Any) -> Self:
        """A copy with other values.

        Args:
            **changes: Arguments of `ReadConfig`.
        """
        return replace(self, **changes)

    @property
    def interleaving(self) -> tuple[int, int]:
        """How many shards are read in turn, and how many rows each gives in its turn."""
        return self.interleave_cycle_length or _INTERLEAVED, self.interleave_block_length or _INTERLEAVED

    def check(self, to: str) -> None:
        if self.options is not None and to != "tensorflow":
            raise UsageError("ReadConfig(options=) is for tf.data; use textfeed.tensorflow_datasets")
        if self.add_tfds_id:
            raise UsageError(
                "ReadConfig(add_tfds_id=True) names rows by TFDS's shard files, which are not used"
            )
        if self.experimental_interleave_sort_fn is not None:
            raise UsageError(
                "experimental_interleave_sort_fn= is not supported; list the shards in the order that you "
                "want, as in split='train[1shard]+train[0shard]'"
            )
        if self.interleave_cycle_length not in (None, AUTOTUNE):
            check_count("interleave_cycle_length", self.interleave_cycle_length, least=1)
        if self.interleave_block_length is not None:
            check_count("interleave_block_length", self.interleave_block_length, least=1)

"""`ReadConfig`."""

from dataclasses import dataclass
from typing import Any

from textfeed.errors import UsageError


@dataclass(kw_only=True)
class ReadConfig:
    """Options for reading a split, passed as `read_config=`.

    Args:
        shuffle_seed: The seed for `shuffle_files=True`.
        shuffle_reshuffle_each_iteration: As `reshuffle_each_iteration` in `Chain.shuffle`.
        input_context: An object with `num_input_pipelines` and `input_pipeline_id`. Each pipeline gets its
            part from `even_splits`.
        repeat_filenames: Repeat the rows without end.
        enable_ordering_guard: If False, allow `shuffle_files=True` for a dataset whose order matters.
        try_autocache: Tunes TFDS's reader and changes no element, so it has no effect here.
        skip_prefetch: As `try_autocache`.
        assert_cardinality: As `try_autocache`.
        num_parallel_calls_for_decode: As `try_autocache`.
        num_parallel_calls_for_interleave_files: As `try_autocache`.
        override_buffer_size: As `try_autocache`.
        options: Must be None. Use `to_tf_dataset().with_options(options)`.
        add_tfds_id: Must be False, because those ids name TFDS's shard files.
        interleave_cycle_length: Must be None or 1, because rows come in their stored order.
        interleave_block_length: Must be None, unless `interleave_cycle_length` is 1.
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

    def check(self) -> None:
        if self.options is not None:
            raise UsageError("ReadConfig(options=) is for tf.data; use to_tf_dataset().with_options(options)")
        if self.add_tfds_id:
            raise UsageError(
                "ReadConfig(add_tfds_id=True) names rows by TFDS's shard files, which are not used"
            )
        is_sequential = self.interleave_cycle_length == 1 or (
            self.interleave_cycle_length is None and self.interleave_block_length is None
        )
        if not is_sequential or self.experimental_interleave_sort_fn is not None:
            raise UsageError(
                "rows come in their stored order, as with interleave_cycle_length=1; use `shuffle`"
            )

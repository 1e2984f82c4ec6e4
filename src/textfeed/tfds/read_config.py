"""`ReadConfig`."""

from dataclasses import dataclass
from typing import Any

from textfeed.errors import UsageError


@dataclass(kw_only=True)
class ReadConfig:
    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool | None = None
    # Anything with `num_input_pipelines` and `input_pipeline_id`.
    input_context: Any = None
    repeat_filenames: bool = False

    # These tune TFDS's reader, and change no element. Stored rows need none of them.
    try_autocache: bool = True
    skip_prefetch: bool = False
    assert_cardinality: bool = True
    enable_ordering_guard: bool = True
    num_parallel_calls_for_decode: int | None = None
    num_parallel_calls_for_interleave_files: int | None = None
    override_buffer_size: int | None = None

    # These are refused.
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
        is_in_turn = self.interleave_cycle_length == 1 or (
            self.interleave_cycle_length is None and self.interleave_block_length is None
        )
        if not is_in_turn or self.experimental_interleave_sort_fn is not None:
            raise UsageError(
                "rows come in their stored order, as with interleave_cycle_length=1; use `shuffle`"
            )

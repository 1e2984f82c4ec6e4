"""`DataConfig`: where examples come from, and how they are batched. docs/tfnlp.md describes the fields."""

from dataclasses import dataclass

from textfeed.errors import UsageError, check_count
from textfeed.tfnlp.base_config import Config

Paths = str | list[str]


@dataclass
class DataConfig(Config):
    input_path: Paths | dict[str, Paths] = ""
    tfds_name: str | dict[str, str] = ""
    tfds_split: str = ""
    global_batch_size: int = 0
    is_training: bool | None = None
    drop_remainder: bool = True
    shuffle_buffer_size: int = 100
    sharding: bool = True
    enable_tf_data_service: bool = False
    tfds_data_dir: str = ""
    tfds_as_supervised: bool = False
    tfds_skip_decoding_feature: str = ""
    seed: int | None = None
    file_type: str = "tfrecord"

    # TF-NLP lacks these.
    mix_weights: dict[str, float] | None = None
    tfds_manual_dir: str = ""

    # These tune tf.data or its service. Cached rows and a plan that each rank can make need neither.
    cache: bool = False
    cycle_length: int | None = None
    block_length: int = 1
    ram_budget: int | None = None
    deterministic: bool | None = None
    prefetch_buffer_size: int | None = None
    autotune_algorithm: str | None = None
    tf_data_service_address: str | None = None
    tf_data_service_job_name: str | None = None
    enable_shared_tf_data_service_between_parallel_trainers: bool = False
    apply_tf_data_service_before_batching: bool = False
    trainer_id: str | None = None

    @property
    def has_named_sources(self) -> bool:
        return isinstance(self.input_path or self.tfds_name, dict)

    def check(self, prefix: str = "") -> None:
        """All that can be refused without a look at the data."""
        self.validate(prefix)
        if self.input_path and self.tfds_name:
            raise UsageError(
                f"{prefix}input_path and tfds_name are both set, to {self.input_path!r} and "
                f"{self.tfds_name!r}; set one of them to ''"
            )
        if not self.input_path and not self.tfds_name:
            raise UsageError(f"there is no data: set {prefix}input_path, or tfds_name and tfds_split")
        if self.tfds_name and not self.tfds_split:
            raise UsageError(f"{prefix}tfds_name is {self.tfds_name!r}, but tfds_split is not set")
        if self.input_path and (self.tfds_as_supervised or self.tfds_skip_decoding_feature):
            raise UsageError(f"{prefix}tfds_as_supervised and tfds_skip_decoding_feature need a tfds_name")
        sources = self.input_path or self.tfds_name
        names = list(sources) if isinstance(sources, dict) else []
        if self.mix_weights is not None and (not names or set(names) != set(self.mix_weights)):
            raise UsageError(
                f"{prefix}mix_weights names {list(self.mix_weights)}, but the named sources are {names}"
            )
        check_count(f"{prefix}shuffle_buffer_size", self.shuffle_buffer_size, least=1)

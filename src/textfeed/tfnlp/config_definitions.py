"""`DataConfig`: where examples come from, and how they are batched."""

from dataclasses import dataclass

from textfeed.errors import UsageError, check_count
from textfeed.tfnlp.base_config import Config

Paths = str | list[str]


@dataclass
class DataConfig(Config):
    """Where examples come from, and how they are batched. The loaders' configs extend it.

    The fields from `cache` on tune tf.data. They are accepted and change no batch.

    Args:
        input_path: A path, pattern or URL; several, as a list or separated by commas; or a dict of named
            sources, which are mixed.
        tfds_name: A named dataset in place of `input_path`, or a dict of them.
        tfds_split: The split of `tfds_name`.
        global_batch_size: The number of examples in a batch, over all replicas.
        is_training: Shuffle, and repeat without end.
        drop_remainder: Drop the last batch of an evaluation if it is short.
        shuffle_buffer_size: 1 keeps the stored order. Any larger size shuffles all the rows.
        sharding: If false, each input pipeline reads all the data.
        enable_tf_data_service: Shard whatever `sharding` says. No service is contacted.
        tfds_data_dir: The folder that holds the prepared named datasets.
        tfds_as_supervised: Give `(input, label)` pairs. Only `InputReader` supports it.
        tfds_skip_decoding_feature: The features to leave undecoded, separated by commas.
        seed: The seed of the order, the masks and the pairs. Unset, it is 0.
        file_type: `tfrecord`, `tfrecord_compressed`, `text`, `jsonl`, `csv`, `tsv`, `parquet` or `arrow`.
        mix_weights: A weight for each named source. By default it is the source's size.
        tfds_manual_dir: A folder with the named dataset's files, if you have downloaded them yourself.
        cache: No effect: rows are always cached.
        cycle_length: No effect.
        block_length: No effect.
        ram_budget: No effect.
        deterministic: No effect: the order is always deterministic.
        prefetch_buffer_size: How far `InputReader` reads ahead.
        autotune_algorithm: No effect.
        tf_data_service_address: No effect.
        tf_data_service_job_name: No effect.
        enable_shared_tf_data_service_between_parallel_trainers: No effect.
        apply_tf_data_service_before_batching: No effect.
        trainer_id: No effect.

    Example:
        ```python
        from textfeed.tfnlp import DataConfig

        train = DataConfig(input_path="records/train-*", global_batch_size=32, is_training=True)
        dev = train.replace(input_path="records/dev-*", is_training=False)
        ```
    """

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

    # These tune tf.data or its service. Neither is needed: rows are cached, and each rank plans its batches.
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
        """Raise a `UsageError` for any mistake that can be found without reading the data."""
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

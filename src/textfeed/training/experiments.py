"""The experiments, and every key that TF-NLP's files have for them. docs/train.md says what each does."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import PositiveInt

from textfeed.errors import check_choice
from textfeed.tfnlp import pretrain_dataloader as fixed_length
from textfeed.tfnlp import pretrain_dynamic_dataloader as dynamic
from textfeed.tfnlp import sentence_prediction_dataloader as sentences
from textfeed.tfnlp.base_config import Config, OneOfConfig, fixed
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.pretrain_text_dataloader import BertPretrainTextDataConfig
from textfeed.training.optimization_config import Fraction, OptimizationConfig

_NOT_IN_BERT = "transformers' BERT has no such option"
_LAUNCHER = "start the processes with torchrun or `accelerate launch`"
_WHOLE_MODEL = "each device holds the whole model"
_PLAIN_OUTPUTS = "only the loss is computed"


@dataclass
class BertEncoderConfig(Config):
    vocab_size: PositiveInt = 30522
    hidden_size: PositiveInt = 768
    num_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    hidden_activation: Literal["gelu", "relu", "swish", "tanh", "mish"] = "gelu"
    intermediate_size: PositiveInt = 3072
    dropout_rate: Fraction = 0.1
    attention_dropout_rate: Fraction = 0.1
    max_position_embeddings: PositiveInt = 512
    type_vocab_size: PositiveInt = 2
    initializer_range: Fraction = 0.02
    embedding_size: int | None = None
    norm_first: bool = fixed(False, _NOT_IN_BERT)
    output_range: int | None = fixed(None, _NOT_IN_BERT)
    return_all_encoder_outputs: bool = fixed(False, _PLAIN_OUTPUTS)
    return_attention_scores: bool = fixed(False, _PLAIN_OUTPUTS)
    return_word_embeddings: bool = fixed(False, _PLAIN_OUTPUTS)


@dataclass
class EncoderConfig(OneOfConfig):
    type: str = "bert"
    bert: BertEncoderConfig = field(default_factory=BertEncoderConfig)
    bert_v2: BertEncoderConfig = field(default_factory=BertEncoderConfig)


@dataclass
class ClsHeadConfig(Config):
    inner_dim: int = 0
    num_classes: int = fixed(2, "the next sentence has two classes")
    activation: str | None = fixed("tanh", _NOT_IN_BERT)
    dropout_rate: Fraction = 0.0
    cls_token_idx: int = fixed(0, _NOT_IN_BERT)
    name: str | None = None


@dataclass
class PretrainerConfig(Config):
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    cls_heads: list[ClsHeadConfig] = field(
        default_factory=lambda: [ClsHeadConfig(inner_dim=768, dropout_rate=0.1, name="next_sentence")]
    )
    mlm_activation: str = "gelu"
    mlm_initializer_range: Fraction = 0.02
    mlm_output_weights_use_proj: bool = fixed(False, _NOT_IN_BERT)


@dataclass
class ClassifierConfig(Config):
    num_classes: int = 0
    use_encoder_pooler: bool = False
    encoder: EncoderConfig = field(default_factory=EncoderConfig)


@dataclass
class TaskConfig(Config):
    init_checkpoint: str = ""
    train_data: DataConfig = field(default_factory=DataConfig)
    validation_data: DataConfig = field(default_factory=DataConfig)
    name: str | None = None
    differential_privacy_config: None = fixed(None, "gradients get no noise")
    allow_image_summary: bool = fixed(False, "summaries are numbers")


@dataclass
class MaskedLMConfig(TaskConfig):
    model: PretrainerConfig = field(default_factory=PretrainerConfig)
    scale_loss: bool = False


@dataclass
class SentencePredictionConfig(TaskConfig):
    model: ClassifierConfig = field(default_factory=ClassifierConfig)
    init_cls_pooler: bool = False
    metric_type: Literal["accuracy", "f1", "matthews_corrcoef", "pearson_spearman_corr"] = "accuracy"
    hub_module_url: str = fixed(
        "", "set task.init_checkpoint to a model such as google-bert/bert-base-uncased"
    )


@dataclass
class TrainerConfig(Config):
    optimizer_config: OptimizationConfig = field(default_factory=OptimizationConfig)
    train_steps: int = 0
    steps_per_loop: PositiveInt = 1000
    summary_interval: PositiveInt = 1000
    checkpoint_interval: PositiveInt = 1000
    max_to_keep: PositiveInt = 5
    preemption_on_demand_checkpoint: bool = True
    validation_steps: int = -1
    validation_interval: PositiveInt = 1000
    validation_summary_subdir: str = "validation"
    continuous_eval_timeout: int = 3600
    best_checkpoint_export_subdir: str = ""
    best_checkpoint_eval_metric: str = ""
    best_checkpoint_metric_comp: Literal["higher", "lower"] = "higher"
    loss_upper_bound: float = 1e6
    recovery_begin_steps: int = 0
    # These two are textfeed's own.
    gradient_accumulation_steps: PositiveInt = 1
    allow_data_changes: bool = False
    recovery_max_trials: int = fixed(
        0, "a run that resumes repeats its steps exactly, and would diverge again"
    )

    # These tune TensorFlow's graphs.
    train_tf_while_loop: bool = True
    train_tf_function: bool = True
    eval_tf_function: bool = True
    eval_tf_while_loop: bool = False
    allow_tpu_summary: bool = False


@dataclass
class RuntimeConfig(Config):
    distribution_strategy: Literal["mirrored", "multi_worker_mirrored", "one_device", "off", "tpu", False] = (
        "mirrored"
    )
    num_gpus: int = 0
    tpu: str | None = None
    mixed_precision_dtype: Literal["float16", "bfloat16", "float32"] | None = None
    loss_scale: Literal["dynamic"] | None = None
    worker_hosts: str | None = fixed(None, _LAUNCHER)
    task_index: int = fixed(-1, _LAUNCHER)
    num_cores_per_replica: int = fixed(1, _WHOLE_MODEL)
    default_shard_dim: int = fixed(-1, _WHOLE_MODEL)
    use_tpu_mp_strategy: bool = fixed(False, _WHOLE_MODEL)

    # These tune TensorFlow's runtime.
    enable_xla: bool = False
    run_eagerly: bool = False
    gpu_thread_mode: str | None = None
    per_gpu_thread_count: int = 0
    dataset_num_private_threads: int | None = None
    all_reduce_alg: str | None = None
    num_packs: int = 1
    batchnorm_spatial_persistent: bool = False
    tpu_enable_xla_dynamic_padder: bool | None = None


@dataclass
class ExperimentConfig(Config):
    task: MaskedLMConfig | SentencePredictionConfig = field(default_factory=MaskedLMConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    runtime: RuntimeConfig = field(default_factory=RuntimeConfig)


def _experiment(task: Any, rate: float, steps: int) -> ExperimentConfig:
    config = ExperimentConfig(task=task, trainer=TrainerConfig(train_steps=steps))
    config.task.validation_data.is_training = False
    config.trainer.optimizer_config.learning_rate.polynomial.initial_learning_rate = rate
    return config


def _pretraining(train: DataConfig, validation: DataConfig) -> ExperimentConfig:
    return _experiment(MaskedLMConfig(train_data=train, validation_data=validation), 1e-4, 1_000_000)


def _finetuning(data: type[DataConfig]) -> ExperimentConfig:
    task = SentencePredictionConfig(train_data=data(), validation_data=data(drop_remainder=False))
    return _experiment(task, 3e-5, 0)


def _wikipedia() -> DataConfig:
    return BertPretrainTextDataConfig(tfds_name="wikipedia/20201201.en", tfds_split="train")


_records = fixed_length.BertPretrainDataConfig
EXPERIMENTS = {
    "bert/pretraining": lambda: _pretraining(_records(), _records()),
    "bert/pretraining_dynamic": lambda: _pretraining(dynamic.BertPretrainDataConfig(), _records()),
    "bert/text_wiki_pretraining": lambda: _pretraining(_wikipedia(), _wikipedia()),
    "bert/sentence_prediction": lambda: _finetuning(sentences.SentencePredictionDataConfig),
    "bert/sentence_prediction_text": lambda: _finetuning(sentences.SentencePredictionTextDataConfig),
}


def get_exp_config(name: str) -> ExperimentConfig:
    config: ExperimentConfig = EXPERIMENTS[check_choice("experiment", name, tuple(EXPERIMENTS))]()
    return config

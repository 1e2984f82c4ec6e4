"""Loads BERT's pretraining records in batches of similar length, which need less padding."""

from dataclasses import dataclass, field

from textfeed.errors import UsageError
from textfeed.tfnlp import records
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls
from textfeed.tfnlp.pretrain_dataloader import PretrainRecordsConfig, pretraining_features


@dataclass
class BertPretrainDataConfig(PretrainRecordsConfig):
    """Pretraining records, padded or not, batched by length. It also has the fields of `DataConfig`.

    Args:
        seq_bucket_lengths: Each batch is padded to the smallest of these lengths that holds it. A record
            longer than all of them is an error.
        use_next_sentence_label: Whether batches have `next_sentence_labels`.
        use_position_id: Whether batches have the records' `position_ids`.
        use_v2_feature_names: Which feature names are tried first. Records with either are read.
        seq_bucket_window_scale: No effect. It tunes the tf.data service.
        enable_round_robin_tf_data_service: No effect. All ranks always have the same bucket at each step.
    """

    seq_bucket_lengths: list[int] = field(default_factory=lambda: [128, 256, 384, 512])
    seq_bucket_window_scale: int = 8
    enable_round_robin_tf_data_service: bool = False


@register_data_loader_cls(BertPretrainDataConfig)
class PretrainingDynamicDataLoader(BuiltInLoader[BertPretrainDataConfig]):
    def _recipe(self) -> Recipe:
        if not (buckets := self._params.seq_bucket_lengths):
            raise UsageError("seq_bucket_lengths needs at least one length")
        features = pretraining_features(self._params, None, None)
        return records.recipe_for(features, buckets, fills=not self._params.is_training)

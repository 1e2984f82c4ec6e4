"""BERT's pretraining records, in batches of like length that are padded only to their bucket."""

from dataclasses import dataclass, field

from textfeed.errors import UsageError
from textfeed.tfnlp import records
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls
from textfeed.tfnlp.pretrain_dataloader import PretrainRecordsConfig, pretraining_features


@dataclass
class BertPretrainDataConfig(PretrainRecordsConfig):
    seq_bucket_lengths: list[int] = field(default_factory=lambda: [128, 256, 384, 512])

    # These tune the service. Without one, all ranks have the same bucket at each step.
    seq_bucket_window_scale: int = 8
    enable_round_robin_tf_data_service: bool = False


@register_data_loader_cls(BertPretrainDataConfig)
class PretrainingDynamicDataLoader(BuiltInLoader[BertPretrainDataConfig]):
    def _recipe(self) -> Recipe:
        if not (buckets := self._params.seq_bucket_lengths):
            raise UsageError("seq_bucket_lengths needs at least one length")
        return records.recipe_for(pretraining_features(self._params, None, None), buckets)

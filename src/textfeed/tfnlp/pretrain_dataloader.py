"""Loads BERT's pretraining records, at a fixed length."""

from dataclasses import dataclass

from textfeed.tfnlp import records
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls


@dataclass
class PretrainRecordsConfig(DataConfig):
    """The fields that the configs for fixed and for dynamic lengths share."""

    global_batch_size: int = 512
    is_training: bool = True
    use_next_sentence_label: bool = True
    use_position_id: bool = False
    use_v2_feature_names: bool = False


@dataclass
class BertPretrainDataConfig(PretrainRecordsConfig):
    """Pretraining records of one length, as `create-pretraining-data` writes them.

    It also has the fields of `DataConfig`.

    Args:
        seq_length: The number of tokens in each record, padding included.
        max_predictions_per_seq: The length of each record's `masked_lm_` features.
        use_next_sentence_label: Whether batches have `next_sentence_labels`.
        use_position_id: Whether batches have the records' `position_ids`.
        use_v2_feature_names: Which feature names are tried first. Records with either are read.
    """

    seq_length: int = 512
    max_predictions_per_seq: int = 76


def pretraining_features(
    params: PretrainRecordsConfig, seq_length: int | None, predictions: int | None
) -> dict[str, records.Stored]:
    features = records.inputs(seq_length, params.use_v2_feature_names)
    for name, dtype in [("positions", "int32"), ("ids", "int32"), ("weights", "float32")]:
        key = f"masked_lm_{name}"
        features[key] = records.Stored(key, predictions, "max_predictions_per_seq", dtype)
    if params.use_next_sentence_label:
        features["next_sentence_labels"] = records.Stored("next_sentence_labels")
    if params.use_position_id:
        features["position_ids"] = records.by_token("position_ids", seq_length)
    return features


@register_data_loader_cls(BertPretrainDataConfig)
class BertPretrainDataLoader(BuiltInLoader[BertPretrainDataConfig]):
    def _recipe(self) -> Recipe:
        params = self._params
        features = pretraining_features(params, params.seq_length, params.max_predictions_per_seq)
        return records.recipe_for(features)

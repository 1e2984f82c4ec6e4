"""Loads tagging records, which have a label for each token."""

from dataclasses import dataclass
from typing import Any

from textfeed.tfnlp import records
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls


@dataclass
class TaggingDataConfig(DataConfig):
    """Tagging records. A batch is `(inputs, label_ids)`. It also has the fields of `DataConfig`.

    Args:
        seq_length: The number of tokens in each record, padding included.
        include_sentence_id: Whether the inputs have `sentence_id` and `sub_sentence_id`, which say which
            sentence a record is from, and which piece of it.
    """

    is_training: bool = True
    seq_length: int = 128
    include_sentence_id: bool = False


@register_data_loader_cls(TaggingDataConfig)
class TaggingDataLoader(BuiltInLoader[TaggingDataConfig]):
    def _recipe(self) -> Recipe:
        length = self._params.seq_length
        features = records.inputs(length) | {"label_ids": records.by_token("label_ids", length)}
        if self._params.include_sentence_id:
            features |= {name: records.scalar(name) for name in ("sentence_id", "sub_sentence_id")}
        return records.recipe_for(features)

    def _arrange(self, batch: dict[str, Any]) -> Any:
        labels = batch.pop("label_ids")
        return batch, labels

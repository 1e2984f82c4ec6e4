"""Records of questions, each with a window of its context."""

from dataclasses import dataclass
from typing import Any

from textfeed.tfnlp import records
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls

_TARGETS = ("start_positions", "end_positions", "is_impossible")


@dataclass
class QADataConfig(DataConfig):
    global_batch_size: int = 48
    is_training: bool = True
    seq_length: int = 384
    xlnet_format: bool = False

    # These describe how the records were made, for TF-NLP's task. Its loader does not read them either.
    version_2_with_negative: bool = False
    input_preprocessed_data_path: str = ""
    doc_stride: int = 128
    query_length: int = 64
    vocab_file: str = ""
    tokenization: str = "WordPiece"
    do_lower_case: bool = True


@register_data_loader_cls(QADataConfig)
class QuestionAnsweringDataLoader(BuiltInLoader[QADataConfig]):
    def _recipe(self) -> Recipe:
        params = self._params
        features = records.inputs(params.seq_length)
        scalars = list(_TARGETS[: 2 + params.xlnet_format]) if params.is_training else ["unique_ids"]
        if params.xlnet_format:
            features["paragraph_mask"] = records.by_token("paragraph_mask", params.seq_length, "int8")
            scalars.append("class_index")
        return records.recipe_for(features | {name: records.scalar(name) for name in scalars})

    def _arrange(self, batch: dict[str, Any]) -> Any:
        targets = {key: batch.pop(key) for key in _TARGETS if key in batch}
        if self._params.xlnet_format and targets:
            batch["start_positions"] = targets["start_positions"]
        return batch, targets

"""Loads SQuAD records: each has a question and one window of its context."""

from dataclasses import dataclass
from typing import Any

from textfeed.tfnlp import records
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls

_TARGETS = ("start_positions", "end_positions", "is_impossible")


@dataclass
class QADataConfig(DataConfig):
    """Question-answering records. It also has the fields of `DataConfig`.

    A batch is `(inputs, targets)`. The fields after `xlnet_format` describe how the records were made, for
    TF-NLP's task. Like the original, the loader does not read them.

    Args:
        seq_length: The number of tokens in each record, padding included.
        xlnet_format: Also load `paragraph_mask`, `class_index` and, for training, `is_impossible`.
        version_2_with_negative: Whether some questions have no answer.
        input_preprocessed_data_path: Where the task keeps its preprocessed evaluation data.
        doc_stride: The number of tokens between the starts of two windows.
        query_length: The most tokens that a question keeps.
        vocab_file: The tokenizer's file.
        tokenization: `"WordPiece"` or `"SentencePiece"`.
        do_lower_case: Whether the text was lower-cased.
    """

    global_batch_size: int = 48
    is_training: bool = True
    seq_length: int = 384
    xlnet_format: bool = False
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
        targets = _TARGETS if params.xlnet_format else _TARGETS[:2]
        scalars = list(targets) if params.is_training else ["unique_ids"]
        if params.xlnet_format:
            features["paragraph_mask"] = records.by_token("paragraph_mask", params.seq_length, "int8")
            scalars.append("class_index")
        return records.recipe_for(features | {name: records.scalar(name) for name in scalars})

    def _arrange(self, batch: dict[str, Any]) -> Any:
        targets = {key: batch.pop(key) for key in _TARGETS if key in batch}
        if self._params.xlnet_format and targets:
            batch["start_positions"] = targets["start_positions"]
        return batch, targets

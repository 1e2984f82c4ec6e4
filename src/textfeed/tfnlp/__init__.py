"""TF-NLP's data layer over textfeed's core. The public modules have the original's names; see docs/tfnlp.md.

Each `*_dataloader` module has a config and its loader, built on `data_loader`. `input_reader` runs a
program's own functions, and `create` writes the records that the loaders read. Importing `registry_imports`
puts the loaders into TF-NLP itself.

May import `tfds`, `exporting`, `loading`, `tasks` and the core below them.
"""

from textfeed.tfnlp import (
    pretrain_dataloader,
    pretrain_dynamic_dataloader,
    pretrain_text_dataloader,
    question_answering_dataloader,
    sentence_prediction_dataloader,
    tagging_dataloader,
    tokenization,
)
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader_factory import get_data_loader
from textfeed.tfnlp.input_context import InputContext
from textfeed.tfnlp.input_reader import InputReader

__all__ = [
    "DataConfig",
    "InputContext",
    "InputReader",
    "get_data_loader",
    "pretrain_dataloader",
    "pretrain_dynamic_dataloader",
    "pretrain_text_dataloader",
    "question_answering_dataloader",
    "sentence_prediction_dataloader",
    "tagging_dataloader",
    "tokenization",
]

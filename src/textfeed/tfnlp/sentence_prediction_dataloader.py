"""Loads data for classification and regression on a text or a pair: from records of ids, or from text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from textfeed._base.ragged import dtype_of
from textfeed.batching.columns import single_values
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share
from textfeed.batching.task import Values
from textfeed.dataset import Dataset
from textfeed.encoding import Feature, Number
from textfeed.errors import UsageError
from textfeed.reading import match_column
from textfeed.tasks import Classify
from textfeed.tfnlp import records
from textfeed.tfnlp.base_config import fixed
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe, without_filler
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls
from textfeed.tfnlp.inputs import inputs_of
from textfeed.tfnlp.tokenization import bert_text

_LABEL_TYPES = {"int": "int32", "float": "float32"}


@dataclass
class _LabelledDataConfig(DataConfig):
    global_batch_size: int = 32
    is_training: bool = True
    seq_length: int = 128
    label_type: Literal["int", "float"] = "int"
    include_example_id: bool = False
    label_field: str = "label_ids"

    def scalars(self) -> dict[str, str]:
        """The name and type of each feature that holds a single number."""
        ids = {"example_id": "int32"} if self.include_example_id else {}
        return {self.label_field: _LABEL_TYPES[self.label_type]} | ids


@dataclass
class SentencePredictionDataConfig(_LabelledDataConfig):
    """Classification or regression records. It also has the fields of `DataConfig`.

    Args:
        seq_length: The number of tokens in each record, padding included.
        label_type: `"int"` for classes, or `"float"` for scores.
        include_example_id: Whether batches have the `example_id` feature.
        label_field: The name of the label, in the data and in the batches.
        label_name: A pair of `label_field` and a second name, under which batches also have the label.
    """

    label_name: list[str] | None = None


@register_data_loader_cls(SentencePredictionDataConfig)
class SentencePredictionDataLoader(BuiltInLoader[SentencePredictionDataConfig]):
    def _recipe(self) -> Recipe:
        params = self._params
        features = records.inputs(params.seq_length)
        features |= {name: records.scalar(name, dtype) for name, dtype in params.scalars().items()}
        if names := params.label_name:
            if len(names) != 2 or names[0] != params.label_field:
                raise UsageError(
                    f"label_name is the pair of {params.label_field!r} and a second name, not {names}"
                )
            features[names[1]] = features[names[0]]
        return records.recipe_for(features)


@dataclass
class SentencePredictionTextDataConfig(_LabelledDataConfig):
    """Classification or regression straight from text. It also has the fields of `DataConfig`.

    Args:
        seq_length: The length that each text or pair is cut or padded to, with its special tokens.
        label_type: `"int"` for classes, or `"float"` for scores.
        include_example_id: Whether batches have the `example_id` feature.
        label_field: The name of the label, in the data and in the batches.
        text_fields: The field that holds the text, or the two fields of a pair.
        tokenization: `"WordPiece"` or `"SentencePiece"`.
        vocab_file: The path or URL of the WordPiece vocabulary or the SentencePiece model.
        lower_case: Whether to lower-case the text, as uncased models need.
        preprocessing_hub_module_url: Not supported. Set `vocab_file` and `lower_case` to match the module.
    """

    text_fields: list[str] | None = None
    label_field: str = "label"
    tokenization: Literal["WordPiece", "SentencePiece"] = "WordPiece"
    vocab_file: str = ""
    lower_case: bool = True
    preprocessing_hub_module_url: str = fixed("", "set vocab_file and lower_case to the module's")


@register_data_loader_cls(SentencePredictionTextDataConfig)
class SentencePredictionTextDataLoader(BuiltInLoader[SentencePredictionTextDataConfig]):
    def _recipe(self) -> Recipe:
        params = self._params
        if not 1 <= len(columns := list(params.text_fields or ())) <= 2:
            raise UsageError(f"text_fields takes one field or two, not {params.text_fields}")
        if not params.vocab_file:
            raise UsageError("vocab_file is not set")
        is_wordpiece = params.tokenization == "WordPiece"
        vocab, model = (params.vocab_file, None) if is_wordpiece else (None, params.vocab_file)
        text = bert_text(vocab, model, lower=params.lower_case)

        def prepare(dataset: Dataset) -> Dataset:
            features: dict[str, Feature] = {name: Number(dtype) for name, dtype in params.scalars().items()}
            # A named dataset's numeric features all go into the batch, with their own types.
            if params.tfds_name:
                dataset = Dataset(dataset.rows)
                schema = dataset[:1].to_arrow().schema
                for name in features:
                    match_column(name, schema.names)  # Raises if it is missing.
                for column in schema:
                    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                        features[column.name] = Number(dtype_of(column.type))
            return dataset.encode(features | dict.fromkeys(columns, text))

        task = _TextPrediction(*columns, label=None, seq_length=params.seq_length)
        return Recipe([*columns, *params.scalars()], prepare, task, [params.seq_length])


class _TextPrediction(Classify):
    """`Classify` with TF-NLP's keys. All columns but the texts pass through."""

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        segments = self._segments(share)
        values = inputs_of(segments, segments.ids())
        others = [name for name in schema.columns if name not in self.segment_columns]
        for name in others:
            schema.refuse_disagreement(name)
            values[name] = single_values(share, name, schema)
        return without_filler(values, share, keep_wide=others)

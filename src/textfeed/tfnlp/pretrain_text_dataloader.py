"""Makes BERT's pretraining batches from raw text, with new masks and pairs in each epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.files import place_of
from textfeed._base.kernels import I64
from textfeed._base.ragged import one_array
from textfeed.batching.fields import Field, Schema
from textfeed.batching.share import Share
from textfeed.batching.task import Values
from textfeed.dataset import Dataset
from textfeed.encoding.tokenizers.bert_files import is_uncased
from textfeed.encoding.vocab import read_text
from textfeed.encoding.word_cache.columns import strings_of
from textfeed.errors import UsageError
from textfeed.planning.joined import KEY, Cutter, notes_for
from textfeed.planning.stream import Examples, Stream
from textfeed.reading import Changed, match_column
from textfeed.reading.tables.buffers import table_of
from textfeed.tfnlp.config_definitions import DataConfig
from textfeed.tfnlp.data_loader import BuiltInLoader, Recipe, without_filler
from textfeed.tfnlp.data_loader_factory import register_data_loader_cls
from textfeed.tfnlp.pretraining_task import Pretraining
from textfeed.tfnlp.tokenization import bert_text


@dataclass
class BertPretrainTextDataConfig(DataConfig):
    """Pretraining straight from text, with no records to write first. It also has the fields of `DataConfig`.

    Args:
        seq_length: The length of each sequence, with its special tokens and padding.
        max_predictions_per_seq: The most tokens that are masked in one sequence.
        use_next_sentence_label: Make pairs of segments, with `next_sentence_labels`.
        text_field_names: The field that holds the text. Without `use_next_sentence_label` there may be two,
            which share a sequence.
        vocab_file_path: The path or URL of a WordPiece vocabulary. If that is uncased, the text is
            lower-cased.
        masking_rate: The share of tokens that are masked.
        use_whole_word_masking: Mask all the pieces of a word, or none.
        doc_batch_size: No effect. It sizes the original's pool of random sentences, and here they are drawn
            from thousands of sequences.
    """

    global_batch_size: int = 512
    is_training: bool = True
    seq_length: int = 512
    max_predictions_per_seq: int = 76
    use_next_sentence_label: bool = True
    text_field_names: list[str] = field(default_factory=lambda: ["text"])
    vocab_file_path: str = ""
    masking_rate: float = 0.15
    use_whole_word_masking: bool = False
    doc_batch_size: int = 8


@register_data_loader_cls(BertPretrainTextDataConfig)
class BertPretrainTextDataLoader(BuiltInLoader[BertPretrainTextDataConfig]):
    def _recipe(self) -> Recipe:
        params = self._params
        columns, pairs = list(params.text_field_names), params.use_next_sentence_label
        if not 1 <= len(columns) <= (1 if pairs else 2):
            raise UsageError(
                f"text_field_names takes one field, or two without use_next_sentence_label, not {columns}"
            )
        if not params.vocab_file_path:
            raise UsageError("vocab_file_path is not set")
        tokens = read_text(place_of(params.vocab_file_path)).split()
        text = bert_text(params.vocab_file_path, lower=is_uncased(tokens))
        has_lines = params.file_type == "text" and bool(params.input_path)

        def prepare(dataset: Dataset) -> Dataset:
            splits = pairs and not has_lines
            change = partial(_as_lines if splits else _only, columns)
            described = {"tfnlp": {"columns": columns, "lines": splits}}
            source = Changed(dataset.current_source(), change, described)
            return Dataset(source).encode(dict.fromkeys(columns, text))

        task = _TextPretraining(
            columns,
            seq_length=params.seq_length,
            mask_rate=params.masking_rate,
            max_predictions=params.max_predictions_per_seq,
            whole_words=params.use_whole_word_masking,
            rows="sentences" if pairs or has_lines else "documents",
            pairs="next_sentence" if pairs else None,
        )
        return Recipe(columns, prepare, task, [params.seq_length], cuts_rows=len(columns) == 1)


def _only(columns: list[str], table: pa.Table) -> pa.Table:
    return table.select([match_column(name, table.column_names) for name in columns]).rename_columns(columns)


def _as_lines(columns: list[str], table: pa.Table) -> pa.Table:
    """Split each document into a row for each non-blank line, followed by an empty row that ends it."""
    import pyarrow.compute as pc

    documents = strings_of(one_array(_only(columns, table).column(0))).as_strings()
    ended = pc.replace_substring_regex(pc.utf8_trim_whitespace(documents), r"\s*\n\s*|\z", "\n")
    lines = pc.split_pattern(ended, "\n").flatten()
    return table_of({columns[0]: lines}, len(lines))


class _TextPretraining(Pretraining):
    """Also takes two columns. They share a sequence, and the second gets the room that the first leaves."""

    def __init__(self, columns: list[str], **options: Any) -> None:
        super().__init__(columns[0], **options)
        self.columns = columns

    @property
    def segment_columns(self) -> list[str]:
        return self.columns if len(self.columns) > 1 else super().segment_columns

    def _cutter(self, stream: Stream) -> Cutter:
        if len(self.columns) == 1:
            return super()._cutter(stream)
        return Cutter(self._cut, len(self._template), self.seq_length, None)

    def _cut(self, examples: Examples, keys: I64) -> tuple[I64, I64]:
        owners, first = np.arange(len(examples)), np.minimum(examples.lengths[0], self._room)
        second = np.minimum(examples.lengths[-1], self._room - first)
        notes = notes_for(examples, owners, (0, first), (0, second))
        notes[:, KEY] = keys
        return owners, notes

    def values(self, share: Share, fields: list[Field], schema: Schema) -> Values:
        return without_filler(super().values(share, fields, schema), share)

"""Fields, datasets and iterators: torchtext's `data` module.

`ingest` reads and tokenizes a source into a `sheet`, which holds the examples as columns. An `iterator`
orders the rows by their `keys`, and `collate` pads them.

May import the modules of `torchtext` except `datasets`, and what those may import.
"""

from textfeed.torchtext.data import functional, metrics
from textfeed.torchtext.data.batch import Batch
from textfeed.torchtext.data.bptt import BPTTIterator
from textfeed.torchtext.data.dataset import Dataset, TabularDataset
from textfeed.torchtext.data.example import Example
from textfeed.torchtext.data.field import Field, LabelField, RawField
from textfeed.torchtext.data.functional import (
    custom_replace,
    filter_wikipedia_xml,
    generate_sp_model,
    load_sp_model,
    numericalize_tokens_from_iterator,
    sentencepiece_numericalizer,
    sentencepiece_tokenizer,
    simple_space_split,
    to_map_style_dataset,
)
from textfeed.torchtext.data.iterator import BucketIterator, Iterator, batch, pool
from textfeed.torchtext.data.metrics import bleu_score
from textfeed.torchtext.data.nested import NestedField
from textfeed.torchtext.data.pipeline import Pipeline
from textfeed.torchtext.data.utils import get_tokenizer, interleave_keys

__all__ = [
    "BPTTIterator",
    "Batch",
    "BucketIterator",
    "Dataset",
    "Example",
    "Field",
    "Iterator",
    "LabelField",
    "NestedField",
    "Pipeline",
    "RawField",
    "TabularDataset",
    "batch",
    "bleu_score",
    "custom_replace",
    "filter_wikipedia_xml",
    "functional",
    "generate_sp_model",
    "get_tokenizer",
    "interleave_keys",
    "load_sp_model",
    "metrics",
    "numericalize_tokens_from_iterator",
    "pool",
    "sentencepiece_numericalizer",
    "sentencepiece_tokenizer",
    "simple_space_split",
    "to_map_style_dataset",
]

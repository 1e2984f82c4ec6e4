"""Fields, datasets and iterators: torchtext's `data` module.

`ingest` reads and tokenizes a source into a `sheet`, which holds the examples as columns. An `iterator`
orders the rows by their `keys`, and `collate` pads them.

May import the modules of `torchtext` except `datasets`, and what those may import.
"""

from textfeed.torchtext.data.batch import Batch
from textfeed.torchtext.data.bptt import BPTTIterator
from textfeed.torchtext.data.dataset import Dataset, TabularDataset
from textfeed.torchtext.data.example import Example
from textfeed.torchtext.data.field import Field, LabelField, RawField
from textfeed.torchtext.data.iterator import BucketIterator, Iterator, batch, pool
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
    "get_tokenizer",
    "interleave_keys",
    "pool",
]

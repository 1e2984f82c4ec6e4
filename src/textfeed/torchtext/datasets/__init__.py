"""The built-in datasets, and the classes that read a user's own files of the same kinds.

May import `torchtext.data`, and what `torchtext` may import.
"""

from textfeed.torchtext.datasets.classification import IMDB, SST, TREC
from textfeed.torchtext.datasets.language_modeling import (
    LanguageModelingDataset,
    PennTreebank,
    WikiText2,
    WikiText103,
)
from textfeed.torchtext.datasets.nli import SNLI, MultiNLI
from textfeed.torchtext.datasets.sequence_tagging import UDPOS, SequenceTaggingDataset
from textfeed.torchtext.datasets.translation import IWSLT, WMT14, Multi30k, TranslationDataset

__all__ = [
    "IMDB",
    "IWSLT",
    "SNLI",
    "SST",
    "TREC",
    "UDPOS",
    "WMT14",
    "LanguageModelingDataset",
    "Multi30k",
    "MultiNLI",
    "PennTreebank",
    "SequenceTaggingDataset",
    "TranslationDataset",
    "WikiText2",
    "WikiText103",
]

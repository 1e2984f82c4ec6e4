"""The built-in datasets, and the classes that read a user's own files of the same kinds.

The classes are those of 0.6. `functions` has the datasets that take `split=`, which `corpora` describes and
`pipes` hands to PyTorch.

May import `torchtext.data`, and what `torchtext` may import.
"""

import sys

from textfeed.torchtext.datasets import functions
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
    "AG_NEWS",
    "DATASETS",
    "IMDB",
    "IWSLT",
    "IWSLT2016",
    "IWSLT2017",
    "MNLI",
    "MRPC",
    "QNLI",
    "QQP",
    "RTE",
    "SNLI",
    "SST",
    "SST2",
    "STSB",
    "TREC",
    "UDPOS",
    "WMT14",
    "WNLI",
    "CoLA",
    "LanguageModelingDataset",
    "Multi30k",
    "MultiNLI",
    "PennTreebank",
    "SQuAD1",
    "SQuAD2",
    "SequenceTaggingDataset",
    "TranslationDataset",
    "WikiText2",
    "WikiText103",
]

AG_NEWS = functions.function("AG_NEWS")
CoLA = functions.function("CoLA")
IWSLT2016 = functions.function("IWSLT2016")
IWSLT2017 = functions.function("IWSLT2017")
MNLI = functions.function("MNLI")
MRPC = functions.function("MRPC")
QNLI = functions.function("QNLI")
QQP = functions.function("QQP")
RTE = functions.function("RTE")
SQuAD1 = functions.function("SQuAD1")
SQuAD2 = functions.function("SQuAD2")
SST2 = functions.function("SST2")
STSB = functions.function("STSB")
WNLI = functions.function("WNLI")

globals().update({name: functions.absent(name) for name in functions.ABSENT})
DATASETS = {name: globals()[name] for name in sorted(functions.MODULES)}

for _name, _module in functions.MODULES.items():
    setattr(_module, _name, DATASETS[_name])
    globals()[_name.lower()] = sys.modules[_module.__name__] = _module

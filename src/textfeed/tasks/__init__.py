"""Batches for a kind of training, under the key names of `transformers`, so that `model(**batch)` works.

`Task` is the base class for a task of your own.

May import `dataset`, `batching` and the steps before it.
"""

from textfeed.batching.samples import Samples
from textfeed.batching.task import Task
from textfeed.tasks.bptt import BPTT
from textfeed.tasks.causal_lm import CausalLM
from textfeed.tasks.chat import Chat
from textfeed.tasks.classify import Classify
from textfeed.tasks.masked_lm import MaskedLM
from textfeed.tasks.pairs import Pairs
from textfeed.tasks.preference import Preference
from textfeed.tasks.prompts import Prompts
from textfeed.tasks.qa import QA
from textfeed.tasks.seq2seq import Seq2Seq
from textfeed.tasks.tag import Tag

__all__ = [
    "BPTT",
    "QA",
    "CausalLM",
    "Chat",
    "Classify",
    "MaskedLM",
    "Pairs",
    "Preference",
    "Prompts",
    "Samples",
    "Seq2Seq",
    "Tag",
    "Task",
]

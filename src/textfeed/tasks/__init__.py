"""Batches for a kind of training, under the key names of `transformers`, so that `model(**batch)` works."""

from textfeed.tasks.bptt import BPTT
from textfeed.tasks.causal_lm import CausalLM
from textfeed.tasks.chat import Chat
from textfeed.tasks.seq2seq import Seq2Seq

__all__ = ["BPTT", "CausalLM", "Chat", "Seq2Seq"]

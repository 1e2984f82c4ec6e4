"""`train_tokenizer`: textfeed counts the words, and sentencepiece learns a vocabulary from the counts.

`train` is the entry point. `counting` is the pass over the corpus, and `trainer` the call to sentencepiece.
`totals` and `sampling` bound the memory of each.
`bpe`, `wordpiece` and `unigram` are the three `Kind`s of tokenizer, which `kind` defines.
`subwords` learns the vocabulary of TFDS's `SubwordTextEncoder`, which no library but TFDS does.

May import `cleaning`, `dataset` and everything below it.
"""

from textfeed.tokenizer_training.train import train_tokenizer

__all__ = ["train_tokenizer"]

"""torchtext's `vocab` module: the classic `Vocab`, word vectors, and the functions of 0.12 and later."""

from textfeed.torchtext.classic import Vocab, _Stoi  # noqa: F401 - pickles name `_Stoi` here
from textfeed.torchtext.later import build_vocab_from_iterator, vocab
from textfeed.torchtext.vectors import CharNGram, FastText, GloVe, Vectors, pretrained_aliases

__all__ = [
    "CharNGram",
    "FastText",
    "GloVe",
    "Vectors",
    "Vocab",
    "build_vocab_from_iterator",
    "pretrained_aliases",
    "vocab",
]

"""torchtext's `vocab` module: the classic `Vocab`, word vectors, and the functions of 0.12 and later."""

import sys

from textfeed.torchtext import later, vectors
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

# From 0.10 on this module is a package, and programs also import from its parts.
sys.modules.update(
    {f"{__name__}.vocab": later, f"{__name__}.vocab_factory": later, f"{__name__}.vectors": vectors}
)

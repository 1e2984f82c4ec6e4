"""The second step: text, labels and numbers become arrays of ids and values.

`feature` has the interface, `features` and `chat` the implementations. `tokenizers` wraps the tokenizer
libraries, and `word_cache` makes them fast.

May import `_base`.
"""

from textfeed.encoding.feature import Feature
from textfeed.encoding.features.label import Label
from textfeed.encoding.features.number import Number
from textfeed.encoding.features.text import Text
from textfeed.encoding.vocab import Vocab

__all__ = ["Feature", "Label", "Number", "Text", "Vocab"]

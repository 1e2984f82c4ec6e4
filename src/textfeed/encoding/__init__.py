"""The second step: text, labels and numbers become arrays of ids and values.

`feature` has the interface and `features` the implementations. A `Text` leaves its tokenizer to one of the
`codecs`, or to `chat` for conversations. `tokenizers` wraps the tokenizer libraries, `word_cache` makes them
fast, `alignment` traces tokens back to their text, and `strings` has the kernels for all of these.

May import `_base`.
"""

from textfeed.encoding.feature import Feature
from textfeed.encoding.features.ids import Ids
from textfeed.encoding.features.label import Label
from textfeed.encoding.features.number import Number
from textfeed.encoding.features.text import Text
from textfeed.encoding.vocab import Vocab

__all__ = ["Feature", "Ids", "Label", "Number", "Text", "Vocab"]

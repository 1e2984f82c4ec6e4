"""Text to ids: the features that users ask for, and the word cache that makes them fast."""

from textfeed.encoding.feature import Feature
from textfeed.encoding.label import Label
from textfeed.encoding.number import Number
from textfeed.encoding.text import Text
from textfeed.encoding.vocab import Vocab

__all__ = ["Feature", "Label", "Number", "Text", "Vocab"]

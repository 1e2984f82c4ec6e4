"""The text encoders, with the ids and the files of TFDS's."""

from textfeed.tfds.text.encoder import TextEncoder
from textfeed.tfds.text.subwords import ByteTextEncoder, SubwordTextEncoder
from textfeed.tfds.text.tokens import Tokenizer, TokenTextEncoder

__all__ = ["ByteTextEncoder", "SubwordTextEncoder", "TextEncoder", "TokenTextEncoder", "Tokenizer"]

"""Where later versions of TFDS keep `features.text`."""

from textfeed.tfds import text

__all__ = ["text"]

"""A dataset that chains as those of `tf.data` do: `take`, `shuffle`, `map`, `batch` and the rest.

May import `dataset`, `batching` and the steps before it.
"""

from textfeed.tfds.chains.chain import AUTOTUNE, INFINITE, UNKNOWN, Chain
from textfeed.tfds.chains.steps import Stored
from textfeed.tfds.chains.view import View

__all__ = ["AUTOTUNE", "INFINITE", "UNKNOWN", "Chain", "Stored", "View"]

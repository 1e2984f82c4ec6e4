"""A dataset that chains as those of `tf.data` do: `take`, `shuffle`, `map`, `batch` and the rest."""

from textfeed.chaining.chain import AUTOTUNE, INFINITE, UNKNOWN, Chain
from textfeed.chaining.steps import Stored
from textfeed.chaining.view import View

__all__ = ["AUTOTUNE", "INFINITE", "UNKNOWN", "Chain", "Stored", "View"]

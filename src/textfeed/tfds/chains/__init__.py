"""`Chain`: the dataset that `textfeed.tfds` returns, with the lazy methods of `tf.data`.

`chain` has the methods, each of which adds one of the `steps`. A `view` shows stored rows as elements,
`stacking` makes batches of them, and `storing` turns what functions returned into stored rows again.

May import `dataset`, `batching`, the packages below them, and the `tf.data` adapter of `loading`.
"""

from textfeed.tfds.chains.chain import AUTOTUNE, INFINITE, UNKNOWN, Chain

__all__ = ["AUTOTUNE", "INFINITE", "UNKNOWN", "Chain"]

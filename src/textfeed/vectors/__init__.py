"""Pretrained word vectors: parsed once into the cache, and memory-mapped from then on.

May import `catalog` and the core below it.
"""

from textfeed.vectors.lookup import Coverage, Vectors

__all__ = ["Coverage", "Vectors"]

"""Pretrained word vectors: parsed once into the cache, and memory-mapped from then on."""

from textfeed.vectors.lookup import Coverage, Vectors

__all__ = ["Coverage", "Vectors"]

"""Prepared datasets on disk: their format, how they are built, and the cache that holds them."""

"""Builds: a job runs over a source's chunks, on threads or on Ray, and writes a prepared dataset.

May import the rest of `storage`, `reading`, `encoding` and `_base`.
"""

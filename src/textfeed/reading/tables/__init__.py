"""Helpers for Arrow tables: making them from Python values, finding columns, joining and slicing.

May import `reading.limits`, `reading.source` and `_base`.
"""

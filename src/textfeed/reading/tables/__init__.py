"""Helpers for Arrow tables: making them from Python values, finding columns, joining and slicing.

May import `reading.faults`, `reading.limits` and `_base`.
"""

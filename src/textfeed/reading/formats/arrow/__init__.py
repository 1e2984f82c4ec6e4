"""Parquet and Arrow IPC files.

May import `reading.files`, `reading.tables` and `_base`.
"""

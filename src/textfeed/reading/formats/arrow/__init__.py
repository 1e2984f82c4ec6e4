"""Parquet and Arrow IPC files.

May import `formats.table_reader`, `reading.files`, `reading.tables` and `_base`.
"""

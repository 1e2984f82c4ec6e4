"""JSON Lines and JSON documents.

May import `formats.text`, `reading.files`, `reading.tables` and `_base`.
"""

"""CSV and TSV.

May import `formats.text`, `reading.files`, `reading.tables` and `_base`.
"""

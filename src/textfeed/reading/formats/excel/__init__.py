"""Workbooks of Excel and LibreOffice, which calamine parses.

May import `formats.csv`, `formats.text`, `reading.files`, `reading.tables` and `_base`.
"""

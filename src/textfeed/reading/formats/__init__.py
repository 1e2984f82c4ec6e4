"""The file formats, each a module or a package.

May import `reading.files`, `reading.tables` and `_base`.
"""

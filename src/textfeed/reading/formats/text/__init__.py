"""What the text formats share: cutting a file into pieces of whole records, and parsing those.

May import `reading.files`, `reading.tables` and `_base`.
"""

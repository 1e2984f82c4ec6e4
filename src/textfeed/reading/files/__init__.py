"""Input files: paths and patterns, archives, compression and URLs. Nothing here knows a format.

May import `reading.options`, `reading.tables` and `_base`.
"""

"""Input files: paths and patterns, archives, compression and URLs. Nothing here knows a format.

May import `reading.limits`, `reading.options`, `reading.titles` and `_base`.
"""

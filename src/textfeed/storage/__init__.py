"""The third step: prepared datasets on disk.

`format` defines the files, `store` opens them, `build` writes them, and `cache` keeps them for reuse.

May import `reading`, `encoding` and `_base`.
"""

"""The files of a prepared dataset: its manifest, checksums and fingerprints.

May import `reading`, `encoding` and `_base`.
"""

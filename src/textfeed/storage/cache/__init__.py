"""The cache folder: its entries and downloads, the locks on them, and pruning.

May import `storage.format`, `storage.leftovers` and `_base`.
"""

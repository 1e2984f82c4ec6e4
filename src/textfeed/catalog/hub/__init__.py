"""Datasets on the Hugging Face Hub: a repository's card, its data files and their rows.

May import the rest of `catalog` except `registry`, `loading` and `builtin`, and what `catalog` may import.
"""

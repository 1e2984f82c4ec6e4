"""The word cache: a tokenizer sees each distinct word once, and its ids are copied to every occurrence.

May import `encoding.tokenizers`, `encoding.feature`, `encoding.strings` and `_base`.
"""

"""Which word or which characters of a text each token came from.

May import `encoding.word_cache`, `encoding.tokenizers` and `_base`.
"""

"""Which word or which characters of a text each token came from.

May import `encoding` except `features`, `codecs` and `chat`, and `_base`.
"""

"""The features that users pass to `Dataset.encode`: `Text`, `Label` and `Number`.

May import the rest of `encoding` except `chat`, and `_base`.
"""

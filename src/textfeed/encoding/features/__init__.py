"""The features that users pass to `Dataset.encode`: `Text`, `Ids`, `Label` and `Number`.

`kinds` lists them for manifests. May import the rest of `encoding`, and `_base`.
"""

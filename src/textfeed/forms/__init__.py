"""`Dataset.as_chat`: the usual forms of post-training data, turned into conversations.

`columns` finds which column plays which part, `rows` says what becomes of one row, `bulk` does the same for
whole columns where the form allows it, and `converting` applies them to a source's chunks.
"""

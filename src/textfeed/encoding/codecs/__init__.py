"""The part of a `Text` that depends on the kind of its tokenizer: one codec for each kind.

`codec` has the interface, `words` and `pretrained` the two kinds of tokenizer, and `ready_ids` the checks for
columns that were tokenized elsewhere.

May import `encoding` except `features` and `chat`, and `_base`.
"""

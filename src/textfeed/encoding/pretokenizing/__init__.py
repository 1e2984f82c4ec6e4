"""Everything that a BPE tokenizer does before its merges, as kernels: added tokens, NFC and its patterns.

Nothing here knows a model by name. A pattern is compiled to an automaton, and the tokenizer's own library is
asked which characters each part of the pattern matches. Text that these steps do not cover is marked, so that
the caller can give it to the library.

May import `strings`.
"""

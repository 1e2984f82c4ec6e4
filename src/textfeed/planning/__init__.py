"""The fourth step: which tokens go where in which batch, worked out from row lengths alone.

A plan is made of global batches and knows nothing of ranks, so it needs no communication between them. It
is made a window of batches at a time. A window is a pure function of the seed, the epoch and a cursor.

May import `_base`.
"""

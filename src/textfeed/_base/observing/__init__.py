"""Runs users' functions so that the cache never changes a result, by watching what they read and change.

May import `identity` and `workers`.
"""


class NeedsOrder(Exception):
    """The functions must be called on each row in turn. The message says what they do."""

"""Runs users' functions and watches what they read and change, so that caching never changes a result.

A function is *pure* if it has no *effect* (a write, a connection, printing) and changes no *state* (a value
that it can reach, or a global RNG). Only a pure function's results may be cached or computed out of order.

- `watch`: the entry point. It takes a function through one run, and decides on its order and caching.
- `first_calls`: the calls that every run makes, and the cache key that follows from them.
- `io_monitor` records reads and effects, and `reads` digests what was read.
- `snapshot` detects changes of state, `memos` does so for `lru_cache`s, and `undoing` reverts them.
- `guard` applies the monitor and a snapshot to calls that run out of order.

May import `identity` and `workers`.
"""


class NeedsOrder(Exception):
    """The functions must be called on each row in turn. The message says what they do."""

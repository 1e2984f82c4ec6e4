"""Digests of values, files and users' functions, from which cache keys are made.

A function's identity is everything in memory that can affect its results.

- `walk` collects that, starting from the function. `bytecode` finds the names that its code uses, `names`
  resolves them, `origins` tells the user's code from a library's, and `states` reads objects.
- `values` digests Python data, and `digests` digests bytes, JSON and files.
- `user_code` holds a function with its `version=` and `depends_on=`. `packing` pickles it for a worker.
- `idioms` recognises well-known small functions. `differences` says how two recipes differ.

May import `files`, `remote` and `threads`.
"""

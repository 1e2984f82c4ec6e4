"""Builds: a job runs over a source's chunks, on threads or on Ray, and writes a prepared dataset.

`prepare` is the entry point, and looks in the cache. `builder` drives a build, and `chunk_work` turns each
chunk into a shard. Two terms recur:

- A *receipt* is a small file that records a finished shard. An interrupted build resumes from its receipts.
- A *draft* is a chunk's output before the vocabulary is known. A second pass turns drafts into shards.

May import the rest of `storage`, `reading`, `encoding` and `_base`.
"""

"""Builds on a Ray cluster. Nothing here is imported unless a build asks for one.

`connection` joins or starts the cluster, and `executor` runs tasks on it. `nodes` and `hashing` are the two
kinds of task, `shipping` pickles a job for them, and `checks` makes sure that a node matches the driver.

May import `storage.build`'s `jobs`, `chunk_work` and `spreading`, and what those may import.
"""

"""Plumbing that knows nothing of datasets: kernels, ragged arrays, files, remote paths, threads and workers.

`identity` digests values and users' functions for cache keys. `observing` runs those functions, and sees
what they read and change.

May import `errors`.
"""

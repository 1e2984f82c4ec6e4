"""Plumbing that knows nothing of datasets: kernels, ragged arrays, files, remote paths, threads and workers.

`identity` digests values and users' functions, and `observing` runs those functions under watch.

May import `errors`.
"""

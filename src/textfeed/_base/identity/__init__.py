"""Digests of values, files and users' functions, from which cache keys are made.

May import `files` and `remote`.
"""

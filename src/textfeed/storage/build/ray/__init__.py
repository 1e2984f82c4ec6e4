"""Builds on a Ray cluster. Nothing here is imported unless a build asks for one.

May import `storage.build`'s jobs and chunk work, and what those may import.
"""

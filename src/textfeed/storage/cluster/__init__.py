"""Builds on a Ray cluster. Nothing here is imported unless a build asks for one."""

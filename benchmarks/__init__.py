"""Runs textfeed beside its peers. README.md says how."""

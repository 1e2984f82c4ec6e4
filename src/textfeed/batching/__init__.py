"""The fifth step: a rank's share of the plan becomes padded arrays, and then a framework's tensors.

May import `planning`, `storage`, `encoding` and `_base`.
"""

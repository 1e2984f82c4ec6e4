"""Each module describes its jobs and holds their sides.

A measured process imports only the module of its side, so libraries are imported inside the sides.
"""

"""Kernels over many short strings: cutting texts into pieces, numbering the distinct ones, and counting.

May import `_base`.
"""

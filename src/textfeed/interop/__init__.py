"""Classes that extend those of other libraries. Each module imports its library.

May import `loading` and the core below it.
"""

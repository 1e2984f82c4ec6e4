"""One module for each command.

May import the modules of `cli`, and every other package.
"""

"""Conversations: rendering chat templates, and finding the assistant's tokens.

May import the rest of `encoding`, and `_base`.
"""

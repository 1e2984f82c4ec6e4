"""Conversations: rendering chat templates, and finding the assistant's tokens.

May import `encoding` except `features`, and `_base`.
"""

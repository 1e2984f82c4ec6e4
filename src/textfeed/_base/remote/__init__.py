"""Files and folders behind URLs.

`Remote` is the path class, on top of fsspec. We do not use universal-pathlib: its paths show credentials,
append a child's name to the query, and fail after a fork.

May import `threads` and `errors`.
"""

from textfeed._base.remote.attempts import patiently
from textfeed._base.remote.path import Remote, details_of
from textfeed._base.remote.patterns import files_matching
from textfeed._base.remote.urls import is_url, split_query, without_secrets

__all__ = ["Remote", "details_of", "files_matching", "is_url", "patiently", "split_query", "without_secrets"]

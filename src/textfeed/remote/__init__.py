"""Files and folders behind URLs."""

from textfeed.remote.attempts import patiently, side_by_side
from textfeed.remote.path import Remote, details_of
from textfeed.remote.patterns import files_matching
from textfeed.remote.urls import is_url, split_query, without_secrets

__all__ = [
    "Remote",
    "details_of",
    "files_matching",
    "is_url",
    "patiently",
    "side_by_side",
    "split_query",
    "without_secrets",
]

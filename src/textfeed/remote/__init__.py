"""Files and folders behind URLs."""

from textfeed.remote.attempts import side_by_side
from textfeed.remote.path import Remote
from textfeed.remote.urls import is_url, without_secrets

__all__ = ["Remote", "is_url", "side_by_side", "without_secrets"]

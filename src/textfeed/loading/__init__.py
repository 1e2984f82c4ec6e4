"""`Loader` and `mix`. A loader joins datasets, a plan and a task, and keeps its position across restarts.

May import `dataset`, `batching` and the steps before it.
"""

from textfeed.loading.loader import Loader
from textfeed.loading.mix import Mix, mix

__all__ = ["Loader", "Mix", "mix"]

"""The loader: it joins datasets, a plan and a task, and keeps its place among ranks and restarts."""

from textfeed.loading.loader import Loader
from textfeed.loading.mix import Mix, mix

__all__ = ["Loader", "Mix", "mix"]

"""Prepared datasets in the formats of other trainers."""

from textfeed.exporting.run import Exported, export

__all__ = ["Exported", "export"]

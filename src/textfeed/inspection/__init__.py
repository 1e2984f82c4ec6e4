"""What is in a dataset, and what a loader would make of it.

`survey` gathers the figures into a `Report`; `terminal` and `page` show one; `notebook` shows a `Dataset`.

May import `catalog`, `cleaning`, `loading`, `tasks` and the core below them.
"""

from textfeed.inspection.report import Report
from textfeed.inspection.survey import inspect

__all__ = ["Report", "inspect"]

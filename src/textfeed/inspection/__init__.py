"""`inspect`: what is in a dataset, and what a loader would make of it.

`survey` opens and encodes the splits. `lengths`, `vocabulary`, `labels`, `repeats` and `batches` measure them
into the data classes of `figures`, from which `findings` picks what needs attention. `terminal` and `page`
render the figures, and `Report` offers both. `notebook` shows a `Dataset` in Jupyter.

May import `catalog`, `cleaning`, `loading`, `tasks` and the core below them.
"""

from textfeed.inspection.report import Report
from textfeed.inspection.survey import inspect

__all__ = ["Report", "inspect"]

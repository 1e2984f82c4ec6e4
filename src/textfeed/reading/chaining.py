"""One more change to a source that may be changed already, or may skip bad rows."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from textfeed.reading.changed import Change, Changed
from textfeed.reading.source import Source


def changed_further(source: Source, change: Change, described: Mapping[str, Any]) -> Changed:
    """A source that skips bad rows also skips those that `change` refuses.

    The cache key has the changes in their order, however many there are.
    """
    if not isinstance(source, Changed):
        return Changed(source, change, described)
    both = partial(_both, source.change, change)
    return type(source)(source.source, both, {**described, "after": dict(source.described)})


def _both(first: Change, second: Change, table: pa.Table) -> pa.Table:
    return second(first(table))

"""Finds the rows that a task cannot use before the first step, so that none ends a run in its middle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textfeed._base.kernels import I64
from textfeed.errors import UsageError
from textfeed.storage.rows import Rows

SCANNED_ROWS = 1 << 16


class Rule(NamedTuple):
    """Something that a task asks of every row. A row that breaks it is an error, unless the rule `drops`."""

    # For the rows at some positions, whether each breaks the rule.
    breaks: Callable[[Rows, I64], NDArray[np.bool_]]
    # What is wrong with the row at a position, and what to do about it.
    cause: Callable[[Rows, int], str]
    drops: bool = False


def scan(count: int) -> Iterator[I64]:
    """The positions below `count`, few enough at a time for memory to stay flat."""
    return (np.arange(start, min(start + SCANNED_ROWS, count)) for start in range(0, count, SCANNED_ROWS))


def dropped_rows(rows: Rows, rules: Sequence[Rule]) -> I64:
    """The positions of the rows that break a rule which drops, ascending."""
    dropping, parts = [rule for rule in rules if rule.drops], [np.empty(0, np.int64)]
    for positions in scan(len(rows) if dropping else 0):
        parts.append(positions[np.any([rule.breaks(rows, positions) for rule in dropping], axis=0)])
    if 0 < len(dropped := np.concatenate(parts)) == len(rows):
        cause = next(rule for rule in dropping if rule.breaks(rows, dropped[:1])[0]).cause(rows, 0)
        raise UsageError(f"{rows.name}: every row would be dropped. Row 0 is one: {cause}")
    return dropped


def enforce(rule: Rule, rows: Rows, positions: Iterable[I64]) -> None:
    """Raises for the first of these rows that breaks the rule, and says how many do."""
    first = count = 0
    for part in positions:
        if len(broken := part[rule.breaks(rows, part)]):
            first, count = first if count else int(broken[0]), count + len(broken)
    if count:
        others = f". This affects {count:,} of the {len(rows):,} rows" if count > 1 else ""
        raise UsageError(f"{rows.name}, row {first}: {rule.cause(rows, first)}{others}")

"""`Removal`: the rows that one step removed, and what each of them matched."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.json_values import python_values
from textfeed._base.kernels import I64
from textfeed._base.ragged import offsets_from
from textfeed.errors import UsageError
from textfeed.storage.rows import Rows
from textfeed.storage.view import View

_ROWS_AT_A_TIME = 1024


class Compared(NamedTuple):
    """Some columns of a dataset."""

    rows: Rows
    columns: list[str]

    def values(self, positions: I64) -> list[dict[str, Any]]:
        cells = map(python_values, self.rows.take(positions, self.columns).columns)
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=True)]


class Evidence(NamedTuple):
    """`pairs` yields the removed rows in parts, with their matches.

    A match is -1, or a row's number among the rows of all of `against`, followed by those of `data`.
    """

    data: Compared
    against: Mapping[str, Compared]
    pairs: Callable[[], Iterable[tuple[I64, I64]]]


class Removal:
    """What one step removed. `Dataset.report.removed` has one for each such step, in order.

    Iterate over it to get a dict for each removed row. Its `row` is the row's number in the step's input, and
    `values` has the columns that were compared. `match` and `match_values` are the same for the row that it
    matched. `against` names the dataset which that row is in, and is None for the step's own input.

    Attributes:
        step: `"dedup"`, `"near dedup"`, `"decontaminate"` or `"filter"`.
        count: How many rows the step removed.
        total: How many rows it was given.

    Example:
        ```python
        data = textfeed.read([{"text": "Hello"}, {"text": "Bye"}, {"text": "Hello"}]).dedup("text")
        (removal,) = data.report.removed
        for each in removal:
            print(each["row"], each["values"], "repeats row", each["match"])
        ```
    """

    def __init__(self, step: str, count: int, total: int, evidence: Evidence | None = None) -> None:
        self.step, self.count, self.total, self._evidence = step, count, total, evidence

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled dataset must not depend on the files of earlier steps."""
        return Removal, (self.step, self.count, self.total)

    def __repr__(self) -> str:
        return f"Removal({self.step}: {self.count:,} of {self.total:,} rows)"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        data, against, _ = self._known()
        names, datasets = [*against, None], [*against.values(), data]
        for part in self._parts():
            for start in range(0, len(part[0]), _ROWS_AT_A_TIME):
                rows, owners, matches = (each[start : start + _ROWS_AT_A_TIME] for each in part)
                theirs = {
                    owner: iter(datasets[owner].values(matches[owners == owner]))
                    for owner in set(owners.tolist()) - {-1}
                }
                for row, values, owner, match in zip(
                    rows.tolist(), data.values(rows), owners.tolist(), matches.tolist(), strict=True
                ):
                    yield {
                        "row": row,
                        "values": values,
                        "against": names[owner],
                        "match": None if owner < 0 else match,
                        "match_values": None if owner < 0 else next(theirs[owner]),
                    }

    def to_arrow(self) -> pa.Table:
        """The columns `row`, `against` and `match` of all removed rows, without reading their values.

        Example:
            ```python
            data = textfeed.read([{"text": "Hello"}, {"text": "Hello"}]).dedup("text")
            print(data.report.removed[0].to_arrow().to_pylist())
            ```
        """
        names = pa.array([*self._known().against, None], pa.string())
        parts = [(np.empty(0, np.int64),) * 3, *self._parts()]
        rows, owners, matches = map(np.concatenate, zip(*parts, strict=True))
        against = names.take(owners % len(names))
        return pa.table({"row": rows, "against": against, "match": pa.array(matches, mask=owners < 0)})

    def _parts(self) -> Iterator[tuple[I64, I64, I64]]:
        """Removed rows, the index of the dataset that has each one's match, and the match's row there."""
        _, against, pairs = self._known()
        starts = offsets_from(np.array([len(each.rows) for each in against.values()], np.int64))
        for rows, matches in pairs():
            owners = np.searchsorted(starts, matches, "right") - 1
            yield rows, owners, matches - starts[owners]

    def _known(self) -> Evidence:
        if self._evidence is None:
            raise UsageError("a pickled report has only the counts; run the step again to list its rows")
        return self._evidence


def removed_by_filter(result: View) -> Removal:
    given = result.parent

    def pairs() -> Iterator[tuple[I64, I64]]:
        is_removed = np.ones(len(given), bool)
        is_removed[result.in_parent(np.arange(len(result)))] = False
        yield (rows := np.flatnonzero(is_removed)), np.full(len(rows), -1)

    evidence = Evidence(Compared(given, given.store.manifest.columns), {}, pairs)
    return Removal("filter", len(given) - len(result), len(given), evidence)

"""Examples stored as columns. An `Example` is made only on request, and edits to it update the columns."""

from __future__ import annotations

import itertools
import operator
from collections import UserList
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from textfeed._base.kernels import I64
from textfeed.errors import UsageError
from textfeed.torchtext.columns import Column
from textfeed.torchtext.data.example import Example

_MADE_AT_A_TIME = 1024


class Sheet:
    """The columns behind a dataset and its splits. An `Example` that has been made overrides its row."""

    def __init__(self, count: int, columns: dict[str, Column], made: dict[int, Any] | None = None) -> None:
        self.count = count
        self._columns = columns
        self._made = made or {}
        # A snapshot of the made examples' attributes, for detecting edits.
        self._seen = [_copied(_attributes(example)) for example in self._made.values()]
        self._stale = set(columns) if made else set()

    @classmethod
    def of(cls, examples: Iterable[Any]) -> Sheet:
        made = dict(enumerate(examples))
        return cls(len(made), {}, made)

    @cached_property
    def all_rows(self) -> I64:
        return np.arange(self.count)

    def holds(self, examples: list[Any]) -> bool:
        return len(examples) == len(self._made) and all(map(operator.is_, examples, self._made.values()))

    def attribute_names(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self._seen, self._columns)))

    def is_stored(self, name: str) -> bool:
        """False for an attribute that examples compute, such as a property, which may change on each read."""
        return name in self._columns or all(name in seen for seen in self._seen)

    @property
    def is_plain(self) -> bool:
        """Whether no example is of a user's class, whose state could hide from `notice_edits`."""
        return set(map(type, self._made.values())) <= {Example}

    def examples(self, rows: I64) -> list[Any]:
        wanted = rows.tolist()
        if missing := [row for row in dict.fromkeys(wanted) if row not in self._made]:
            new = [Example() for _ in missing]
            for name, column in self._columns.items():
                for example, value in zip(new, column.values(np.array(missing)), strict=True):
                    setattr(example, name, value)
            self._made.update(zip(missing, new, strict=True))
            self._seen += [_copied(vars(example)) for example in new]
        return [self._made[row] for row in wanted]

    def notice_edits(self) -> None:
        """Mark as stale the columns whose values in the made examples have changed."""
        now = list(map(_attributes, self._made.values()))
        if _is_same(now, self._seen) and _is_same(_values(now), _values(self._seen)):
            return
        for name in self._columns:
            if not _is_same([each.get(name) for each in now], [each.get(name) for each in self._seen]):
                self._stale.add(name)
        self._seen = list(map(_copied, now))

    def column(self, name: str) -> Column:
        if name in self._columns and name not in self._stale:
            return self._columns[name]
        is_partly_made = len(self._made) < self.count
        if is_partly_made and name not in self._columns:
            raise UsageError(f"the examples have no attribute {name!r}; they have {list(self._columns)}")
        values = self._columns[name].values() if is_partly_made else [None] * self.count
        for row, example in self._made.items():
            values[row] = getattr(example, name)
        column = Column.of(values)
        if self.is_stored(name):
            self._columns[name] = column
            self._stale.discard(name)
        return column

    def part(self, rows: I64) -> tuple[int, dict[str, Column], dict[int, Any]]:
        """The arguments for a sheet of only these rows, for pickling."""
        made = {place: self._made[row] for place, row in enumerate(rows.tolist()) if row in self._made}
        stored = self._columns if len(made) < len(rows) else {}
        return len(rows), {name: column.take(rows).compacted() for name, column in stored.items()}, made


def _attributes(example: Any) -> dict[str, Any]:
    return getattr(example, "__dict__", {})


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value[:] if type(value) is list else value for name, value in attributes.items()}


def _values(attributes: list[dict[str, Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(map(dict.values, attributes)))


def _is_same(now: list[Any], before: list[Any]) -> bool:
    try:
        return now == before and list(map(type, now)) == list(map(type, before))  # 1 equals 1.0 and True.
    except (ValueError, RuntimeError):  # Comparing arrays or tensors gives no single truth value.
        return False


class Examples(UserList[Any]):
    """A list of examples that stays a lazy selection of a sheet's rows until the real list is needed."""

    def __init__(self, initlist: Iterable[Any] | None = None) -> None:
        self.data = list(initlist or ())
        self._selection: tuple[Sheet, I64] | None = None

    @classmethod
    def of(cls, sheet: Sheet, rows: I64 | None = None) -> Examples:
        examples = cls.__new__(cls)
        examples._selection = sheet, sheet.all_rows if rows is None else rows
        return examples

    @property
    def selection(self) -> tuple[Sheet, I64] | None:
        return None if "data" in vars(self) else self._selection

    @cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        return list(self)

    def __len__(self) -> int:
        return len(self.data if self.selection is None else self.selection[1])

    def __getitem__(self, index: Any) -> Any:
        if self.selection is None:
            return self.data[index]
        sheet, rows = self.selection
        if isinstance(index, slice):
            return sheet.examples(rows[index])
        return sheet.examples(rows[[operator.index(index)]])[0]

    def __iter__(self) -> Iterator[Any]:
        place = 0
        while self.selection is not None and place < len(self):
            for example in self[place : place + _MADE_AT_A_TIME]:
                if self.selection is None:  # The loop has changed the list.
                    break
                yield example
                place += 1
        while place < len(self):
            yield self.data[place]
            place += 1

    def __copy__(self) -> Examples:
        return Examples(self.data) if self.selection is None else Examples.of(*self.selection)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.selection is None:
            return list, (self.data,)
        sheet, rows = self.selection
        return _restored, sheet.part(rows)


def _restored(count: int, columns: dict[str, Column], made: dict[int, Any]) -> Examples:
    return Examples.of(Sheet(count, columns, made))


def selection_of(examples: Iterable[Any]) -> tuple[Sheet, I64]:
    if isinstance(examples, Examples) and examples.selection is not None:
        return examples.selection
    sheet = Sheet.of(examples)
    return sheet, sheet.all_rows


class Attribute:
    """What `dataset.text` gives: an iterator over one attribute, which `build_vocab` can take whole."""

    def __init__(self, dataset: Any, name: str) -> None:
        self._dataset, self._name = dataset, name
        self._values: Iterator[Any] | None = None

    def __iter__(self) -> Attribute:
        return self

    def __next__(self) -> Any:
        if self._values is None:
            column = self.column()
            # A list must be the example's own, since the caller may edit it.
            own = map(operator.attrgetter(self._name), self._dataset.examples) if column.is_list else None
            self._values = own or iter(column.values())
        return next(self._values)

    def column(self) -> Column:
        """The values that iteration has not consumed yet."""
        if self._values is not None:
            return Column.of(self._values)
        sheet, rows = self._dataset.current_rows()
        column: Column = sheet.column(self._name)
        return column if rows is sheet.all_rows or np.array_equal(rows, sheet.all_rows) else column.take(rows)

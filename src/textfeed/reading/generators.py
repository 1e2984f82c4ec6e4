"""A user's generator function as a source.

The function runs under a `Watch`, like those of `map`. Its first rows are made in every run and are part of
the cache key. The rest are made only on a miss, once and in order, on the calling thread.
"""

import inspect
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from textfeed._base.identity.annotations import signature_of
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.identity.user_code import UserCode
from textfeed._base.observing.io_monitor import io_hooks
from textfeed._base.observing.watch import Watch
from textfeed.errors import DataError, RowError, UsageError, count_of, show
from textfeed.reading.memory import compact_copy, table_from_arrow
from textfeed.reading.source import Chunk
from textfeed.reading.tables.joining import concat_tables
from textfeed.reading.tables.slices import chunks_of, cut_table, serialise
from textfeed.reading.tables.values import table_from_rows

_FIRST_ROWS = 8
# Rows are held as Python objects until they are converted: this many, or fewer if they are large.
_BATCH_ROWS, _BATCH_BYTES = 1024, 1 << 20
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


class WatchedItems:
    """The items of a user's function, which `start` calls. Making this object takes the first few.

    Each item is a copy, because a generator may go on to change what it has yielded.
    """

    def __init__(self, code: UserCode, start: Callable[[], Iterable[Any]]) -> None:
        self._start = start
        self._items: Iterator[Any] = iter(())
        self._first: list[Any] = []
        self._rows_taken = 0
        with io_hooks():
            self.watch = Watch({"rows": code}, self._begin, lambda: [(code, None)], is_whole=True)

    def _begin(self, *_: object) -> list[Any]:
        self._items = iter(self._start())
        self._first = self._take(_FIRST_ROWS)
        # The key is made from the items' reprs, and that of a table leaves rows out.
        return [digest_bytes(serialise(item)) if type(item) is pa.Table else item for item in self._first]

    def take(self, count: int) -> list[Any]:
        """The next items, or none at the end. A table ends the list. Call this within `io_hooks`."""
        first, self._first = self._first, []
        return first or self.watch.run(lambda: self._take(count))

    def _take(self, count: int) -> list[Any]:
        taken: list[Any] = []
        try:
            for item in itertools.islice(self._items, count):
                if type(item) is dict and _IMMUTABLE.issuperset(map(type, item.values())):
                    taken.append(item.copy())
                elif _is_table(item):
                    table = compact_copy(table_from_arrow(item, None))
                    self._rows_taken += len(taken) + len(table)
                    return [*taken, table]
                else:
                    taken.append(_copy(item))
        except Exception as error:
            error.add_note(f"The generator had yielded {count_of(self._rows_taken + len(taken), 'row')}.")
            raise
        self._rows_taken += len(taken)
        return taken

    def close(self) -> None:
        """Runs the `finally` blocks of a generator that was not needed to its end."""
        if isinstance(self._items, Generator):
            self._items.close()


class GeneratorSource:
    """It can be read once, by a build whose job has `items.watch`."""

    size = 0  # Not known in advance.

    def __init__(self, code: UserCode) -> None:
        _check_takes_no_arguments(code)
        self.name = f"{code.name}()"
        self.items = WatchedItems(code, lambda: self._iterable(code.function()))

    def _iterable(self, result: Any) -> Iterable[Any]:
        if _is_table(result):
            return [result]
        if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
            if inspect.iscoroutine(result):
                result.close()  # Else Python warns that it was never awaited.
            raise UsageError(f"{self.name} must yield rows or return a list of them, not {show(result)}")
        return result

    def recipe(self) -> dict[str, Any]:
        # A loader's state names the `inputs`. They leave out the code, whose digest changes with Python.
        of_function = self.items.watch.recipe["rows"]
        inputs = of_function["results"]
        return {"content": digest_json(of_function), "inputs": inputs, "generator": of_function}

    def chunks(self, chunk_bytes: int) -> Iterator[Chunk]:
        place = f"{self.name}, row"
        slices = (
            each for row, table in self._tables() for each in cut_table(table, place, row, None, chunk_bytes)
        )
        return chunks_of(slices, chunk_bytes, self.size)

    def _tables(self) -> Iterator[tuple[int, pa.Table]]:
        """Each with the number of its first row."""
        row, count = 0, _FIRST_ROWS
        earlier = pa.table({})  # No rows, but the columns and types so far.
        while items := self.items.take(count):
            has_table = type(items[-1]) is pa.Table
            for part in filter(len, [items[:-1], items[-1:]] if has_table else [items]):
                try:
                    table = part[0] if type(part[0]) is pa.Table else _table_of(part)
                    if table.schema != earlier.schema:
                        earlier = _joined_columns(earlier, table)
                except RowError as error:
                    raise DataError(f"{self.name}, row {row + error.row}: {error.cause}") from None
                yield row, table
                row += len(table)
            count = max(1, min(2 * count, _BATCH_ROWS, _BATCH_BYTES * len(table) // (table.nbytes + 1)))


def _check_takes_no_arguments(code: UserCode) -> None:
    try:
        signature_of(code.function, follow_wrapped=False).bind()  # A decorator may supply them.
    except TypeError as error:
        raise UsageError(
            f"read calls {code.name} without arguments, but it is {error}; use functools.partial to pass them"
        ) from None
    except ValueError:
        pass  # Some compiled functions have no signature.


def _is_table(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def _table_of(items: list[Any]) -> pa.Table:
    return table_from_rows([{"text": item} if isinstance(item, str) else item for item in items])


def _joined_columns(earlier: pa.Table, table: pa.Table) -> pa.Table:
    """A table without rows that has the columns of both, or a `RowError` where their types clash."""
    for name in (name for name in table.column_names if name in earlier.column_names):
        try:
            concat_tables([earlier.select([name]), table.select([name]).slice(0, 0)])
        except DataError:
            values = table[name].to_pylist()
            row = next((row for row, value in enumerate(values) if value not in (None, [])), 0)
            cause = f"holds {table[name].type} here, but {earlier[name].type} in earlier rows"
            raise RowError(row, f"the column {show(name)} {cause}") from None
    return compact_copy(concat_tables([earlier, table.slice(0, 0)]))


def _copy(value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, list | tuple):
        items = list(value if _IMMUTABLE.issuperset(map(type, value)) else map(_copy, value))
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value

"""The rows that an export writes, a part at a time: those of a dataset, or one epoch of a mix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from textfeed._base.kernels import I64
from textfeed._base.ragged import Ragged, to_arrow
from textfeed.batching.fields import Field
from textfeed.errors import UsageError
from textfeed.planning.order import Order
from textfeed.planning.stream import Stream, by_source
from textfeed.reading import concat_tables
from textfeed.storage.rows import Rows

if TYPE_CHECKING:
    from textfeed.loading.mix import Mix


class Part(NamedTuple):
    """Some rows of each source. `order` interleaves them, unless there is only one source."""

    picks: list[tuple[Rows, I64]]
    order: I64 | None
    size: int

    def ids(self, field: Field) -> Ragged:
        found = [field.locate(rows, positions).lists() for rows, positions in self.picks]
        return found[0] if self.order is None else Ragged.concat(found).take(self.order)

    def table(self, names: list[str]) -> pa.Table:
        table = concat_tables(rows.take(positions, present(rows, names)) for rows, positions in self.picks)
        return table if self.order is None else table.take(to_arrow(self.order))


class Written(NamedTuple):
    """`parts` gives the rows in parts of about so many bytes."""

    rows: int
    size: int
    parts: Callable[[int], Iterator[Part]]


def present(rows: Rows, names: list[str]) -> list[str]:
    """A source of a mix may lack some columns."""
    columns = set(rows.store.manifest.columns)
    return [name for name in names if name in columns]


def of_dataset(rows: Rows) -> Written:
    def parts(chunk_bytes: int) -> Iterator[Part]:
        for chunk in rows.chunks(chunk_bytes):
            yield Part([(rows, np.arange(chunk.start, chunk.stop))], None, chunk.size)

    return Written(len(rows), rows.size, parts)


def of_mix(mix: Mix, fields: list[Field]) -> Written:
    """In the order of a loader that does not shuffle. `fields` are the columns whose tokens are counted."""
    if (by_tokens := mix.proportions.unit == "tokens") and not fields:
        raise UsageError('a mix with unit="tokens" needs a column that is encoded with Text')
    sources = [dataset.rows for dataset in mix.datasets]
    measures = (partial(_lengths, rows, fields if by_tokens else []) for rows in sources)
    stream = Stream(
        [Order(len(rows), 0, each, False, 0) for rows, each in zip(sources, measures, strict=True)],
        mix.proportions,
    )
    count = stream.remaining(0, stream.start)
    row_bytes = np.array([rows.size // len(rows) + 1 for rows in sources])
    # Only for the progress bar and the size of a part, so an estimate will do.
    mean = int(
        np.average(row_bytes, weights=mix.proportions.weights / (row_bytes if by_tokens else np.ones(1)))
    )

    def parts(chunk_bytes: int) -> Iterator[Part]:
        cursor, step = stream.start, max(chunk_bytes // mean, 1)
        for start in range(0, count, step):
            examples = stream.read(0, cursor, min(step, count - start))
            cursor, groups = stream.after(cursor, examples), by_source(examples.sources)
            picks = [(sources[source], examples.rows[places]) for source, places in groups]
            order = np.argsort(np.concatenate([places for _, places in groups])) if groups[1:] else None
            yield Part(picks, order, mean * len(examples))

    return Written(count, mean * count, parts)


def _lengths(rows: Rows, fields: list[Field], positions: I64) -> I64:
    lengths = [field.locate(rows, positions, values=False).lengths + len(field.stripped) for field in fields]
    return np.array(lengths, np.int64).reshape(len(fields), len(positions))

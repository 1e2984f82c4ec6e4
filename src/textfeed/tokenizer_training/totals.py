"""Adds up the counts of equal strings, on disk if there are too many for memory."""

from __future__ import annotations

import contextlib
import itertools
import shutil
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from textfeed._base.ragged import Ragged, offsets_from, one_array, to_arrow, to_numpy
from textfeed._base.temporary import temporary_folder
from textfeed.cleaning.row_digests import row_digests
from textfeed.encoding.strings.bulk import Tally
from textfeed.tokenizer_training.kind import Counts

_MOST_STRINGS, _MOST_BYTES = 500_000, 16 << 20
_PARTITIONS = 256
_SCHEMA = pa.schema({"string": pa.large_string(), "count": pa.int64()})


def batch_of(counts: Counts) -> pa.RecordBatch:
    return pa.record_batch([counts.strings.as_strings(), to_arrow(counts.counts)], _SCHEMA)


def counts_in(table: pa.Table) -> Counts:
    strings, counts = map(one_array, table.columns)
    return Counts(Ragged.of_strings(strings), to_numpy(counts))


def totals(parts: Iterable[Counts]) -> Iterator[Counts]:
    """Each string of `parts` once, with the sum of its counts. They come in groups, in no fixed order."""
    groups = _grouped(parts)
    first, *second = itertools.islice(groups, 2)
    if not second:
        yield first
        return
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder := temporary_folder(), ignore_errors=True)
        with pa.ipc.new_file(path := str(folder / "counts.arrow"), _SCHEMA) as writer:
            for group in itertools.chain([first], second, groups):
                _write_partitions(group, writer)
        reader = pa.ipc.open_file(stack.enter_context(pa.OSFile(path)))
        numbers = (range(each, reader.num_record_batches, _PARTITIONS) for each in range(_PARTITIONS))
        yield from _grouped(counts_in(pa.Table.from_batches(map(reader.get_batch, each))) for each in numbers)


def _grouped(parts: Iterable[Counts]) -> Iterator[Counts]:
    """The totals of as many parts at a time as fit in memory."""
    tally = Tally()
    for part in parts:
        if len(tally.table) > _MOST_STRINGS or len(tally.table.strings.values) > _MOST_BYTES:
            yield Counts.of(tally)
            tally = Tally()
        tally.add_counts(*part)
    yield Counts.of(tally)


def _write_partitions(group: Counts, writer: pa.ipc.RecordBatchFileWriter) -> None:
    """One record batch for each partition. Equal strings get the same one."""
    partitions = (row_digests([group.strings.as_strings()])[:, 0] % _PARTITIONS).astype(np.uint8)
    order = np.argsort(partitions, kind="stable")
    batch = batch_of(group.take(order))
    for start, stop in itertools.pairwise(offsets_from(np.bincount(partitions, minlength=_PARTITIONS))):
        writer.write_batch(batch[start:stop])

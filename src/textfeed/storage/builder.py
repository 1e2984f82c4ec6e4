"""Runs a job over a source's chunks into a folder. A build that was killed goes on from its receipts."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from textfeed.errors import DamagedError, DataError, RowError
from textfeed.ragged import dtype_of, is_list, one_array, split_lists
from textfeed.reading import Chunk, Source
from textfeed.storage.blocks import CheckedFile, FileRecord, PendingFile
from textfeed.storage.fingerprints import fingerprint, join_fingerprints
from textfeed.storage.jobs import Job, Step
from textfeed.storage.manifest import FILE_NAME, Manifest, NumberColumn, write_features
from textfeed.storage.options import Build
from textfeed.storage.progress import Progress

_Item = TypeVar("_Item")
_RECEIPTS = "receipts.jsonl"


@dataclass(frozen=True)
class _Outcome:
    """One chunk's file: `pending` if it is new, else one that an earlier attempt left."""

    record: FileRecord
    pending: PendingFile | None
    columns: list[str]
    numbers: dict[str, NumberColumn]
    input_size: int = 0


class Builder:
    """Only one at a time may work in a folder."""

    def __init__(self, source: Source, job: Job, folder: Path, options: Build) -> None:
        self._source = source
        self._job = job
        self._folder = folder
        self._options = options
        self._chunk_bytes = options.chunk_bytes_for(source.size)
        self._receipts = dict(self._read_receipts()) if job.can_resume else {}

    def write_shards(self) -> list[_Outcome]:
        job, options = self._job, self._options
        # The job ends before the threads are waited for, which is how an interrupt reaches slow work.
        with (
            Progress(self._source.name, self._source.size, options.progress) as progress,
            ThreadPoolExecutor(options.threads, "textfeed") as self._threads,
            job.running(options.processes) as step,
        ):
            outcomes = []
            chunks = enumerate(self._source.chunks(self._chunk_bytes))
            for outcome in self._each(lambda numbered: self._first_step(step, *numbered), chunks):
                outcomes.append(self._commit(outcome, durable=not job.learns))
                progress.advance(outcome.input_size)
            if job.learns:
                try:
                    job.learn()
                except DataError as error:
                    raise DataError(f"{self._source.name}, {error}") from None
                finished = self._each(lambda numbered: self._second_step(*numbered), enumerate(outcomes))
                outcomes = [self._commit(outcome, durable=True) for outcome in finished]
        return outcomes

    def write_manifest(self, outcomes: list[_Outcome], recipe: dict[str, Any]) -> None:
        outcomes = [outcome for outcome in outcomes if outcome.record.rows] or outcomes[:1]
        columns = list(dict.fromkeys(name for outcome in outcomes for name in outcome.columns))
        numbers = {
            name: _joined([(outcome.numbers[name], outcome.record.rows) for outcome in outcomes])
            for name in outcomes[0].numbers
        }
        features = write_features(self._job.features, self._folder)
        inputs = recipe["source"].get("inputs", recipe["source"]["content"])
        manifest = Manifest(
            columns, numbers, [outcome.record for outcome in outcomes], features, inputs, recipe
        )
        manifest.write(self._folder)
        kept = {FILE_NAME, *(record.name for record in manifest.files)}
        for path in self._folder.iterdir():
            if path.name not in kept:
                path.unlink()

    def _each(self, work: Callable[[_Item], _Outcome], items: Iterable[_Item]) -> Iterator[_Outcome]:
        """In order, with few items in flight. A single item needs no thread."""
        items = iter(items)
        first = list(itertools.islice(items, 2))
        if len(first) == 1 or self._job.in_order:
            yield from map(work, itertools.chain(first, items))
            return
        running: deque[Future[_Outcome]] = deque()
        try:
            for item in itertools.chain(first, items):
                running.append(self._threads.submit(work, item))
                if len(running) > 2 * self._options.threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def _first_step(self, step: Step, index: int, chunk: Chunk) -> _Outcome:
        def compute() -> pa.Table:
            table = chunk.load()
            if index == 0:
                self._job.check_first(table)
            try:
                return step(table)
            except RowError as error:
                raise DataError(f"{chunk.locate(error.row)}, {error.cause}") from None

        outcome, table = self._produce("draft" if self._job.learns else "shard", index, compute)
        self._job.tally(table)
        return dataclasses.replace(outcome, input_size=chunk.size)

    def _second_step(self, index: int, draft: _Outcome) -> _Outcome:
        def compute() -> pa.Table:
            file = CheckedFile(self._folder, draft.record)
            file.verify()  # This process wrote it or has validated it, so the checksums are enough.
            return self._job.finish(pa.Table.from_batches([file.unverified_batch]))

        return self._produce("shard", index, compute)[0]

    def _produce(self, stage: str, index: int, compute: Callable[[], pa.Table]) -> tuple[_Outcome, pa.Table]:
        name = f"{stage}-{index:05}.arrow"
        table = pending = None
        if record := self._receipts.get(name):
            with contextlib.suppress(DamagedError):
                table = CheckedFile(self._folder, record).read_table()
        if record is None or table is None:
            table = compute()
            pending = PendingFile.write(self._folder / name, table)
            record = pending.record
        encoded = self._job.features if stage == "shard" else ()
        numbers = {name: _describe(table[name]) for name in table.column_names if name in encoded}
        return _Outcome(record, pending, table.column_names, numbers), table

    def _commit(self, outcome: _Outcome, *, durable: bool) -> _Outcome:
        if outcome.pending:
            record = outcome.pending.publish(durable=durable)
            # A receipt needs no sync: if it is lost the chunk is redone, and its checksums are checked.
            with (self._folder / _RECEIPTS).open("a") as receipts:
                receipts.write("\n" + json.dumps([self._chunk_bytes, dataclasses.asdict(record)]))
        return outcome

    def _read_receipts(self) -> Iterator[tuple[str, FileRecord]]:
        path = self._folder / _RECEIPTS
        for line in path.read_bytes().split(b"\n") if path.exists() else ():
            with contextlib.suppress(ValueError, TypeError, KeyError):
                chunk_bytes, record = json.loads(line)
                if chunk_bytes == self._chunk_bytes:
                    yield record["name"], FileRecord(**record)


def _describe(column: pa.ChunkedArray) -> NumberColumn:
    rows = one_array(column)
    values = split_lists(rows)[1] if is_list(rows.type) else rows
    return NumberColumn(dtype_of(values.type).name, is_list(rows.type), len(values), fingerprint(rows))


def _joined(parts: list[tuple[NumberColumn, int]]) -> NumberColumn:
    whole = join_fingerprints((column.fingerprint, rows) for column, rows in parts)
    return dataclasses.replace(
        parts[0][0], values=sum(column.values for column, _ in parts), fingerprint=whole
    )

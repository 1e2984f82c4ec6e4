"""The work on one chunk. It does not know whether a thread or a cluster's node runs it."""

from __future__ import annotations

import contextlib
import json
from typing import Any, NamedTuple

import pyarrow as pa

from textfeed._base.files import Place, naming
from textfeed._base.identity.digests import digest_bytes
from textfeed._base.observing.reads import Reads
from textfeed.errors import DamagedError, DataError, RowError
from textfeed.reading import Chunk
from textfeed.reading.skipping import Skipped, SkippingChunk
from textfeed.storage.build.jobs import Clues, Encode, Job, Step
from textfeed.storage.format.checksums import CheckedFile, FileRecord, PendingFile
from textfeed.storage.format.edges import Edges, edges_of
from textfeed.storage.format.manifest import RECEIPT, NumberColumn, is_sound

# Raise this when a reader ends its chunks elsewhere, or a resumed build would lose or repeat rows.
_BORDERS_VERSION = 1


class Notes(NamedTuple):
    """What was learned from a chunk and is not in its shard. The receipt stores it for a resumed build."""

    skipped: Skipped | None
    clues: Clues
    evidence: Reads | None = None  # For a job with a user's function: see `Watch.evidence`.


_Computed = tuple[pa.Table, Notes]


class ChunkTask(NamedTuple):
    """Make the file `name` from a chunk of the source, or from that chunk's draft."""

    name: str
    input: Chunk | FileRecord
    is_first: bool
    has_receipt: bool


class Outcome(NamedTuple):
    """One chunk's result. `pending` is its temporary file, until `commit` renames it and writes a receipt."""

    record: FileRecord
    pending: PendingFile | None
    columns: list[str]
    numbers: dict[str, NumberColumn]
    edges: Edges
    notes: Notes
    summary: Any
    input_size: int = 0
    counts: Any = None


class ChunkWork(NamedTuple):
    """`run` computes a chunk's file, or reuses an interrupted build's. `commit` makes the file permanent."""

    job: Job
    folder: Place
    chunk_bytes: int

    def run(self, step: Step, task: ChunkTask) -> Outcome:
        pending = None
        if earlier := self._from_receipt(task):
            record, table, notes = earlier
        else:
            table, notes = self._compute(step, task)
            pending = PendingFile.write(self.folder / task.name, table)
            record = pending.record
        encoded = () if _is_draft(task.name) else self.job.stored_features
        numbers = {name: NumberColumn.of(table[name]) for name in table.column_names if name in encoded}
        outcome = Outcome(
            record,
            pending,
            table.column_names,
            numbers,
            edges_of(table, numbers),
            notes,
            self.job.summary(table),
        )
        if isinstance(task.input, FileRecord):
            return outcome
        return outcome._replace(input_size=task.input.size, counts=self.job.count(table))

    def commit(self, outcome: Outcome) -> Outcome:
        if outcome.pending is None:
            return outcome
        record = outcome.pending.publish(durable=not _is_draft(outcome.record.name))
        # A receipt needs no sync. It has a checksum, and a lost or damaged one only means redoing the chunk.
        fields = {"chunk_bytes": self.chunk_bytes, "borders": _BORDERS_VERSION, "record": record._asdict()}
        content = json.dumps(fields | outcome.notes._asdict()).encode()
        with naming(receipt := self._receipt(record.name)):
            receipt.write_bytes(digest_bytes(content).encode() + b" " + content)
        return outcome._replace(pending=None)

    def _compute(self, step: Step, task: ChunkTask) -> _Computed:
        if isinstance(task.input, FileRecord):
            return self._from_draft(task.input), Notes(None, {})
        table, notes = self._skipping(step, task.input, task.is_first)
        if self.job.codes and self.job.watch:
            self.job.end_chunk()
            notes = notes._replace(evidence=self.job.watch.evidence())
        return table, notes

    def _skipping(self, step: Step, chunk: Chunk, is_first: bool) -> _Computed:
        if not isinstance(chunk, SkippingChunk):
            return self._from_chunk(step, chunk, is_first)
        job, columns = self.job, []
        if isinstance(job, Encode) and not (job.watch and job.watch.in_order):
            features = job.features.items()  # A node of a cluster gets None for some.
            columns = [
                name for name, feature in features if feature is not None and not feature.other_columns
            ]
        try:
            sifted = chunk.sift(columns=columns)
            return self._from_chunk(step, sifted, is_first, sifted.skipped)
        except DataError:
            if not isinstance(job, Encode):  # A bad result of a user's function is no bad input row.
                raise
        sifted = chunk.sift(step, columns)
        return self._from_chunk(step, sifted, is_first, sifted.skipped)

    def _from_chunk(
        self, step: Step, chunk: Chunk, is_first: bool, skipped: Skipped | None = None
    ) -> _Computed:
        table = chunk.load()
        if is_first:
            self.job.check_first(table)
        try:
            return step(table), Notes(skipped, self.job.clues(table))
        except RowError as error:
            raise DataError(f"{chunk.locate(error.row)}, {error.cause}") from None

    def _from_draft(self, draft: FileRecord) -> pa.Table:
        file = CheckedFile(self.folder, draft)
        file.verify()  # This build wrote it or has validated it, so the checksums are enough.
        return self.job.finish(pa.Table.from_batches([file.unverified_batch]))

    def _from_receipt(self, task: ChunkTask) -> tuple[FileRecord, pa.Table, Notes] | None:
        if task.has_receipt:
            with contextlib.suppress(FileNotFoundError, DamagedError):
                record, notes = _parse_receipt(self._receipt(task.name).read_bytes(), self.chunk_bytes)
                if record.name == task.name:
                    table, watch = CheckedFile(self.folder, record).read_table(), self.job.watch
                    if not watch or watch.accepts(notes.evidence):
                        return record, table, notes
        return None

    def _receipt(self, name: str) -> Place:
        return self.folder / (name + RECEIPT)


def _parse_receipt(receipt: bytes, chunk_bytes: int) -> tuple[FileRecord, Notes]:
    digest, _, content = receipt.partition(b" ")
    if digest == digest_bytes(content).encode():
        # A receipt from another release may have other fields.
        with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            fields = json.loads(content)
            record, skipped = FileRecord(**fields["record"]), fields["skipped"]
            clues = {name: dict(each) for name, each in fields["clues"].items()}
            if (fields["chunk_bytes"], fields["borders"]) == (chunk_bytes, _BORDERS_VERSION) and is_sound(
                record
            ):
                skipped = Skipped(str(skipped[0]), int(skipped[1])) if skipped else None
                evidence = None if fields["evidence"] is None else dict(fields["evidence"])
                return record, Notes(skipped, clues, evidence)
    raise DamagedError("the receipt is not for this build")


def file_name(index: int, *, is_draft: bool) -> str:
    return f"{'draft' if is_draft else 'shard'}-{index:05}.arrow"


def _is_draft(name: str) -> bool:
    return name.startswith("draft")

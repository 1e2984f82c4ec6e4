"""The work on one chunk. It does not know whether a thread or a cluster's node runs it."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import pyarrow as pa

from textfeed._base.files import Place, naming
from textfeed._base.observing.reads import Reads
from textfeed._base.ragged import one_array
from textfeed.errors import DamagedError, DataError, RowError
from textfeed.reading import Chunk
from textfeed.reading.skipping import Skipped, SkippingChunk
from textfeed.storage.build.jobs import Clues, Encode, Job, Step
from textfeed.storage.format.checksums import CheckedFile, FileRecord, PendingFile
from textfeed.storage.format.edges import Edges, edges_of
from textfeed.storage.format.manifest import RECEIPT, NumberColumn, is_sound
from textfeed.storage.format.sealed import seal, unsealed
from textfeed.storage.rows import RowsChunk

# What the names of a build's files begin with. The last has a draft's learned columns, for later builds.
SHARD, DRAFT, WORDS = "shard", "draft", "words"


class Notes(NamedTuple):
    """What was learned from a chunk and is not in its shard. The receipt stores it for a resumed build."""

    skipped: Skipped | None
    clues: Clues
    evidence: Reads | None = None  # For a job with a user's function: see `Watch.evidence`.

    @classmethod
    def parse(cls, skipped: Any, clues: Any, evidence: Any) -> Notes:
        return cls(
            Skipped(str(skipped[0]), int(skipped[1])) if skipped else None,
            {name: dict(each) for name, each in clues.items()},
            None if evidence is None else dict(evidence),
        )


_Computed = tuple[pa.Table, Notes]


class Outcome(NamedTuple):
    """One chunk's result. `pending` is its temporary file, until `commit` renames it and writes a receipt."""

    record: FileRecord
    columns: list[str]
    numbers: dict[str, NumberColumn]
    edges: Edges
    notes: Notes
    summary: Any
    words: FileRecord | None = None
    pending: PendingFile | None = None
    part_key: str = ""
    input_size: int = 0
    counts: Any = None


class Draft(NamedTuple):
    """A chunk after the first pass of a job that learns.

    If `outcome` has `words`, it comes from an earlier build, and its file is that build's finished shard.
    """

    outcome: Outcome
    keeps_words: bool


class ChunkTask(NamedTuple):
    """Make the file `name` from a chunk of the source, or from that chunk's draft."""

    name: str
    input: Chunk | Draft
    part_key: str
    is_first: bool
    has_receipt: bool
    counts_later: bool = False  # The builder will read the counts from the file.


class ChunkWork(NamedTuple):
    """`run` computes a chunk's file, or reuses an interrupted build's. `commit` makes the file permanent."""

    job: Job
    folder: Place

    def run(self, step: Step, task: ChunkTask) -> Outcome:
        if isinstance(task.input, Draft):
            return self._finish(task, task.input)
        if earlier := self._from_receipt(task):
            outcome = self._described(*earlier, task)
            table = earlier[1]
        else:
            table, notes = self._compute(step, task.input, task.is_first)
            pending = self._linked(task) or PendingFile.write(self.folder / task.name, table)
            outcome = self._described(pending.record, table, notes, task)._replace(pending=pending)
        counts = None if task.counts_later else self.job.count(table)
        return outcome._replace(input_size=task.input.size, counts=counts)

    def commit(self, outcome: Outcome) -> Outcome:
        if outcome.pending is None:
            return outcome
        record = outcome.pending.publish(durable=not _is_draft(outcome.record.name))
        # A receipt needs no sync. It has a checksum, and a lost or damaged one only means redoing the chunk.
        fields = {"part": outcome.part_key, "record": record._asdict()}
        with naming(receipt := self._receipt(record.name)):
            receipt.write_bytes(seal(fields | outcome.notes._asdict()))
        return outcome._replace(pending=None)

    def _described(self, record: FileRecord, table: pa.Table, notes: Notes, task: ChunkTask) -> Outcome:
        encoded = () if _is_draft(task.name) else self.job.stored_features
        numbers = {name: NumberColumn.of(table[name]) for name in table.column_names if name in encoded}
        edges, summary = edges_of(table, numbers), self.job.summary(table)
        return Outcome(record, table.column_names, numbers, edges, notes, summary, part_key=task.part_key)

    def _linked(self, task: ChunkTask) -> PendingFile | None:
        """The copy of a whole shard is that shard under another name, where the file system allows it."""
        if (
            type(self.job) is Job
            and isinstance(task.input, RowsChunk)
            and (shard := task.input.whole_shard())
        ):
            return PendingFile.link(*shard, self.folder / task.name)
        return None

    def _compute(self, step: Step, chunk: Chunk, is_first: bool) -> _Computed:
        table, notes = self._skipping(step, chunk, is_first)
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

    def _finish(self, task: ChunkTask, draft: Draft) -> Outcome:
        first, words = draft.outcome, draft.outcome.words
        file, pending = CheckedFile(self.folder, first.record), None
        if words:
            before = file.read_table()
            table = _with_columns(before, self._trusted(CheckedFile(self.folder, words)))
        else:
            table = self._trusted(file)
            words = self._keep_words(first.record, table) if draft.keeps_words else None
        if earlier := self._from_receipt(task):
            record, table, _ = earlier
        else:
            table, path = self.job.finish(table), self.folder / task.name
            if first.words and all(table[name].equals(before[name]) for name in self.job.learned_columns):
                pending = PendingFile.link(file.path, first.record, path)
            if pending:
                return first._replace(record=pending.record, pending=pending, part_key=task.part_key)
            pending = PendingFile.write(path, table)
            record = pending.record
        return self._described(record, table, first.notes, task)._replace(words=words, pending=pending)

    @staticmethod
    def _trusted(file: CheckedFile) -> pa.Table:
        file.verify()  # This build wrote it or has validated it, so the checksums are enough.
        return pa.Table.from_batches([file.unverified_batch])

    def _keep_words(self, draft: FileRecord, table: pa.Table) -> FileRecord:
        path, learned = self.folder / draft.name.replace(DRAFT, WORDS), self.job.learned_columns
        linked = len(learned) == table.num_columns and PendingFile.link(self.folder / draft.name, draft, path)
        return (linked or PendingFile.write(path, table.select(learned))).publish(durable=False)

    def _from_receipt(self, task: ChunkTask) -> tuple[FileRecord, pa.Table, Notes] | None:
        if not task.has_receipt:
            return None
        with contextlib.suppress(FileNotFoundError, DamagedError):
            with unsealed(self._receipt(task.name).read_bytes()) as fields:
                record, notes = FileRecord(**fields["record"]), Notes.parse(*map(fields.get, Notes._fields))
                if (fields["part"], record.name) != (task.part_key, task.name) or not is_sound(record):
                    return None
            table, watch = CheckedFile(self.folder, record).read_table(), self.job.watch
            if not watch or watch.accepts(notes.evidence):
                return record, table, notes
        return None

    def _receipt(self, name: str) -> Place:
        return self.folder / (name + RECEIPT)


def _with_columns(table: pa.Table, others: pa.Table) -> pa.Table:
    for name in others.column_names:
        table = table.set_column(table.schema.get_field_index(name), name, one_array(others[name]))
    return table


def _is_draft(name: str) -> bool:
    return name.startswith(DRAFT)

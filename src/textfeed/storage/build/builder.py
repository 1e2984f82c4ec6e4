"""Runs a job over a source's chunks into a folder. An interrupted build resumes from its receipts."""

from __future__ import annotations

import functools
import heapq
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.observing import NeedsOrder
from textfeed._base.progress import Progress
from textfeed._base.threads import Threads
from textfeed.errors import DataError, RowError
from textfeed.reading import Chunk, Source
from textfeed.reading.changed import Changed
from textfeed.reading.skipping import join_skipped
from textfeed.reading.titles import titles_of
from textfeed.storage.build.choosing import Choosing
from textfeed.storage.build.chunk_work import SHARD, ChunkTask, ChunkWork, Draft, Outcome
from textfeed.storage.build.executors import Run, runner
from textfeed.storage.build.jobs import Clues, Job
from textfeed.storage.build.reuse import Reuse, Reused
from textfeed.storage.build.streams import Part, Tasks, keyed_parts
from textfeed.storage.build.watching import refusal
from textfeed.storage.format.checksums import CheckedFile
from textfeed.storage.format.edges import join_edges
from textfeed.storage.format.manifest import RECEIPT, Manifest, NumberColumn, write_features, write_skipped
from textfeed.storage.leftovers import discard, tidy
from textfeed.storage.options import Build
from textfeed.storage.rows import Rows

_Numbered = Iterator[tuple[int, Outcome]]  # With the number of each outcome's part.


class Builder:
    """Call `write_shards`, then `write_manifest`. Only one builder at a time may work in a folder.

    With `cache`, the root of the cache that the folder is in, parts are shared with its other entries.
    """

    def __init__(
        self, source: Source, job: Job, folder: Place, options: Build, cache: Place | None = None
    ) -> None:
        self._source = source
        self._job = job
        self._folder = folder
        self._options = options
        self._cache = cache
        # A choice of rows goes on reading its source, which has the list of skipped ones.
        self._skipped = b"" if isinstance(job, Choosing) else b"".join(dict.fromkeys(_skipped_before(source)))
        self._features: list[dict[str, Any]] = []
        self._reuse: Reuse | None = None
        self._reusable: dict[int, Reused] = {}
        self._part = 0  # The parts before this one are done.
        self._kept: list[str] = []

    def write_shards(self, recipe: dict[str, Any]) -> None:
        job, watch = self._job, self._job.watch
        found: list[Place] = list(self._folder.iterdir())
        receipts = {path.name.removesuffix(RECEIPT) for path in found if path.suffix == RECEIPT}
        self._parts = keyed_parts(self._source, self._options, receipts, learns=job.learns)
        self._outcomes: list[list[Outcome]] = [[] for _ in self._parts]
        if self._cache and len(self._parts) > 1 and (job.codes or not watch):
            self._reuse = Reuse(self._cache, recipe, job, self._parts, self._options)
            self._reusable = self._reuse.take(self._folder, was_begun=bool(found))
        with Progress(self._source.name, self._source.size, self._options.progress) as progress:
            try:
                self._write(recipe, progress)
            except NeedsOrder as reason:  # A user's function has state, so the rest is done in order.
                if watch is None or self._options.executor == "ray":
                    raise refusal(watch, f"it {reason}") from None
                watch.fall_back(f"it {reason}", is_at_start=not self._outcomes[0])
            else:
                return
            self._write(recipe, progress)

    def _write(self, recipe: dict[str, Any], progress: Progress) -> None:
        """Process the chunks that have no outcome yet. If the job learns, then turn drafts into shards."""
        job, source = self._job, self._source
        with runner(ChunkWork(job, self._folder), source, recipe, self._options) as run:
            for number, outcome in self._first_pass(run):
                self._check_clues(outcome.notes.clues, number)
                if job.tallies:
                    job.tally(self._counts_of(outcome))
                if job.watch:
                    job.watch.add(outcome.notes.evidence)
                self._outcomes[number].append(outcome._replace(counts=None))
                self._part = number
                progress.advance(outcome.input_size)
            self._gather_titles()
            skipped = [each.notes.skipped for each in self._all_outcomes if each.notes.skipped]
            self._skipped += join_skipped(source.name, skipped)
            try:
                job.learn()
            except DataError as error:
                raise DataError(f"{source.name}, {error}") from None
            if job.learns:
                with Threads(1) as aside:  # Writing a large vocabulary overlaps with the second pass.
                    writing = aside.submit(write_features, job.features, self._folder)
                    self._second_pass(run)
                    self._features = writing.result()

    @property
    def _all_outcomes(self) -> list[Outcome]:
        return list(itertools.chain.from_iterable(self._outcomes))

    def _first_pass(self, run: Run) -> _Numbered:
        def computed(parts: list[Part]) -> _Numbered:
            return ((parts[at].number, outcome) for at, outcome in run(parts))

        watch, reusable = self._job.watch, self._reusable
        left = [part._replace(done=len(self._outcomes[part.number])) for part in self._parts[self._part :]]
        left = [part for part in left if not (part.done and part.number in reusable)]
        if watch and watch.in_order:  # A new part may change the function's state, and so all later results.
            for part in left:
                may_skip = part.number in reusable and watch.may_skip()
                yield from self._reused(part) if may_skip else computed([part])
            return
        reused = itertools.chain.from_iterable(self._reused(part) for part in left if part.number in reusable)
        fresh = computed([part for part in left if part.number not in reusable])
        yield from heapq.merge(fresh, reused, key=lambda each: each[0])

    def _reused(self, part: Part) -> _Numbered:
        job, (outcomes, titles, reads) = self._job, self._reusable[part.number]
        for index, outcome in enumerate(outcomes):
            yield part.number, outcome._replace(input_size=0 if index else part.source.size)
        titles_of(part.source).found = titles
        if job.watch:
            job.watch.add(reads)

    def _counts_of(self, outcome: Outcome) -> Any:
        if outcome.counts is not None:
            return outcome.counts
        return self._job.count(CheckedFile(self._folder, outcome.words or outcome.record).read_table())

    def _second_pass(self, run: Run) -> None:
        def task(part: Part, index: int, outcome: Outcome) -> ChunkTask:
            name = part.file_name(SHARD, index)
            # With a function, the drafts may differ from those that an earlier build made its shards of.
            has_receipt = name in part.receipts and not self._job.watch
            return ChunkTask(name, Draft(outcome, self._reuse is not None), part.key, False, has_receipt)

        pairs = zip(self._parts, self._outcomes, strict=True)
        streams = [Tasks([task(part, *each) for each in enumerate(outcomes)]) for part, outcomes in pairs]
        self._outcomes = [[] for _ in self._parts]
        for number, outcome in run(streams):
            self._outcomes[number].append(outcome)

    def _gather_titles(self) -> None:
        titles, found = (
            titles_of(self._source),
            [each for part in self._parts for each in titles_of(part.source).found],
        )
        titles.found = found
        titles.warn(found)

    def offer_parts(self) -> None:
        """Let later builds reuse the parts. Call this once the result is known to be cacheable."""
        if self._reuse:
            self._kept = self._reuse.offer(self._folder, self._outcomes, self._source.size)

    def move_to(self, folder: Path) -> None:
        """Move the shards out of the cache, when the result turns out not to be cacheable."""
        for name in (outcome.record.name for outcome in self._all_outcomes):
            if isinstance(self._folder, Path):
                shutil.move(self._folder / name, folder / name)
            else:
                (folder / name).write_bytes((self._folder / name).read_bytes())
        discard(self._folder)
        self._folder, self._features = folder, []

    def _check_clues(self, clues: Clues, number: int) -> None:
        @functools.cache
        def chunk() -> Chunk:  # Loaded again only to report an error.
            return next(itertools.islice(self._parts[number].chunks(), len(self._outcomes[number]), None))

        try:
            self._job.check_clues(clues, lambda: chunk().load())
        except RowError as error:
            raise DataError(f"{chunk().locate(error.row)}, {error.cause}") from None

    def write_manifest(self, recipe: dict[str, Any]) -> None:
        every = self._all_outcomes
        outcomes = [outcome for outcome in every if outcome.record.rows] or every[:1]
        shards = [outcome.record for outcome in outcomes]
        rows, names = [shard.rows for shard in shards], {shard.name for shard in shards}
        manifest = Manifest(
            columns=list(dict.fromkeys(name for outcome in outcomes for name in outcome.columns)),
            numbers={
                name: NumberColumn.joined([outcome.numbers[name] for outcome in outcomes], rows)
                for name in outcomes[0].numbers
            },
            shards=shards,
            features=self._features or write_features(self._job.stored_features, self._folder),
            inputs=recipe["source"].get("inputs", recipe["source"]["content"]),
            recipe=recipe,
            skipped=write_skipped(self._skipped, self._folder),
            edges=join_edges([outcome.edges for outcome in outcomes]),
            titles=tuple(titles_of(self._source).found),
            chosen=self._job.describe_choice(self._source, [outcome.summary for outcome in every]),
            kept=tuple(name for name in self._kept if name not in names),
        )
        if self._reuse:
            self._reuse.share(self._folder, manifest.attachments)
        manifest.write(self._folder)
        tidy(self._folder, manifest)
        if len(every) > 1:  # Arrow would keep the workers' memory, which NumPy cannot use.
            pa.default_memory_pool().release_unused()


def _skipped_before(source: Source) -> Iterator[bytes]:
    """The lists of bad rows that the builds of this source's stored rows left out."""
    if isinstance(source, Rows):
        yield source.store.skipped_lines()
    # A `concat` has several `sources`.
    for inner in [source.source] if isinstance(source, Changed) else getattr(source, "sources", ()):
        yield from _skipped_before(inner)

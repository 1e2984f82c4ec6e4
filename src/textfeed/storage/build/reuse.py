"""Takes the shards of unchanged parts from earlier cache entries.

An entry whose source has several parts lists them in `parts.json`. A later build links their files into its
own folder, so no entry needs another. Behind a URL, the server copies them.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from textfeed._base.files import Place
from textfeed._base.identity.digests import digest_bytes, digest_json
from textfeed._base.observing.reads import READS, Reads, changed_in
from textfeed._base.overwriting import inputs_of
from textfeed._base.remote import Remote
from textfeed._base.threads import side_by_side
from textfeed.errors import DamagedError, DataError
from textfeed.reading.memory import compact_copy
from textfeed.reading.tables.slices import serialise
from textfeed.reading.titles import Title, titles_of
from textfeed.storage.build.chunk_work import WORDS, Notes, Outcome
from textfeed.storage.build.jobs import Job
from textfeed.storage.build.streams import Part
from textfeed.storage.cache.part_notes import PartNotes
from textfeed.storage.cache.read_locks import DATASETS
from textfeed.storage.format.checksums import CheckedFile, FileRecord, PendingFile
from textfeed.storage.format.manifest import FILE_NAME, NumberColumn, is_sound
from textfeed.storage.format.sealed import seal, unsealed
from textfeed.storage.options import Build
from textfeed.storage.store import Store

_INDEX, _HEAD = "parts.json", "head.ipc"
_MOST_ENTRIES = 8
_REQUESTS = 32
_SMALL_HEAD_BYTES, _HEAD_SHARE = 1 << 18, 0.02  # The first rows are kept if they are below either of these.


class Reused(NamedTuple):
    """A part whose files are in the build's folder already."""

    outcomes: list[Outcome]
    titles: list[Title]
    reads: Reads


class _Link(NamedTuple):
    """An earlier entry's file, and its name in this build."""

    folder: Place
    record: FileRecord
    name: str
    sound_until: int  # A local file that was last written after this time, in nanoseconds, is verified.


class Reuse:
    """One build's dealings with other entries of the cache at `root`."""

    def __init__(
        self, root: Place, recipe: dict[str, Any], job: Job, parts: list[Part], options: Build
    ) -> None:
        self._root, self._job, self._parts, self._options = root, job, parts, options
        self._entry = digest_json(recipe)
        # The functions' first results belong to the whole source's first rows. `_agrees` makes up for them.
        step = {
            key: value | {"results": None} if key in job.codes else value
            for key, value in recipe.items()
            if key not in ("source", "after")
        }
        step_key = digest_json([step, options.assume_stateless])
        self._keys = [digest_json([step_key, part.key]) for part in parts]
        self._notes = PartNotes(root, self._keys)
        self._attachments: dict[str, tuple[Path, FileRecord]] = {}  # Other entries' files, by checksums.

    def take(self, folder: Place, *, was_begun: bool) -> dict[int, Reused]:
        """Put into `folder` the files of each part that another entry has, by the part's number.

        As on a cache hit, shards are verified only when they are read. But a folder that `was_begun` may be
        an entry that turned out damaged, whose files must not come back. And drafts were never synced.
        """
        verifies = was_begun or self._job.learns
        found: dict[int, Reused] = {}
        for key in self._notes.entries()[:_MOST_ENTRIES]:
            if len(found) == len(self._parts):
                break
            # The entry may be gone, damaged or unfinished.
            with (
                contextlib.suppress(OSError, DamagedError, DataError),
                contextlib.closing(Store(self._root / DATASETS / key)) as entry,
            ):
                found |= self._take_from(entry, folder, found, verifies)
        return found

    def _take_from(
        self, entry: Store, folder: Place, found: dict[int, Reused], verifies: bool
    ) -> dict[int, Reused]:
        if not entry.manifest.kept:
            return {}
        tag = entry.manifest.kept[0].removesuffix(_INDEX)  # Behind a URL, all names begin with one.
        theirs = entry.folder if isinstance(entry.folder, Path) else entry.folder.with_prefix(tag)
        reads = entry.manifest.recipe.get(READS, {})
        with unsealed((theirs / _INDEX).read_bytes()) as index:
            wanted = {
                part.number: Reused(
                    list(map(_outcome, listed["chunks"])), [Title(*each) for each in listed["titles"]], reads
                )
                for part, key in zip(self._parts, self._keys, strict=True)
                if part.number not in found and (listed := index["parts"].get(key))
                if listed["names"] is None or listed["names"] == _names_of(part)
            }
            head = index["head"] and _sound(FileRecord(*index["head"]))
        if not wanted or changed_in(reads) or not self._agrees(entry, theirs, head, index["first rows"]):
            return {}
        if isinstance(theirs, Path):
            self._attachments |= {each.checksums: (theirs, each) for each in entry.manifest.attachments}
        links, renamed = [], {}
        finished = 0 if verifies or isinstance(theirs, Remote) else (theirs / FILE_NAME).stat().st_mtime_ns
        for number, reused in wanted.items():
            outcomes = list(_renamed(self._parts[number], reused.outcomes))
            renamed[number] = reused._replace(outcomes=outcomes)
            files = zip(_files_of(reused.outcomes), _files_of(outcomes), strict=True)
            links.append([_Link(theirs, old, new.name, finished) for old, new in files])
        at_once = _REQUESTS if isinstance(folder, Remote) else self._options.threads if verifies else 1
        arrived = side_by_side(lambda part: all(_link_file(folder, each) for each in part), links, at_once)
        return dict(itertools.compress(renamed.items(), arrived))

    def _agrees(self, entry: Store, folder: Place, head: FileRecord | None, rows: str | None) -> bool:
        """Whether the functions give that entry's results for its first rows, as a cache hit requires."""
        job, watch = self._job, self._job.watch
        if watch is None:
            return True
        results = entry.manifest.recipe[next(iter(job.codes))]["results"]
        if rows and rows == _digest_of(job.head):
            return bool(results == watch.first_results)
        return bool(head and watch.repeats(job.calls(CheckedFile(folder, head).read_table()), results))

    def share(self, folder: Place, attachments: list[FileRecord]) -> None:
        """Replace these files by links to equal ones. A tokenizer's can be far larger than a new part."""
        for record in attachments:
            if record.checksums in self._attachments:
                _link_file(folder, _Link(*self._attachments[record.checksums], record.name, 0))

    def offer(self, folder: Place, outcomes: Sequence[list[Outcome]], source_size: int) -> list[str]:
        """List the finished build's parts for later builds. Returns the files that this needs."""
        job, watch = self._job, self._job.watch
        if watch and not watch.is_repeatable():
            return []
        parts, kept = {}, [_INDEX]
        began_at_rest = not watch or watch.began_at_rest
        for part, key, chunks in zip(self._parts, self._keys, outcomes, strict=True):
            ended_at_rest = not watch or chunks[-1].notes.evidence is not None
            if began_at_rest and ended_at_rest:
                titles = titles_of(part.source).found
                names_files = titles or any(
                    each.notes.skipped and each.notes.skipped.lines for each in chunks
                )
                names = _names_of(part) if names_files else None
                parts[key] = {"chunks": list(map(_listed, chunks)), "titles": titles, "names": names}
                kept += [record.name for record in _files_of(chunks)]
            began_at_rest = ended_at_rest
        head = None
        if job.head is not None and job.head.nbytes < max(_SMALL_HEAD_BYTES, _HEAD_SHARE * source_size):
            head = PendingFile.write(folder / _HEAD, job.head).publish(durable=False)
            kept.append(_HEAD)
        index = {"parts": parts, "head": head, "first rows": _digest_of(job.head)}
        PendingFile.write(folder / _INDEX, seal(index)).publish(durable=False)
        self._notes.add(self._entry)
        return kept


def _digest_of(head: pa.Table | None) -> str | None:
    return None if head is None else digest_bytes(serialise(compact_copy(head)))


def _names_of(part: Part) -> str:
    """Titles and skipped rows are listed with their files' names, which a part's key leaves out."""
    return digest_json([str(path) for listing in inputs_of(part.source) for path in listing()])


def _listed(outcome: Outcome) -> list[Any]:
    record, columns, numbers, edges, notes, summary, words, *_ = outcome
    return [record, columns, numbers, edges, notes._replace(evidence={}), summary, words]


def _outcome(listed: list[Any]) -> Outcome:
    record, columns, numbers, edges, notes, summary, words = listed
    described = {name: NumberColumn(*each) for name, each in numbers.items()}
    record, words = _sound(FileRecord(*record)), words and _sound(FileRecord(*words))
    return Outcome(record, list(columns), described, dict(edges), Notes.parse(*notes), summary, words)


def _sound(record: FileRecord) -> FileRecord:
    if not is_sound(record):
        raise ValueError(f"{record.name!r} is no file of an entry")
    return record


def _renamed(part: Part, outcomes: list[Outcome]) -> Iterator[Outcome]:
    for index, each in enumerate(outcomes):
        record = each.record._replace(name=part.file_name(part.kind, index))
        words = each.words and each.words._replace(name=part.file_name(WORDS, index))
        yield each._replace(record=record, words=words)


def _files_of(outcomes: list[Outcome]) -> list[FileRecord]:
    return [record for each in outcomes for record in (each.record, each.words) if record]


def _link_file(folder: Place, link: _Link) -> bool:
    """False if the file is gone or damaged."""
    path, target = link.folder / link.record.name, folder / link.name
    try:
        if isinstance(path, Path):
            status = path.stat()
            if status.st_mtime_ns > link.sound_until or status.st_size != link.record.size:
                CheckedFile(link.folder, link.record).verify()
        pending = PendingFile.link(path, link.record, target) or PendingFile.write(target, path.read_bytes())
    except (FileNotFoundError, DamagedError):
        return False
    pending.publish()
    return True

"""Digests of bytes, JSON values and files. A file's digest is remembered, so a cache hit reads nothing."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import xxhash

from textfeed._base.files import home, write_note
from textfeed._base.threads import side_by_side

FilePath = str | os.PathLike[str]
Stamp = tuple[int, int, int, int, int]

_LOCAL_THREADS = min(os.cpu_count() or 1, 8)
_READ_BYTES = 1 << 18
_SEGMENT_BYTES = 1 << 23  # Segments are hashed side by side. Saved loader states rely on this size.
_WORTH_REMEMBERING_BYTES = 1 << 20
_RUN_BYTES, _RUN_FILES = 8 << 20, 512  # About as many small files share a note.
_DIGITS = 32
# If set, this hashes a file's segments in place of local threads. Ray builds set it.
segment_hasher = ContextVar[Callable[[Callable[[int], str], range], list[str]]]("segment_hasher")


def digest_bytes(data: Any) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest_json(value: Any) -> str:
    return digest_bytes(json.dumps(value, sort_keys=True).encode())


def stamp(path: FilePath) -> Stamp:
    """Metadata that any write to the file changes. It includes ctime, since users can set mtime."""
    status = os.stat(path)  # noqa: PTH116 - a Path per file is slow for folders of small files
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_dev


def digest_files(paths: Sequence[FilePath], of_each: list[str] | None = None) -> str:
    """One digest for the contents of local files, in order. Their names play no part.

    If that takes the digest of each file, those are put in `of_each`.
    """
    stamps = [stamp(path) for path in paths]

    def joined() -> str:
        digests = _file_digests(paths, stamps)
        if of_each is not None:
            of_each[:] = digests
        return digests[0] if len(paths) == 1 else digest_json(digests)

    return joined() if len(paths) == 1 else _remembered(stamps, joined)


def file_digests(paths: Sequence[FilePath]) -> list[str]:
    return _file_digests(paths, [stamp(path) for path in paths])


def _file_digests(paths: Sequence[FilePath], stamps: list[Stamp]) -> list[str]:
    def of_large(at: int) -> str:
        return _remembered([stamps[at]], lambda: _read_digest(paths[at], stamps[at][0]))

    def of_small(run: list[int]) -> str:
        return "".join(_read_digest(paths[at], stamps[at][0]) for at in run)

    # Files of one segment share the threads, as the segments of a larger file do.
    medium = [at for at, each in enumerate(stamps) if _WORTH_REMEMBERING_BYTES <= each[0] <= _SEGMENT_BYTES]
    known = dict(zip(medium, side_by_side(of_large, medium, _LOCAL_THREADS), strict=True)) if medium else {}
    for run in _runs_of_small(stamps):
        joined = _remembered([stamps[at] for at in run], partial(of_small, run), len(run))
        known |= {at: joined[_DIGITS * place : _DIGITS * (place + 1)] for place, at in enumerate(run)}
    return [known.get(at) or of_large(at) for at in range(len(paths))]


def _runs_of_small(stamps: list[Stamp]) -> Iterator[list[int]]:
    """Small files are remembered together. Their inodes decide where a run ends, so an edit changes one."""
    run = []
    for at, (size, _, _, inode, _) in enumerate(stamps):
        if size < _WORTH_REMEMBERING_BYTES:
            run.append(at)
            if (inode * 0x9E3779B97F4A7C15 >> 40) % _RUN_BYTES < max(size, _RUN_BYTES // _RUN_FILES):
                yield run
                run = []
    if run:
        yield run


def digest_ranges(read: Callable[[int, int], bytes], size: int) -> str:
    """What `digest_files` gives for one file, from a function that reads its bytes between two offsets."""
    return _of_segments(lambda start: digest_bytes(read(start, min(start + _SEGMENT_BYTES, size))), size, 8)


def _read_digest(path: FilePath, size: int) -> str:
    return _of_segments(partial(_segment_digest, path), size, _LOCAL_THREADS)


def _of_segments(digest_from: Callable[[int], str], size: int, thread_count: int) -> str:
    if size <= _SEGMENT_BYTES:
        return digest_from(0)
    starts = range(0, size, _SEGMENT_BYTES)
    if hasher := segment_hasher.get(None):
        return digest_json(hasher(digest_from, starts))
    return digest_json(side_by_side(digest_from, starts, thread_count))


def _segment_digest(path: FilePath, start: int) -> str:
    hasher, left = xxhash.xxh3_128(), _SEGMENT_BYTES
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if start:
            file.seek(start)
        while block := file.read(min(_READ_BYTES, left)):
            hasher.update(block)
            left -= len(block)
    return hasher.hexdigest()


def _remembered(stamps: list[Stamp], compute: Callable[[], str], count: int = 1) -> str:
    cheap = len(stamps) < 64 and sum(size for size, *_ in stamps) < _WORTH_REMEMBERING_BYTES
    # On Windows ctime is the time of creation, so a stamp there can miss a change.
    if cheap or os.name == "nt":
        return compute()
    settled = all(_is_settled(ctime) for _, _, ctime, *_ in stamps)
    return remembered(stamps if count == 1 else ["each", stamps], compute, lambda: settled, count)


def remembered(key: Any, compute: Callable[[], str], is_lasting: Callable[[], bool], count: int = 1) -> str:
    """`compute()`, cached on disk under the JSON value `key`, such as a file's metadata.

    It is stored only if `is_lasting` confirms that any later change to the content would change the key.
    The result is `count` digests in a row.
    """
    note = home() / "digests" / digest_json(key)
    with contextlib.suppress(OSError):
        if len(known := note.read_text("latin-1")) == _DIGITS * count:
            return known
    digest = compute()
    if is_lasting():
        with contextlib.suppress(OSError):  # A read-only cache still serves hits.
            write_note(note, digest.encode())
    return digest


def _is_settled(ctime_ns: int) -> bool:
    """Whether the file system's clock has moved on, so that a further write would change the stamp."""
    counts_whole_seconds = ctime_ns % 10**9 == 0
    return time.time_ns() - ctime_ns > (2_000_000_000 if counts_whole_seconds else 50_000_000)

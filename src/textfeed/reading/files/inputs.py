"""The files that a reader parses, whether they are local, remote, compressed or in an archive."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import IO, Any, NamedTuple, TypeVar, cast

from textfeed._base.git_lfs import POINTER_BYTES, refuse_pointer
from textfeed._base.identity.digests import digest_files, digest_json, file_digests
from textfeed._base.threads import side_by_side
from textfeed.errors import MissingFileError
from textfeed.reading.files.compression import Allowance, Unpacked, unpacking
from textfeed.reading.files.paths import (
    CLASS_FILES,
    COMPRESSIONS,
    FoundFile,
    Location,
    check_classes,
    compression_of,
    suffix_of,
)
from textfeed.reading.options import FileLabel, Options
from textfeed.reading.titles import Titles

_Result = TypeVar("_Result")
_MANY_FILES = 1000
MapFiles = Callable[[Callable[["Files"], Any], Sequence["Files"]], list[Any]]


class Input(NamedTuple):
    """One file. To read it, `open` it and pass the result to `unpacked`."""

    name: str
    label: FileLabel | None
    open: Callable[[], IO[bytes]]  # Gives the bytes as stored, perhaps compressed.
    stored_bytes: int
    share: int  # Its part of the source's size, for progress.
    allowance: Callable[[], Allowance]
    plain_path: Location | None  # Set if any process can read byte ranges of the content directly.

    def unpacked(self, stored: IO[bytes]) -> Unpacked:
        """A decompressing stream over the file object that `open` returned."""
        return Unpacked(stored, compression_of(self.name), self.name, self.allowance())


def _refuse_pointer(file: Input | FoundFile, size: int) -> None:
    if size in POINTER_BYTES:
        with file.open() as stored:
            refuse_pointer(file.name, stored.read())


@contextlib.contextmanager
def _still_there() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if isinstance(error, MissingFileError):
            raise
        raise MissingFileError(f"{error.filename} no longer exists") from None


def _size_of(entry: FoundFile) -> int:
    file = entry.location
    return os.stat(file).st_size if isinstance(file, str) else file.size  # noqa: PTH116 - a Path is slow


def _allowance_of(entry: FoundFile, options: Options) -> Allowance:
    """Of an archive that is about to be opened."""
    _refuse_pointer(entry, size := _size_of(entry))
    return Allowance(entry.name, size, options.max_expansion)


def with_members_named(entries: list[FoundFile], options: Options) -> list[FoundFile]:
    """An archive that is named as a whole stands for its one file."""
    if all(entry.members != "" for entry in entries):
        return entries
    from textfeed.reading.files.archives import only_member

    return [
        each._replace(members=only_member(each, _allowance_of(each, options))) if each.members == "" else each
        for each in entries
    ]


class Files:
    """The files of a source, in order. Iterating opens archives; an input is valid until the next one.

    A part of a source asks no server for news of its files, since the whole source has just done so.
    """

    def __init__(self, entries: Sequence[FoundFile], options: Options, *, is_part: bool = False) -> None:
        self.entries, self._options, self._is_part = entries, options, is_part
        self.locations = [entry.location for entry in entries]
        self._remote_files = [each for each in self.locations if not isinstance(each, str)]
        self.titles = Titles()
        # How a reader's first pass is spread over the files. A build puts its own workers here.
        self.map: MapFiles = functools.partial(side_by_side, at_once=2)
        self._is_digested = False
        self._sizes: list[int] = []
        self._digests: tuple[str | None, list[str]] = (None, [])  # Of all files, and of each if known.
        self._memo: tuple[str | None, Any] = (None, None)  # A digest, and what was computed under it.

    @property
    def name(self) -> str:
        first = self.entries[0]
        path = f"{first.name}/{first.members}" if first.members else first.name
        short = path.replace(os.sep, "/").removesuffix(f"/{CLASS_FILES}").rpartition("/")[2]
        return short if len(self.entries) == 1 else f"{short} and {len(self.entries) - 1:,} more"

    @property
    def size(self) -> int:
        return sum(self.sizes())

    def sizes(self) -> list[int]:
        """Those of many files are looked up again only once `digest` has found a change."""
        self._refresh(only_unknown=True)
        if len(self._sizes) < _MANY_FILES:
            with _still_there():
                self._sizes = list(map(_size_of, self.entries))
        return self._sizes

    def paths(self) -> Iterator[str]:
        return (each if isinstance(each, str) else each.name for each in self.locations)

    def memoized(self, compute: Callable[[], _Result]) -> _Result:
        """The result of a reader's first pass over the files, which is reused while they are unchanged."""
        digest = self.digest() if self._is_digested else None  # A first digest would cost a pass itself.
        if digest is None or digest != self._memo[0]:
            self._memo = digest, compute()
        return cast(_Result, self._memo[1])

    def digest(self) -> str:
        """Covers the bytes, and all that depends on names: compression, archive members and labels."""
        self._is_digested = True
        with _still_there():
            return digest_json([self._content_digest(), self._traits])

    @functools.cached_property
    def _traits(self) -> list[Any]:
        traits = (
            (COMPRESSIONS.get(suffix := suffix_of(name)), members, label, suffix == ".zip")
            for _, name, members, label in self.entries
        )
        return [[trait, len(list(run))] for trait, run in groupby(traits)]

    def _content_digest(self) -> str:
        """Equal for equal bytes, whether they are local or remote."""
        locations: list[Any] = self.locations
        of_each: list[str] = []
        if self._remote_files:
            from textfeed.reading.files.urls import digests_of

            remote = iter(digests_of(self._remote_files))
            of_each = [digest_files([each]) if isinstance(each, str) else next(remote) for each in locations]
            digest = of_each[0] if len(of_each) == 1 else digest_json(of_each)
        else:
            digest = digest_files(locations, of_each)
        if digest != self._digests[0]:
            self._sizes = []
        if of_each or digest != self._digests[0]:
            self._digests = digest, of_each
        return digest

    def file_digests(self) -> list[str]:
        """One for each file. Those that the latest `digest` worked out are not worked out again."""
        with _still_there():
            if self._digests[0] is None:
                self._content_digest()
            if not self._digests[1]:
                self._digests[1].extend(file_digests(cast(list[str], self.locations)))
        return self._digests[1]

    def _refresh(self, *, only_unknown: bool) -> None:
        if self._remote_files:
            from textfeed.reading.files.urls import refresh

            refresh(self._remote_files, only_unknown=only_unknown)

    def __iter__(self) -> Iterator[Input]:
        self._refresh(only_unknown=self._is_part)
        with _still_there():
            sizes = self._sizes if self._is_part and self._sizes else map(_size_of, self.entries)
            for entry, size in zip(self.entries, sizes, strict=True):
                if entry.members is None:
                    yield self._whole_file(entry, size)
                else:
                    yield from self._members(entry)

    def _whole_file(self, entry: FoundFile, size: int) -> Input:
        _refuse_pointer(entry, size)
        allowance = functools.partial(Allowance, entry.name, size, self._options.max_expansion)
        return Input(entry.name, entry.label, entry.open, size, size, allowance, entry.plain_path)

    def _members(self, entry: FoundFile) -> Iterator[Input]:
        from textfeed.reading.files.archives import matching_members

        allowance = _allowance_of(entry, self._options)
        with matching_members(entry, allowance) as members:
            labels = self._labels(entry, [member.name for member in members])
            chosen = [member for member in members if member.name in labels]
            packed_share = _size_of(entry) / max(1, sum(member.size for member in chosen))
            inputs = []
            for member in chosen:
                name = f"{entry.name}/{member.name}"
                opener = functools.partial(_open_member, member.open, name)
                share = int(member.size * packed_share)
                file = Input(name, labels[member.name], opener, member.size, share, lambda: allowance, None)
                _refuse_pointer(file, member.size)
                inputs.append(file)
            self._check_members(inputs)
            yield from inputs

    def _check_members(self, members: Sequence[Input]) -> None:
        """A subclass may look at an archive's members here, which saves unpacking it again."""

    def _labels(self, entry: FoundFile, names: list[str]) -> dict[str, FileLabel | None]:
        """The label of each member that is to be read."""
        if self._options.format != "folders":
            return dict.fromkeys(names, entry.label)
        depth = str(entry.members).count("/") - CLASS_FILES.count("/")
        folders = {name: name.split("/")[depth] for name in names}
        classes = self._options.classes
        check_classes(entry.name, sorted(set(folders.values())), classes)
        return {name: folder for name, folder in folders.items() if classes is None or folder in classes}


def _open_member(opener: Callable[[], IO[bytes]], name: str) -> IO[bytes]:
    with unpacking(name):
        return opener()

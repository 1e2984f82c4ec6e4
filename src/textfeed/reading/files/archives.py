"""The members of zip and tar archives. Nothing is ever written under a member's own name."""

import contextlib
import fnmatch
import functools
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple, cast

from textfeed.errors import MissingFileError, UsageError, show, show_all
from textfeed.reading.files.cards import is_card, split_off_cards
from textfeed.reading.files.compression import Allowance, Unpacked, costs_of, unpacking
from textfeed.reading.files.hidden import is_hidden
from textfeed.reading.files.paths import FoundFile, compression_of, is_split, leaves_out_cards, suffix_of
from textfeed.reading.files.ranges import RangeFile

_NAMES_SHOWN = 21


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    packed_size: int = 0  # In a zip archive.


def only_member(entry: FoundFile, allowance: Allowance) -> str:
    """The name of the one file in an archive that was named as a whole."""
    with all_members(entry, allowance) as members:
        names = list(islice((one.name for one in members if _matches(one.name, "**")), _NAMES_SHOWN))
    if len(names) < _NAMES_SHOWN:  # Otherwise the archive may hold more.
        names, _ = split_off_cards(names, str)
    if not names:
        raise MissingFileError(f"{entry.name} holds no files")
    if len(names) > 1:
        example = split_off_cards(names, str)[0][0]
        if len(names) == _NAMES_SHOWN:  # One of so many files is not what anyone wants to read.
            example = example.partition("/")[0]
        raise UsageError(
            f"{entry.name} holds several files ({show_all(names)}); name those to read as if it were "
            f"a folder, as in {f'{entry.name}/{example}'!r} or with a pattern"
        )
    return names[0]


@contextlib.contextmanager
def matching_members(entry: FoundFile, allowance: Allowance) -> Iterator[list[Member]]:
    """The members that an entry names, in the order that the unpacked files would have."""
    pattern = entry.members or "**"
    matching: list[Member] = []
    others: list[str] = []
    with all_members(entry, allowance) as members, tempfile.TemporaryFile() as spool:
        with unpacking(entry.name):
            for member in members:
                if member.name == pattern or _matches(member.name, pattern):
                    # A tar archive is read front to back, so sorting it takes a copy.
                    matching.append(member if entry.is_zip else _spooled(member, spool))
                    if entry.is_zip:
                        _spend_on(member, allowance)
                elif member.name.startswith(f"{pattern}/"):
                    if not is_card(member.name):
                        raise _is_a_folder(f"{entry.name}/{pattern}", member.name[len(pattern) + 1 :])
                elif len(others) < _NAMES_SHOWN:
                    others.append(member.name)
        if not matching:
            raise MissingFileError(
                f"nothing in {entry.name} matches {show(pattern)}; it holds {show_all(others)}"
            )
        if leaves_out_cards(pattern):
            matching, _ = split_off_cards(matching, lambda member: member.name)
        yield sorted(matching, key=lambda member: member.name.split("/"))


def _is_a_folder(folder: str, member: str) -> UsageError:
    """`member` is the path of a file below `folder`."""
    *inner, name = member.split("/")
    if len(inner) > 1 and is_split(inner[0]):
        advice = f"name one split, as in {f'{folder}/{inner[0]}'!r}, and pass format='folders'"
    else:
        pattern = "/".join([folder, *inner, f"*{suffix_of(name)}"])
        advice = f"name its files, as in {pattern!r}, or pass format='folders' for a folder per class"
    return UsageError(f"{folder} is a folder; {advice}")


@contextlib.contextmanager
def all_members(entry: FoundFile, allowance: Allowance) -> Iterator[Iterator[Member]]:
    """The files as the archive lists them. Open each before taking the next."""
    with entry.open() as file:
        members = _zip_members(file) if entry.is_zip else _tar_members(file, entry.name, allowance)

        def guarded() -> Iterator[Member]:
            with unpacking(entry.name):
                for member in members:
                    parts = [part for part in member.name.split("/") if part not in ("", ".")]
                    yield member._replace(name="/".join(parts))

        yield guarded()


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    archive = zipfile.ZipFile(file)
    for info in archive.infolist():
        if not info.is_dir():
            yield Member(
                info.filename, info.file_size, functools.partial(archive.open, info), info.compress_size
            )


def _tar_members(file: IO[bytes], name: str, allowance: Allowance) -> Iterator[Member]:
    stream: Any = Unpacked(file, compression_of(name), name, allowance)
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        while info := archive.next():
            cast(Any, archive).members.clear()  # The library would keep every header.
            if info.issparse():
                allowance.spend(info.size)
            if info.isfile():
                yield Member(info.name, info.size, cast(Any, functools.partial(archive.extractfile, info)))
    while stream.read():  # The checksum of a compressed stream comes last.
        pass


def _spend_on(member: Member, allowance: Allowance) -> None:
    """Charges the declared size. A member with a suspicious ratio is unpacked too, to count its lines."""
    allowance.spend(member.size)
    if member.size > member.packed_size * allowance.expansion:
        with member.open() as file:
            allowance.spend(sum(costs_of(file)) - member.size)


def _spooled(member: Member, spool: IO[bytes]) -> Member:
    offset = spool.tell()
    shutil.copyfileobj(member.open(), spool)

    def read_range(start: int, stop: int) -> bytes:
        spool.seek(offset + start)
        return spool.read(stop - start)

    return member._replace(open=lambda: cast(IO[bytes], RangeFile(read_range, member.size)))


def _matches(name: str, pattern: str) -> bool:
    return _parts_match(name.split("/"), pattern.split("/"))


def _parts_match(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """As `glob` matches paths: `*` stays within a folder, `**` does not, and neither finds hidden names."""
    if not parts or not patterns:
        return not parts and not patterns
    if patterns[0] != "**":
        fits = parts[0] == patterns[0] or (
            not is_hidden(parts[0]) and fnmatch.fnmatchcase(parts[0], patterns[0])
        )
        return fits and _parts_match(parts[1:], patterns[1:])
    visible = next((index for index, part in enumerate(parts) if is_hidden(part)), len(parts))
    return any(_parts_match(parts[skipped:], patterns[1:]) for skipped in range(visible + 1))

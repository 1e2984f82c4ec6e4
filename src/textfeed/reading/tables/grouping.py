"""Small parts share a chunk, so that ten thousand small files do not make ten thousand chunks."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

from textfeed.reading.limits import LARGEST_CHUNK_BYTES


class Part(Protocol):
    @property
    def length(self) -> int:
        """Its bytes in memory."""

    @property
    def share(self) -> int:
        """Its estimated share of the source's size."""


_Part = TypeVar("_Part", bound=Part)


def least_chunk_bytes(columns: int) -> int:
    """A chunk has a fixed cost for each column, so a table of over 256 columns gets larger chunks."""
    return min(1024 * (columns - 256), LARGEST_CHUNK_BYTES)


def group(parts: Iterable[_Part], chunk_bytes: int, source_size: int) -> Iterator[tuple[list[_Part], int]]:
    """At least one group, each with its size. The sizes add up to `source_size`."""
    members: list[_Part] = []
    length = 0
    for part in parts:
        if length and length + part.length > chunk_bytes:
            size = min(source_size, sum(member.share for member in members))
            yield members, size
            members, length, source_size = [], 0, source_size - size
        members.append(part)
        length += part.length
    yield members, source_size

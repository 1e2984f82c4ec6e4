"""A source's parts: smaller sources that can be read, encoded and cached apart from one another."""

import itertools
from collections.abc import Iterator, Sequence

from textfeed.reading.source import Source

_FEW_FILES = 64
_LEAST_RUN_BYTES, _RUNS = 64 << 10, 48
_LARGE_SOURCE_BYTES = 64 << 30


def parts_of(source: Source) -> Iterator[Source]:
    """The source's rows in order, as at least one part. A source without `parts` is its own only part.

    Parts with equal recipes have equal rows. Their sizes add up to the source's.
    """
    parts = getattr(source, "parts", None)
    return iter(parts() if parts else [source])


def runs_of(digests: Sequence[str], sizes: Sequence[int]) -> Iterator[slice]:
    """Groups files into parts, given their hexadecimal digests: a large one alone, small ones together.

    A file's digest decides whether a run ends with it. So after a file that was added, removed or changed,
    the runs soon end where they did before.
    """
    usual = _usual_run_bytes(sizes)
    borders, length = [0], 0
    for stop, size in enumerate(sizes[:-1], 1):
        length += size
        is_chosen = length >= usual // 4 and int(digests[stop - 1][:8], 16) % usual < size
        if is_chosen or max(size, sizes[stop]) >= usual or length >= 4 * usual:
            borders.append(stop)
            length = 0
    return itertools.starmap(slice, itertools.pairwise([*borders, len(sizes)]))


def _usual_run_bytes(sizes: Sequence[int]) -> int:
    """Each part costs a shard. Sizes go by doubling, because a source that gets another gets new parts."""
    if len(sizes) <= _FEW_FILES:
        return _LEAST_RUN_BYTES
    total = sum(sizes)
    most = 2 << 20 if total <= _LARGE_SOURCE_BYTES else 32 << 20
    return min(most, max(_LEAST_RUN_BYTES, 1 << (total // (2 * _RUNS)).bit_length()))

"""A source's parts: smaller sources that can be read, encoded and cached apart from one another."""

import itertools
import math
from collections.abc import Iterator, Sequence

from textfeed.reading.source import Source

_FEW_FILES = 256
_RUN_BYTES_BY_TOTAL = {128 << 20: 256 << 10, 64 << 30: 2 << 20, math.inf: 32 << 20}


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
    """Each part costs a shard. The steps are few, because a source that crosses one gets new parts."""
    if len(sizes) <= _FEW_FILES:
        return 64 << 10
    total = sum(sizes)
    return next(usual for most, usual in _RUN_BYTES_BY_TOTAL.items() if total <= most)

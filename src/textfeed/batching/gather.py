"""The kernels that write spans into a batch. Spans are sorted by their offsets in it."""

from __future__ import annotations

from textfeed._base.kernels import I32, I64, U8, helper, kernel
from textfeed._base.kernels.helpers import load_uint
from textfeed._base.kernels.primitives import address_of, copy_bytes, load_u16, load_u32, prefetch

_AHEAD = 16


@kernel
def gather_ids(
    addresses: I64, kept: I64, width: int, starts: I64, lengths: I64, targets: I64, count: int,
    template: I64, before: int, pad: int, out: I64, size: int,
) -> int:  # fmt: skip
    """Copies a span of each row to its target offset, and pads the rest.

    A row is read as the start tokens `template[:before]`, then its `kept` ids of `width` bytes each, then
    the end tokens in the rest of `template`.
    """
    to = 0
    for span in range(count):
        coming = min(span + _AHEAD, count - 1)
        prefetch(addresses[coming])
        prefetch(addresses[coming] + width * kept[coming])
        while to < targets[span]:
            out[to] = pad
            to += 1
        position, stop = starts[span], starts[span] + lengths[span]
        while position < min(stop, before):
            out[to] = template[position]
            to, position = to + 1, position + 1
        stored = max(min(stop, before + kept[span]) - position, 0)
        source = addresses[span] + width * (position - before)
        if width == 2:
            for index in range(stored):
                out[to + index] = load_u16(source + 2 * index)
        else:
            for index in range(stored):
                out[to + index] = load_u32(source + 4 * index) << 32 >> 32  # Labels have a sign.
        to, position = to + stored, position + stored
        while position < stop:
            out[to] = template[position - kept[span]]
            to, position = to + 1, position + 1
    while to < size:
        out[to] = pad
        to += 1
    return 0


@kernel
def strip_ids(
    addresses: I64, lengths: I64, count: int, width: int, template: I64, before: int, size: int
) -> int:
    """Drops the start tokens `template[:before]` and the end tokens from each row that has them already."""
    for row in range(count):
        coming = min(row + _AHEAD, count - 1)
        prefetch(addresses[coming])
        prefetch(addresses[coming] + width * (lengths[coming] - 1))
        for place in range(before):
            if lengths[row] and load_uint(addresses[row], width) == template[place]:
                addresses[row] += width
                lengths[row] -= 1
        for place in range(size - 1, before - 1, -1):
            if (
                lengths[row]
                and load_uint(addresses[row] + width * (lengths[row] - 1), width) == template[place]
            ):
                lengths[row] -= 1
    return 0


@kernel
def gather_bytes(
    addresses: I64, width: int, starts: I64, lengths: I64, targets: I64, count: int, out: U8
) -> int:
    for span in range(count):
        source = addresses[span] + width * starts[span]
        copy_bytes(address_of(out) + width * targets[span], source, width * lengths[span])
    return 0


@kernel
def fill_runs(
    starts: I64, lengths: I64, values: I64, count: int, background: int, out: I64, size: int
) -> int:
    return _fill_runs(starts, lengths, values, count, background, out, size)


@kernel
def fill_narrow_runs(
    starts: I64, lengths: I64, values: I64, count: int, background: int, out: I32, size: int
) -> int:
    return _fill_runs(starts, lengths, values, count, background, out, size)


@helper
def _fill_runs(
    starts: I64, lengths: I64, values: I64, count: int, background: int, out: I64 | I32, size: int
) -> int:
    to = 0
    for run in range(count):
        start, value = starts[run], values[run]
        for place in range(to, start):
            out[place] = background
        to = start + lengths[run]
        for place in range(start, to):
            out[place] = value
    for place in range(to, size):
        out[place] = background
    return 0


@kernel
def count_up(borders: I64, count: int, out: I64) -> int:
    """Writes position ids, which restart at 0 at each border."""
    for stretch in range(count):
        first = borders[stretch]
        for index in range(borders[stretch + 1] - first):
            out[first + index] = index
    return 0

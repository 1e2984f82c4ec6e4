"""Strategies that spoil sound input a little, and memory that faults when a kernel runs past its end."""

import copy
import ctypes
import mmap

import numpy as np
from hypothesis import strategies as st

ODD_BYTES = [
    b"\0", b"\xff", b"\x80", b"\xff" * 9 + b"\x01", b"\xff\xff\xff\x7f", b"\n", b"\r", b" ", b"\t", b'"',
    b"\\", b"\\u", b"\\ud83d", b"{", b"}", b"[", b"]", b",", b":", b"-", b".", b"e", b"e999", b"0", b"9" * 30,
    b"null",
]  # fmt: skip
ODD_VALUES = [
    None, True, -1, 0, 1, 2, 7, 1000, 2**31, 2**39, 2**63, 10**30, 0.5, float("inf"), float("nan"), "", "x",
    "../x", "int8", "float64", "object", "\ud800", "words", [], [0], ["x"], [[]], [[1, 1]], {}, {"x": 1},
]  # fmt: skip


@st.composite
def spoiled_bytes(draw, *samples):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 4))):
        start, source = (draw(st.integers(0, len(data))) for _ in range(2))
        new = draw(st.sampled_from(ODD_BYTES) | st.binary(max_size=2) | st.just(data[source : source + 20]))
        data = data[:start] + new + data[start + draw(st.sampled_from([0, 1, len(new), 8, len(data)])) :]
    return data


def _paths(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from _paths(value[key], (*path, key))


@st.composite
def spoiled_json(draw, *samples):
    root = [copy.deepcopy(draw(st.sampled_from(samples)))]
    *above, key = draw(st.sampled_from(list(_paths(root))))
    holder = root
    for step in above:
        holder = holder[step]
    if above and not draw(st.integers(0, 9)):
        del holder[key]
    else:
        holder[key] = copy.deepcopy(draw(st.sampled_from(ODD_VALUES)))
    return root[0]


def guarded(size):
    """Writable bytes that end within 8 bytes of a page that cannot be touched."""
    padded = -(-size // 8) * 8
    end = -(-padded // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    return pages[end - padded : end - padded + size]

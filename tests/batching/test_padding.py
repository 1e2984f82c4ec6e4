import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from textfeed._base.ragged import Ragged
from textfeed.batching.padding import PaddedRows
from textfeed.encoding.features.text import Template


@given(
    batches=st.lists(st.lists(st.lists(st.integers(1, 99), max_size=6), min_size=1, max_size=3), min_size=1),
    dtype=st.sampled_from([np.uint8, np.uint16, np.int32, np.float64]),
    template=st.sampled_from([None, Template(), Template((101,), (102,))]),
    max_length=st.sampled_from([None, 2, 5, 10**30]),
    width=st.sampled_from([None, 4]),
    keeps_end=st.booleans(),
    pad_left=st.booleans(),
)
def test_rows_are_cut_framed_and_padded(batches, dtype, template, max_length, width, keeps_end, pad_left):
    start, end = (template.start, template.end) if template else ((), ())

    def framed(row):
        kept = len(row) if max_length is None else min(len(row), max_length - len(start + end))
        return [*start, *(row[len(row) - kept :] if keeps_end else row[:kept]), *end]

    def matrix(rows):
        fill = [[100] * (max(width or 0, *map(len, rows)) - len(row)) for row in rows]
        return [pad + row if pad_left else row + pad for row, pad in zip(rows, fill, strict=True)]

    rows = Ragged.of_ids([row for batch in batches for row in batch])
    padded = PaddedRows(
        Ragged(rows.offsets, rows.values.astype(dtype)), np.cumsum([0, *map(len, batches)]), template,
        max_length=max_length, keeps_end=keeps_end, width=width, pad_left=pad_left,
    )  # fmt: skip
    flat = padded.gather(100)
    assert flat.dtype == (dtype if template is None else np.int64)
    assert [each.tolist() for each in padded.matrices(flat)] == [
        matrix(list(map(framed, b))) for b in batches
    ]

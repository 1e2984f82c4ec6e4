import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textfeed
from textfeed import Loader, UsageError
from textfeed.batching import screening
from textfeed.tasks import CausalLM


@pytest.fixture(autouse=True)
def short_scans(monkeypatch):
    monkeypatch.setattr(screening, "SCANNED_ROWS", 7)


@settings(max_examples=15)
@given(
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=50),
    packing=st.sampled_from([None, "best_fit"]),
    mixing=st.sampled_from([None, {}, {"weights": [2, 1], "unit": "tokens"}]),
    shuffle=st.booleans(),
)
def test_dropping_gives_the_rows_that_filtering_would(make, small_windows, lengths, packing, mixing, shuffle):
    data = make([*lengths, 3])
    kept = np.flatnonzero(np.array([*lengths, 3]) <= 5)

    def loader(dataset, overflow):
        if mixing is not None:
            dataset = textfeed.mix([dataset, make([2, 4], first=5000)], **mixing)
        return Loader(
            dataset, 3, task=CausalLM("text", 5, packing=packing, overflow=overflow), shuffle=shuffle
        )

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        dropping, filtered = loader(data, "drop"), loader(data[kept], "error")
    assert dropping.num_dropped == len(data) - len(kept) and dropping.num_rows == filtered.num_rows
    counts = f"{dropping.num_dropped} of "
    assert sum(str(each.message).startswith(counts) for each in said) == (len(kept) < len(data))
    for _ in range(2):
        assert len(dropping) == len(filtered)
        for ours, theirs in zip(dropping, filtered, strict=True):
            assert np.array_equal(ours["input_ids"], theirs["input_ids"])
            assert np.array_equal(ours.rows[ours.sources == 0], kept[theirs.rows[theirs.sources == 0]])


@pytest.mark.parametrize(
    ("seq_length", "options", "message"),
    [
        (8, {"batch_size": 2}, "row 60: it takes 9 tokens, but seq_length is 8.*drop.*2 of the 82 rows"),
        (16, {"max_tokens": 8}, "row 60: it takes 9 tokens, but max_tokens is 8"),
        (16, {"batch_size": 2, "bucket": [4, 8]}, "row 60: it takes 9 tokens, but the longest bucket is 8"),
    ],
)
def test_case_76_a_long_row_is_known_before_the_first_step(make, small_windows, seq_length, options, message):
    data = make([3] * 60 + [9] + [3] * 20 + [12])
    with pytest.raises(UsageError, match=message):
        next(iter(Loader(data, task=CausalLM("text", seq_length, packing=None, overflow="error"), **options)))


def test_dropping_every_row_is_an_error(make):
    with pytest.raises(UsageError, match="every row would be dropped"):
        Loader(make([5, 6]), 2, task=CausalLM("text", 4, packing=None, overflow="drop"))

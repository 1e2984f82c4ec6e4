import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfeed.planning import order
from textfeed.planning.permutation import key_for, permutation


@given(st.integers(1, 5000), st.integers(0, 99), st.data())
def test_any_stretch_of_a_permutation(size, seed, data):
    whole = permutation(size, key_for(seed))
    start, stop = sorted(data.draw(st.tuples(st.integers(0, size), st.integers(0, size))))
    assert np.array_equal(np.sort(whole), np.arange(size))
    assert np.array_equal(permutation(size, key_for(seed), start, stop), whole[start:stop])


def chi_square(counts):
    """How many standard deviations the statistic lies from that of uniform counts."""
    counts = np.array(counts, float)
    freedom = len(counts) - 1
    return abs(((counts - counts.mean()) ** 2).sum() / counts.mean() - freedom) / (2 * freedom) ** 0.5


@pytest.mark.parametrize("size", [65_536, 65_537, 1_000_003])
def test_case_29_a_shuffle_has_no_pattern(size):
    for seed in range(5):
        rows, places = permutation(size, key_for(seed)), np.arange(size)
        assert np.array_equal(np.sort(rows), places)
        low, high = rows & 15, rows * 16 // size
        pairs = [(low, places & 15), (high, places * 16 // size), (low, places * 16 // size)]
        pairs += [(each[:-gap], each[gap:]) for each in (low, high) for gap in (1, 2, 257)]
        assert max(chi_square(np.bincount(one * 16 + other)) for one, other in pairs) < 5


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_all_orders_of_a_few_rows_are_as_likely(size):
    counts = collections.Counter(tuple(permutation(size, key_for(seed))) for seed in range(3000))
    assert len(counts) == np.prod(range(1, size + 1))
    assert chi_square(list(counts.values())) < 5


@given(st.integers(1, 3000), st.integers(0, 6000), st.integers(0, 500))
def test_a_shuffle_by_blocks_takes_all_rows_as_often(size, start, count):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(order, "BLOCK_TOKENS", 32)
        patch.setattr(order, "REGION_BLOCKS", 7)
        shuffled = order.Order(size, 0, None, True, 1)
        stretch = range(start, start + count + size // 2)
        rows = shuffled.rows(3, stretch, 0, len(stretch))
        assert np.ptp(np.bincount(rows, minlength=size)) <= 1
        assert np.array_equal(shuffled.rows(3, stretch, count // 3, count), rows[count // 3 : count])
        rest = range(stretch.stop, stretch.stop + -len(stretch) % size)
        assert np.ptp(np.bincount([*rows, *shuffled.rows(4, rest, 0, len(rest))], minlength=size)) == 0


@pytest.mark.parametrize("stretch", [range(10**10), range(77, 6 * 10**9)])
def test_a_huge_dataset_is_read_a_few_blocks_at_a_time_from_all_over(stretch):
    size = 10**10
    rows = order.Order(size, 12, None, True, 1).rows(0, stretch, 5 * 10**9, 5 * 10**9 + 100_000)
    assert len(np.unique(rows)) == len(rows)
    assert len(np.unique(rows >> 12)) <= 4 * order.REGION_BLOCKS
    assert np.bincount(rows * 10 // size).min() > 6000

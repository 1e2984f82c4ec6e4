import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfeed.planning.order import Order
from textfeed.planning.stream import Proportions, Stream


def stream_of(lengths, proportions, measured):
    def order(own):
        return Order(len(own), own.mean(), lambda rows: measured.append(rows) or own[rows][None], True, 0)

    return Stream(list(map(order, lengths)), proportions)


@given(st.integers(0, 999), st.sampled_from(["examples", "tokens"]), st.sampled_from(["repeat", "continue"]))
def test_reading_in_parts_gives_the_order_of_the_whole(seed, unit, exhausted):
    rng = np.random.default_rng(seed)
    lengths = [np.append(rng.integers(0, 9, size), 1) for size in rng.integers(0, 900, 12)]
    stream = stream_of(lengths, Proportions(tuple(rng.choice([1.0, 3.0, 50.0], 12)), unit, exhausted), [])
    cursor, done = stream.start, 0
    whole = stream.read(1, cursor, stream.remaining(1, cursor))
    while done < len(whole):
        part = stream.read(1, cursor, min(int(rng.integers(1000)), len(whole) - done))
        expected = whole.take(slice(done, done := done + len(part)))
        assert (part.sources.tolist(), part.rows.tolist()) == (
            expected.sources.tolist(),
            expected.rows.tolist(),
        )
        cursor = stream.after(cursor, part)


@pytest.mark.parametrize("sources", [30, 300])
def test_sources_that_run_short_are_read_again_together(sources):
    weights, measured = (1.0, 100.0) * (sources // 2), []
    stream = stream_of([np.ones(2000, int)] * sources, Proportions(weights, exhausted="continue"), measured)
    stream.read(0, stream.start, 500 * sources)
    assert len(measured) <= 2 * sources


def test_one_read_of_a_source_serves_several_windows():
    stream = stream_of([np.ones(200, int)] * 100, Proportions((1.0,) * 100), measured := [])
    cursor = stream.start
    for _ in range(10):
        cursor = stream.after(cursor, stream.read(0, cursor, 1000))
    assert len(measured) == 100

import collections

import numpy as np
import pytest

import textfeed
from textfeed import Loader, Text, UsageError, mix


def epoch(loader):
    return [pair for batch in loader for pair in zip(batch.sources.tolist(), batch["id"], strict=True)]


def counts(pairs):
    return [count for _, count in sorted(collections.Counter(source for source, _ in pairs).items())]


def test_proportions_hold_in_every_stretch(make, small_windows):
    sources = {"web": make([2] * 150), "code": make([2] * 40), "books": make([2] * 10)}
    mixed = mix(sources, {"code": 2, "web": 5, "books": 3})
    order = epoch(Loader(mixed, 10, shuffle=True))
    assert mixed.names == ("web", "code", "books")
    assert [counts(order[start : start + 10]) for start in range(0, 200, 10)] == [[5, 2, 3]] * 20


@pytest.mark.parametrize("unit", ["examples", "tokens"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_epoch_goes_on_where_its_sources_stopped(make, small_windows, unit, shuffle):
    loader = Loader(mix([make(range(50)), make([3, 9, 20])], [1, 4], unit=unit), 7, shuffle=shuffle)
    totals = [np.zeros(50, int), np.zeros(3, int)]
    for _ in range(11):
        order = epoch(loader)
        for source, total in enumerate(totals):
            taken = np.bincount([row for its, row in order if its == source], minlength=len(total))
            total += taken
            assert np.ptp(taken) <= 1 >= np.ptp(total)
    assert totals[0].min() >= 2


def test_rounding_favours_no_source(make):
    loader = Loader(mix([make([1] * 9)] * 40, length=100), 50)
    epochs = [epoch(loader) for _ in range(4)]
    assert [(len(each), set(counts(each))) for each in epochs] == [(100, {2, 3})] * 4
    assert counts([pair for each in epochs for pair in each]) == [10] * 40


def test_weights_in_tokens(make, small_windows):
    rng = np.random.default_rng(0)
    sources = [make(np.sort(rng.integers(1, 60, 300))), make(rng.integers(1, 5, 100))]
    totals = np.zeros(2)
    for batch in Loader(mix(sources, [7, 3], unit="tokens"), 5):
        totals += np.bincount(batch.sources, batch["text_lengths"], 2)
        assert abs(totals[0] - 0.7 * totals.sum()) <= 60
    assert abs(totals.sum() - sum(len(ids) for source in sources for ids in source["text"])) <= 65


def test_when_a_source_runs_out(make):
    sources = [make([1] * 30), make([1] * 6)]
    assert counts(epoch(Loader(mix(sources, [1, 1]), 4))) == [18, 18]
    assert counts(epoch(Loader(mix(sources, [1, 1], length=100), 4))) == [50, 50]
    assert counts(epoch(Loader(mix(sources, [2, 1], exhausted="stop"), 4))) == [12, 6]
    order = epoch(Loader(mix(sources, [1, 1], exhausted="continue"), 4))
    assert (counts(order[:12]), counts(order)) == ([6, 6], [30, 6])
    assert counts(epoch(Loader(mix(sources), 4))) == [30, 6]


def test_a_very_small_weight_is_not_rounded_away(make):
    loader = Loader(mix([make([1] * 10), make([1] * 10)], [99, 1]), 10)
    assert counts([pair for _ in range(50) for pair in epoch(loader)]) == [990, 10]


def test_sources_must_share_their_ids():
    one, other = (textfeed.read([{"text": text}]) for text in ("a b", "b c"))
    first = one.encode(text=Text())
    with pytest.raises(UsageError, match="encode 'text' differently"):
        Loader(mix([first, other.encode(text=Text())]), 2)
    with pytest.raises(UsageError, match="no encoded column 'text'"):
        Loader(mix([first, other]), 2)
    (batch,) = Loader(mix([first, other.encode(**first.features)]), 2)
    assert batch["text"].tolist() == [[2, 3], [3, 1]]


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, float("nan")], {"a": 1, "b": 1}])
def test_wrong_weights_are_refused(make, weights):
    with pytest.raises(UsageError, match="weights="):
        mix([make([1]), make([1])], weights)
